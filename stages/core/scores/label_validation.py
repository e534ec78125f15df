"""One named metric of a model's scores on validation labels, for choices between models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.target import Target
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Summary
from stages.core.scores.label_metrics import ClassMetrics, LabelMetrics, NumberMetrics

LOWER_IS_BETTER = ("log_loss", "rmse")
# The first of each kind is its default.
_METRICS = {
    "two classes": ("auc", "accuracy", "macro_f1", "micro_f1", "log_loss"),
    "classes": ("accuracy", "macro_f1", "micro_f1", "log_loss"),
    "several labels a node": ("micro_f1_top", "micro_f1", "macro_f1", "log_loss"),
    "numbers": ("r2", "rmse"),
}
_SHARPNESS_STEP, _MOST_STEPS = 2 ** (1 / 8), 32
_CALIBRATION_SCORES = 1 << 18


class Calibration(NamedTuple):
    """Scores become their product with `sharpness`, plus the `offsets`."""

    sharpness: float = 1.0
    offsets: Sequence[float] = (0.0,)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores * np.float32(self.sharpness) + np.array(self.offsets, np.float32)


class Verdict(NamedTuple):
    """Of two verdicts the greater is the better."""

    merit: float
    tie_breaker: float
    figure: float
    calibration: Calibration


@dataclass(frozen=True)
class Judge:
    """`usual` are the scores of a model that knows only how common each training label is."""

    target: Target
    metric: str
    usual: np.ndarray

    @classmethod
    def of(
        cls, target: Target, metric: str | None, train: np.ndarray, values: np.ndarray
    ) -> "Judge":
        """`train` and `values` are the values of the training and the validation labels."""
        kind = {"lists": "several labels a node"}.get(target.kind, target.kind)
        names = _METRICS["two classes" if (kind, target.width) == ("classes", 2) else kind]
        if metric and metric not in names:
            raise InputError(
                f"--metric is {clip(metric)}, and the labels are {kind}: give one of "
                f"{', '.join(names)}"
            )
        if target.kind == "classes" and values.max() < 0:
            raise InputError(
                f"no validation label is one of the training labels' classes, like "
                f"{clip(target.classes[0])}: spell them alike"
            )
        is_constant = not np.ptp(target.rows(values)[:, -1]) if names[0] in ("auc", "r2") else False
        if is_constant and metric == names[0]:
            raise InputError(f"--metric {metric} needs validation labels that differ: drop it")
        usual = target.scores(target.mean_row(train))
        return cls(target, metric or names[-1 if is_constant else 0], usual)

    @property
    def loss(self) -> str:
        """The metric that breaks ties."""
        return "log_loss" if self.target.classes else "rmse"

    def verdict(self, scores: np.ndarray, values: np.ndarray) -> Verdict:
        calibration = self._calibrate(scores, values)
        metrics = self._metrics(self.target.outputs(calibration(scores)), values)
        figure, loss = metrics[self.metric], metrics[self.loss]
        return Verdict(
            -figure if self.metric in LOWER_IS_BETTER else figure, -loss, figure, calibration
        )

    def _metrics(self, outputs: np.ndarray, values: np.ndarray) -> Summary:
        target = self.target
        if target.kind == "numbers":
            (numbers := NumberMetrics()).add(outputs[:, 0], target.outputs(values))
            return numbers.result()
        if target.kind == "lists":
            lists = LabelMetrics(target.width)
            lists.add(outputs, target.rows(values) > 0, np.zeros(len(values), np.int64))
            return lists.result(target.classes, 0)
        (classes := ClassMetrics(target.width)).add(outputs, values)
        return classes.result(target.classes, 0)

    def _calibrate(self, scores: np.ndarray, values: np.ndarray) -> Calibration:
        """Temperature scaling (Guo et al., 2017), of the scores' distance from the `usual` ones.

        So scores that tell nothing come to the classes' shares, and not to even odds.
        """
        target = self.target
        if target.kind == "numbers":
            return Calibration()
        own = slice(None, None, -(-scores.size // _CALIBRATION_SCORES))
        scores, truth = scores[own], target.rows(values[own])
        # One imagined slip keeps a few labels that are all right from meaning certainty.
        truth += (target.expected(self.usual[None]) - truth) / (len(truth) + 1)

        def calibration(steps: int) -> Calibration:
            sharpness = _SHARPNESS_STEP**steps
            return Calibration(sharpness, ((1 - sharpness) * self.usual).tolist())

        def loss(steps: int) -> float:
            scaled = calibration(steps)(scores)
            absent = (1 - truth) * target.outputs(-scaled) if target.kind == "lists" else 0
            return -float((truth * target.outputs(scaled) + absent).sum())

        # The loss is convex in the factor, so its slope tells on which side the least lies.
        low, high = -_MOST_STEPS, _MOST_STEPS
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if loss(middle + 1) < loss(middle) else (low, middle)
        return calibration(low)
