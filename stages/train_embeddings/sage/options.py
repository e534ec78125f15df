"""The options of `--model sage`. None leaves a value to the graph's size."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.sampling.options import Sampling
from stages.train_embeddings.options import RunOptions


@dataclass(frozen=True)
class SageOptions(RunOptions):
    model: str = "sage"
    dim: int = 128
    dropout: float | None = None


@dataclass(frozen=True)
class Origin:
    """Where batches come from. With both, the sampler must hold that graph."""

    graph: Path | None
    batches: str | None
    sampling: Sampling
    token_file: Path | None
    tls_ca: Path | None
    timeout: float
