"""The options of every trainer family. None leaves a value to the graph's size and shape."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from stages.core.runtime.options import MAX_DIM, Device, Option, Options, Seed
from stages.core.runtime.units import parse_duration
from stages.core.scores import functions

# Each model's folder, which has a `family.py`.
FAMILIES = {
    **dict.fromkeys(functions.NAMES, "table"),
    **{name: name for name in ("blend", "spectral", "sage")},
}


DIM = Option("The floats in a node's vector.", "D", low=1, high=MAX_DIM)
MODEL = Option("The kind of model. Default: blend, dot or complex, by the graph.", choices=FAMILIES)
Init = Annotated[
    Path | None,
    Option("Start from these vectors, matched by name.", "MODEL|FILE", stored=False, is_table=True),
]


@dataclass(frozen=True)
class TrainOptions(Options):
    model: Annotated[str | None, MODEL] = None
    dim: Annotated[int | None, DIM] = None
    seed: Seed = 0


@dataclass(frozen=True)
class GradientOptions(TrainOptions):
    epochs: Annotated[
        int | None, Option("The passes over the edges. Raise it to train further.", "N", low=0)
    ] = None
    max_time: Annotated[
        float | None,
        Option("End with a usable model by then, like 6h.", "TIME", parse=parse_duration),
    ] = None
    batch_size: Annotated[
        int | None, Option("The edges of a step, or for sage its nodes.", "B", low=1)
    ] = None
    lr: Annotated[
        float | None, Option("The first learning rate, which falls to 0.", "X", low=0)
    ] = None
    device: Device = "auto"
    precision: Annotated[
        str, Option("The precision of the matrix products.", choices=("auto", "fp32", "bf16"))
    ] = "auto"
