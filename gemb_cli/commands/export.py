from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli.run import Run, ToFormat, only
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
            "A .parquet, .tsv or .jsonl file, an address, or - to pipe. For vectors also .npy or "
            ".vec (word2vec), and for edges .csv.",
            "FILE",
        ),
    ],
    to_format: ToFormat = "tsv",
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

    run.writing(to, to_format, partial(stage.export, model, options=options))
