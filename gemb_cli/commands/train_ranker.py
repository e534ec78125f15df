from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import Run, only
from stages.core.runtime.options import Option
from stages.train_ranker.options import RankerOptions


def train_ranker(
    *,
    model: flags.ModelArgument,
    graph: Annotated[Path | None, Option("The model's GRAPH, if it has moved.", "DIR")] = None,
    out: flags.Out,
    options: RankerOptions,
    run: Annotated[Run, only("memory threads temp_dir force")],
) -> None:
    """Give a MODEL better answers, each with a probability and reasons.

    It counts evidence in the graph, such as paths and what follows a user's latest items, and fits
    its weights on the validation edges. The result is a MODEL with the same vectors.

    \b
    Examples:
      gemb train-ranker model --out ranked
      gemb predict ranked --head git --relation suggests --explain 2
      gemb train-ranker refitted --init ranked --out refitted-ranked
    """
    from stages.train_ranker import stage

    run(
        partial(stage.train_ranker, model, graph, out, options),
        lambda summary: {**summary["ranker"], "reused": summary["reused"]},
    )
