"""What the rest of gemb knows of the blend."""

from typing import Any

from stages.core.runtime.options import flags_of
from stages.families.blend.options import BlendOptions
from stages.families.registry import Family, lazy, starts_from


def _is_implied(given: dict[str, Any]) -> bool:
    """A flag of gradient training takes a blend's vectors as its start."""
    takes_all = given.keys() <= {"timeout", *(flag.name for flag in flags_of(BlendOptions))}
    return "half_life" in given or (takes_all and starts_from("blend", given))


FAMILY = Family(
    options=BlendOptions,
    train=lazy("stages.families.blend.stage:train"),
    fit_rows=lazy("stages.families.blend.new_nodes:BlendFit"),
    reads_events=True,
    is_implied=_is_implied,
    is_default=lazy("stages.families.blend.settings:suits"),
    is_worth_trying=lazy("stages.families.blend.settings:suits"),
)
