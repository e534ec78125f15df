"""The options of `--model sage`."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.runtime.options import MAX_DIM, unstored, within
from stages.families.common.options import GradientOptions

STORED_OPTIONS = "model dim seed epochs max_time batch_size lr device precision dropout"


@dataclass(frozen=True)
class SageOptions(GradientOptions):
    model: str = "sage"
    dim: int = within(128, 1, MAX_DIM)
    dropout: float | None = within(None, 0, 0.99)
    classes: bool = unstored(False)
    batches: str | None = unstored()
    fanout: str | None = unstored()
    dtype: str | None = unstored()
    token_file: Path | None = unstored()
    tls_ca: Path | None = unstored()
    timeout: float = unstored(60.0)


OPTIONS = SageOptions
