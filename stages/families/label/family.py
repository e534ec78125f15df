"""What the rest of gemb knows of the models of `gemb label`, which trains them itself."""

from stages.families.common.options import TrainOptions
from stages.families.registry import Family, lazy

FAMILY = Family(
    options=TrainOptions,
    train=None,
    apply_network=lazy("stages.families.label.new_nodes:apply_network"),
    feature_width=lambda model: model.artifact.meta["design"]["features"],
)
