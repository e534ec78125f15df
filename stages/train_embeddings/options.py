"""The options of `gemb train-embeddings`. None leaves a value to `settings.resolve`."""

from dataclasses import dataclass

ALL_NEGATIVES = 0


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Those of every model, sage included."""

    epochs: int | None = None
    max_time: float | None = None
    batch_size: int | None = None
    lr: float | None = None
    device: str = "auto"
    precision: str = "auto"
    seed: int = 0


@dataclass(frozen=True)
class TrainOptions(RunOptions):
    model: str | None = None
    dim: int | None = None
    negatives: int | None = None
    degree_fraction: float | None = None
    n3: float | None = None
    relation_weight: float | None = None
    staleness: int | None = None
    freeze: bool = False
    validate: bool = False
    patience: int | None = None
