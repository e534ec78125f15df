"""What turns a node's columns into its scores: a linear map, or boosted trees."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.graph.model import Model
from stages.core.storage.artifact import FileEntry
from stages.core.storage.store import Output
from stages.families.label.inputs import Columns

if TYPE_CHECKING:
    from lightgbm import Booster


@dataclass(frozen=True)
class Linear:
    """`weights` has a row for each column, and then the intercepts."""

    columns: Columns
    weights: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights[:-1] + self.weights[-1]

    def stage(self, route: str, output: Output) -> dict[str, FileEntry]:
        return {f"{route}-weights": output.stage_array(f"{route}-weights", self.weights)}


@dataclass(frozen=True)
class Trees:
    """The boosters' outputs stand side by side. Of two classes, they score only the second."""

    columns: Columns
    boosters: "list[Booster]"
    width: int

    def scores(self, rows: np.ndarray) -> np.ndarray:
        parts: list[Any] = [
            each.predict(rows, raw_score=True, num_threads=1) for each in self.boosters
        ]
        scores = np.column_stack(parts)
        return np.pad(scores, ((0, 0), (self.width - scores.shape[1], 0)))

    def stage(self, route: str, output: Output) -> dict[str, FileEntry]:
        files = {}
        for number, booster in enumerate(self.boosters):
            (output.work / f"{route}-{number}.txt").write_text(booster.model_to_string())
            files[f"{route}-{number}"] = output.stage(f"{route}-{number}.txt")
        return files


Predictor = Linear | Trees


def stored_predictor(model: Model, route: str, columns: Columns) -> Predictor:
    if f"{route}-weights" in model.artifact.files:
        return Linear(columns, model.read_whole(f"{route}-weights"))
    from lightgbm import Booster

    count = sum(key.startswith(f"{route}-") for key in model.artifact.files)
    texts = (model.checked(f"{route}-{number}").read_text() for number in range(count))
    return Trees(columns, [Booster(model_str=text) for text in texts], model.dim)
