"""The options of `--model spectral`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.options import Option
from stages.families.common.options import MODEL, Init, TrainOptions


@dataclass(frozen=True)
class SpectralOptions(TrainOptions):
    model: Annotated[str, MODEL] = "spectral"
    init: Init = None
    ignore_direction: Annotated[bool, Option("Take each edge both ways.", stored=False)] = False
    ignore_relations: Annotated[bool, Option("Take all edges as alike.", stored=False)] = False
