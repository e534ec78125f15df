"""The values that GraphSAGE works with. docs/sampling.md says how they were chosen."""

from dataclasses import dataclass

from stages.core.graph.target import Target
from stages.core.sampling.requests import FEW_LABELS, Description

STORED_SETTINGS = """dim epochs batch_size lr dropout weight_decay own_decay device precision seed
    batch_seed centred skips unit_rows label_smoothing"""

_MOST_SPARSE_DECAY = 0.015


@dataclass(frozen=True)
class Settings:
    """`batch_seed` is the sampler's seed, which stored batches have fixed.

    `own_decay` is the weight decay of the weights that a node applies to its own vector.
    `centred` says whether the features' offset columns are centred, and `unit_rows` whether the
    features are `weighed`. With `skips`, a later layer also passes its inputs on as they are.
    """

    dim: int
    epochs: int
    batch_size: int
    device: str
    precision: str
    seed: int
    batch_seed: int
    centred: bool
    unit_rows: bool
    lr: float = 0.005
    dropout: float = 0.0
    weight_decay: float = 0.0
    own_decay: float = 0.0
    skips: bool = False
    label_smoothing: float = 0.0


def for_labels(description: Description, target: Target) -> dict[str, float]:
    """The settings that differ from those for links."""
    labels = description.seeds
    decay = (1.0 if labels < FEW_LABELS else 0.1) / labels
    if description.rarity and labels < FEW_LABELS:
        # Rows of length 1 give small gradients, so a much stronger decay would leave no weights.
        decay = min(2 * decay, _MOST_SPARSE_DECAY)
    # Smoothing leaves the probabilities too even, which only validation labels can mend.
    is_smoothed = target.kind == "classes" and labels < FEW_LABELS and description.valid_seeds
    return {
        "lr": 0.01 if description.overfits_soon else 0.02,
        "dropout": 0.5 if description.overfits_soon else 0.1,
        "weight_decay": decay,
        "own_decay": decay * (1 + FEW_LABELS / labels),
        "skips": True,
        "label_smoothing": 0.3 if is_smoothed else 0.0,
    }
