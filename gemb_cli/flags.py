"""The paths that two or more commands take, each declared once."""

from pathlib import Path
from typing import Annotated

from stages.core.runtime.options import Option

_DATA = "LIBSVM text, a Parquet or CSV table with a `label` column, or a MODEL."

GraphArgument = Annotated[Path, Option("The --out of `partition`.", "GRAPH", is_argument=True)]
ModelArgument = Annotated[
    Path, Option("The --out of `train-embeddings`.", "MODEL", is_argument=True)
]
ModelOrFit = Annotated[
    Path,
    Option(
        "The --out of `train-embeddings`, `optimize-qn` or `gossip-avg`.",
        "MODEL|FIT",
        is_argument=True,
    ),
]
DataArgument = Annotated[Path, Option(_DATA, "DATA", is_argument=True, is_table=True)]
Data = Annotated[Path | None, Option(f"For a FIT: {_DATA}", "DATA", is_table=True)]
Labels = Annotated[
    Path | None,
    Option("For a MODEL as DATA: a table of node, label and split.", "FILE", is_table=True),
]
Out = Annotated[Path, Option("The directory to write.", "DIR")]
ToFolder = Annotated[Path, Option("The directory to write them into.", "DIR")]
