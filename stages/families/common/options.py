"""The options of every trainer family. None leaves a value to the graph's size and shape."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from stages.core.runtime.errors import InputError
from stages.core.runtime.options import MAX_DIM, Device, Idle, Option, Options, Seed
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


def _is_sage(values: Any) -> bool:
    return values.model == "sage" or bool(getattr(values, "batches", None))


@dataclass(frozen=True)
class TargetOptions(Options):
    classes: Annotated[bool, Option("Labels that are numbers name classes.")] = False
    numbers: Annotated[bool, Option("Labels that count up, like ratings, are amounts.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes and self.numbers:
            raise InputError("give --classes or --numbers, not both")

    @property
    def kind(self) -> str | None:
        """The kind of `Target`, or None to tell it by the labels."""
        return "classes" if self.classes else "numbers" if self.numbers else None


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
    validate: Annotated[
        bool, Option("Score the validation edges, or for sage its labels, after each epoch.")
    ] = False
    patience: Annotated[
        int | None,
        Option("Validate, stop after N epochs without a gain, and keep the best.", "N", low=1),
    ] = None
    metric: Annotated[
        str | None,
        Option(
            "The metric to validate by. Default: mrr, or by the labels.", "NAME", parse=str.lower
        ),
        Idle(
            "without --validate or --patience",
            lambda values: not (values.validate or values.patience or _is_sage(values)),
        ),
    ] = None
