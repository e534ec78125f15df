"""What the rest of gemb knows of the spectral model."""

from functools import partial

from stages.families.registry import Family, lazy, starts_from
from stages.families.spectral.options import SpectralOptions

FAMILY = Family(
    options=SpectralOptions,
    train=lazy("stages.families.spectral.stage:train"),
    fit_rows=lazy("stages.families.spectral.new_nodes:fit_rows"),
    is_implied=partial(starts_from, "spectral"),
    is_worth_trying=lazy("stages.families.spectral.sides:loses_nothing"),
)
