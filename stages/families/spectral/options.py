"""The options of `--model spectral`."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.runtime.options import unstored
from stages.families.common.options import TrainOptions

STORED_OPTIONS = "model dim seed"


@dataclass(frozen=True)
class SpectralOptions(TrainOptions):
    model: str = "spectral"
    init: Path | None = unstored()
    ignore_direction: bool = unstored(False)
    # The recipes give an order to every model.
    order: Path | None = unstored()


OPTIONS = SpectralOptions
