"""What the rest of gemb knows of the spectral model."""

from typing import Any

from stages.core.storage.artifact import Artifact, is_artifact
from stages.families.registry import Family, lazy
from stages.families.spectral.options import SpectralOptions


def _starts_from_spectral(given: dict[str, Any]) -> bool:
    # Only a table model can keep vectors as they are.
    keeps = "freeze" in given or given.get("epochs") == 0
    if keeps or "init" not in given or not is_artifact(given["init"]):
        return False
    return Artifact.open(given["init"], "model").meta["model"] == "spectral"


FAMILY = Family(
    options=SpectralOptions,
    train=lazy("stages.families.spectral.stage:train"),
    fit_rows=lazy("stages.families.spectral.new_nodes:fit_rows"),
    is_implied=_starts_from_spectral,
    is_worth_trying=lazy("stages.families.spectral.sides:loses_nothing"),
)
