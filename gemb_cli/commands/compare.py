from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli.run import RunWithoutOut, only
from stages.compare.options import CompareOptions
from stages.core.runtime.options import Option


def compare(
    *,
    new: Annotated[Path, Option("A GRAPH or a MODEL.", "NEW", is_argument=True)],
    earlier: Annotated[
        Path, Option("An earlier artifact of the same kind.", "EARLIER", is_argument=True)
    ],
    model: Annotated[
        Path | None, Option("The earlier GRAPH's MODEL, to find swapped columns.", "DIR")
    ] = None,
    scores: Annotated[
        Path | None, Option("The new MODEL's REPORT: score both models on its edges.", "REPORT")
    ] = None,
    out: Annotated[Path | None, Option("Keep the result, for `report`.", "DIR")] = None,
    options: CompareOptions,
    run: Annotated[RunWithoutOut, only("memory threads force")],
) -> None:
    """Measure how much a GRAPH or a MODEL differs from an earlier one.

    Both give the shares of new and of lost nodes. GRAPHs add those of edges, whether a log's new
    rows are like its old ones, and with --model whether they look swapped. MODELs add the drift of
    their vectors, and with --scores how both do on the same held-out edges.

    \b
    Examples:
      gemb compare today/graph yesterday/graph --model yesterday/model --max swapped=0.1
      gemb compare today/model yesterday/model --max drift=0.3
      gemb compare today/model yesterday/model --scores today/scores --max-drop 0.05
    """
    from stages.compare import stage

    run(partial(stage.compare, new, earlier, model, scores, out, options))
