"""The options of `--model sage`. None leaves a value to the graph's size."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.sampling.options import Sampling


@dataclass(frozen=True)
class SageOptions:
    model: str = "sage"
    dim: int = 128
    epochs: int | None = None
    max_time: float | None = None
    batch_size: int | None = None
    lr: float | None = None
    dropout: float | None = None
    device: str = "auto"
    precision: str = "auto"
    seed: int = 0


@dataclass(frozen=True)
class Origin:
    """Where batches come from. With both, the sampler must hold that graph."""

    graph: Path | None
    batches: str | None
    sampling: Sampling
    token_file: Path | None
    tls_ca: Path | None
    timeout: float
