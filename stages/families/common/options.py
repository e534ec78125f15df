"""The options of every trainer family. None leaves a value to the graph's size and shape."""

from dataclasses import dataclass

from stages.core.runtime.options import MAX_DIM, MAX_SEED, Options, one_of, within
from stages.core.scores import functions

# Each model's folder, which has `options.OPTIONS` and `stage.train`.
FAMILIES = {**dict.fromkeys(functions.NAMES, "table"), "spectral": "spectral", "sage": "sage"}


@dataclass(frozen=True)
class TrainOptions(Options):
    model: str | None = one_of(None, FAMILIES)
    dim: int | None = within(None, 1, MAX_DIM)
    seed: int = within(0, 0, MAX_SEED)


@dataclass(frozen=True)
class GradientOptions(TrainOptions):
    epochs: int | None = within(None, 0)
    max_time: float | None = within(None, 0, above=True)
    batch_size: int | None = within(None, 1)
    lr: float | None = within(None, 0)
    device: str = one_of("auto", ("auto", "cpu", "cuda"))
    precision: str = one_of("auto", ("auto", "fp32", "bf16"))
