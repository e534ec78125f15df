"""Flags of the commands that make or use a FIT, each declared once."""

from pathlib import Path
from typing import Annotated, Literal

import typer

_DATA = "LIBSVM text, a Parquet or CSV table with a `label` column, or a MODEL."

ModelOrFit = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL|FIT", help="The --out of `train-embeddings`, `optimize-qn` or `gossip-avg`."
    ),
]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA)]
Data = Annotated[Path | None, typer.Option("--data", metavar="DATA", help=f"For a FIT: {_DATA}")]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="For a MODEL as DATA: a table of node, label and split."),
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Local MPI ranks to start. Not under mpiexec.")
]
Loss = Annotated[
    Literal["logistic", "squared"] | None,
    typer.Option(help="Fit the labels as classes (the default), or as numbers."),
]
L2 = Annotated[
    float | None, typer.Option(metavar="X", help="The penalty's weight. Default: 1/rows.")
]
Intercept = Annotated[
    bool, typer.Option("--intercept/--no-intercept", help="Whether to fit an intercept.")
]
Hidden = Annotated[int, typer.Option(metavar="H", help="Units of a hidden tanh layer.")]
Multilabel = Annotated[
    bool, typer.Option("--multilabel", help="Several labels a row: in a list, or a row for each.")
]
Unit = Annotated[
    bool, typer.Option("--unit", help="Scale each row to length 1, here and when the FIT is used.")
]
Holdout = Annotated[
    str | None,
    typer.Option(
        metavar="auto|X", help="Keep this share of the rows back. `auto`: 0.2, if it has no splits."
    ),
]
IndexBase = Annotated[
    int | None, typer.Option(metavar="0|1", help="The index of a LIBSVM file's first feature.")
]
