"""The options of `gemb train-embeddings`. None leaves a value to `settings.resolve`."""

from dataclasses import dataclass

ALL_NEGATIVES = 0


@dataclass(frozen=True)
class TrainOptions:
    model: str | None = None
    dim: int | None = None
    epochs: int | None = None
    max_time: float | None = None
    negatives: int | None = None
    degree_fraction: float | None = None
    batch_size: int | None = None
    lr: float | None = None
    n3: float | None = None
    relation_weight: float | None = None
    staleness: int | None = None
    device: str = "auto"
    precision: str = "auto"
    freeze: bool = False
    validate: bool = False
    patience: int | None = None
    seed: int = 0
