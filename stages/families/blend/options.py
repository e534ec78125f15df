"""The options of `--model blend`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.runtime.options import Option
from stages.core.runtime.units import parse_duration
from stages.families.common.options import MODEL, Init, TrainOptions

TIME_OFF = 0.0


def _parse_half_life(text: str) -> float | None:
    words = {"auto": None, "off": TIME_OFF}
    return words[text.lower()] if text.lower() in words else parse_duration(text)


@dataclass(frozen=True)
class BlendOptions(TrainOptions):
    model: Annotated[str, MODEL] = "blend"
    init: Init = None
    half_life: Annotated[
        float | None,
        Option(
            "How soon an event fades from the trend, like 7d. `off` ignores time and order.",
            "auto|off|TIME",
            low=0,
            parse=_parse_half_life,
        ),
    ] = None
