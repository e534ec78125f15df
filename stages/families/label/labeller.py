"""The route that was kept: the mean of some predictors, perhaps smoothed over the edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stages.core.graph.model import Model
from stages.core.runtime.arrays import between
from stages.core.scores.label_validation import Calibration
from stages.core.storage.artifact import FileEntry
from stages.core.storage.store import Output
from stages.families.common.propagation.workspace import Table
from stages.families.label.hops import Rows, spread
from stages.families.label.inputs import Inputs
from stages.families.label.predictors import Predictor, stored_predictor


class Member(NamedTuple):
    predictor: Predictor
    calibration: Calibration


@dataclass(frozen=True)
class Labeller:
    """`smoothing` is the share that each step takes from the neighbours, or 0."""

    members: Mapping[str, Member]
    smoothing: float
    calibration: Calibration

    @classmethod
    def of(cls, model: Model) -> "Labeller":
        meta = model.artifact.meta["labeller"]
        members = {
            route: Member(
                stored_predictor(model, route, dict(each["columns"])),
                Calibration(*each["calibration"]),
            )
            for route, each in meta["members"].items()
        }
        return cls(members, meta["smoothing"], Calibration(*meta["calibration"]))

    @property
    def meta(self) -> dict[str, Any]:
        members = {
            route: {"columns": list(predictor.columns.items()), "calibration": list(calibration)}
            for route, (predictor, calibration) in self.members.items()
        }
        return {
            "members": members,
            "smoothing": self.smoothing,
            "calibration": list(self.calibration),
        }

    def reads(self, table: str) -> bool:
        return any(table in each.predictor.columns for each in self.members.values())

    def stage(self, output: Output) -> dict[str, FileEntry]:
        parts = (each.predictor.stage(route, output) for route, each in self.members.items())
        return {key: entry for part in parts for key, entry in part.items()}

    def scores(self, inputs: Inputs, mean: Table | None = None) -> Rows:
        """`mean` is the members' `mean_table`, if the caller has it."""
        table = mean_table(self.members, inputs) if mean is None else mean
        if self.smoothing:
            table = smoothed(table, [self.smoothing], inputs)
        return lambda block: self.calibration(inputs.target.scores(table[block]))


def mean_table(members: Mapping[str, Member], inputs: Inputs) -> Table:
    """Each node's probabilities, or its number, as the mean of the members'."""
    readers = [(inputs.reader(each.predictor.columns), *each) for each in members.values()]

    def rows_of(block: slice) -> np.ndarray:
        scores = (calibrate(each.scores(read(block))) for read, each, calibrate in readers)
        return np.mean([inputs.target.expected(each) for each in scores], axis=0)

    return inputs.space.filled(inputs.target.width, rows_of)


def smoothed(mean: Table, shares: Sequence[float], inputs: Inputs) -> Table:
    """The predictions spread from the true training labels, side by side for each share.

    This is the second step of Correct and Smooth (Huang et al., 2021).
    """
    target, known = inputs.target, inputs.labels

    def seeds(block: slice) -> np.ndarray:
        rows, own = mean[block].copy(), between(known.nodes, block.start, block.stop)
        rows[known.nodes[own] - block.start] = target.rows(known.values[own])
        return np.tile(rows, len(shares))

    kept = np.repeat(np.array(shares, np.float32), target.width)
    return spread(inputs.matrix("1"), len(kept), seeds, kept)
