"""The options of the models that have a table of vectors."""

from dataclasses import dataclass
from pathlib import Path

from stages.core.runtime.options import unstored, within
from stages.families.common.options import GradientOptions

ALL_NEGATIVES = 0
STORED_OPTIONS = """model dim seed epochs max_time batch_size lr device precision negatives
    degree_fraction n3 relation_weight staleness freeze validate patience smooth metric"""


@dataclass(frozen=True)
class TableOptions(GradientOptions):
    order: Path | None = unstored()
    init: Path | None = unstored()
    negatives: int | None = within(None, ALL_NEGATIVES)
    degree_fraction: float | None = within(None, 0, 1)
    n3: float | None = within(None, 0)
    relation_weight: float | None = within(None, 0)
    staleness: int | None = within(None, 0, 64)
    freeze: bool = False
    validate: bool = False
    patience: int | None = within(None, 1)
    smooth: float | None = within(None, 0, 100)
    metric: str | None = None


OPTIONS = TableOptions
