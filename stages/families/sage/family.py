"""What the rest of gemb knows of GraphSAGE."""

from stages.families.registry import Family, lazy
from stages.families.sage.options import SageOptions

FAMILY = Family(
    options=SageOptions,
    train=lazy("stages.families.sage.stage:train"),
    apply_network=lazy("stages.families.sage.new_nodes:apply_network"),
    feature_width=lazy("stages.families.sage.new_nodes:feature_width"),
    samples_over_mpi=True,
    is_implied=lambda given: "batches" in given,
)
