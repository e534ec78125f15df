"""What the rest of gemb knows of the table models."""

from stages.families.registry import Family, lazy
from stages.families.table.options import TableOptions

FAMILY = Family(
    options=TableOptions,
    train=lazy("stages.families.table.stage:train"),
    fit_rows=lazy("stages.families.table.new_nodes:TableFit"),
    trains_on_ranks=True,
)
