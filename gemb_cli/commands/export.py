from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli.run import Run, only
from stages.core.runtime.options import Option
from stages.export.options import ExportOptions


def export(
    *,
    model: Annotated[
        Path, Option("The --out of an earlier command.", "MODEL|GRAPH", is_argument=True)
    ],
    to: Annotated[
        Path,
        Option(
            "A .parquet or .tsv file; for vectors also .npy or .vec (word2vec), for edges .csv.",
            "FILE",
        ),
    ],
    options: ExportOptions,
    run: Annotated[Run, only("memory threads")],
) -> None:
    """Write a model's vectors, or a graph's edges, for other tools.

    Beside X.npy goes X.names.tsv, which names its rows. An existing file is replaced whole.

    \b
    Examples:
      gemb export model --to vectors.parquet
      gemb export graph --split test --to test.tsv
    """
    from stages.export import stage

    run(partial(stage.export, model, to, options))
