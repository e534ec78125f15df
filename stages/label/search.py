"""Trying the routes on the validation labels: each alone, then their mean, and then smoothed."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stages.core.runtime.job import Progress
from stages.core.scores.label_validation import Calibration, Judge, Verdict
from stages.families.common.propagation.workspace import Table
from stages.families.label.hops import Rows
from stages.families.label.inputs import Inputs
from stages.families.label.labeller import Labeller, Member, mean_table, smoothed
from stages.families.label.predictors import Predictor
from stages.label.folds import Folds
from stages.label.routes import Route

_SMOOTHING = 0.3, 0.7, 0.9


class _Tried(NamedTuple):
    """A route's best setting, with each fold's predictor, and its validation predictions."""

    verdict: Verdict
    setting: int
    by_fold: list[Predictor]
    expected: np.ndarray


class Choice(NamedTuple):
    """`scores` gives those of a block of nodes. `verdicts` has all that were compared."""

    route: str
    labeller: Labeller
    scores: Rows
    verdicts: dict[str, Verdict]


class Search:
    def __init__(self, inputs: Inputs, folds: Folds, judge: Judge, progress: Progress) -> None:
        self._inputs, self._folds, self._judge, self._progress = inputs, folds, judge, progress
        self._target, self._values = folds.target, folds.values
        self._verdicts: dict[str, Verdict] = {}

    def run(self, routes: Mapping[str, Route]) -> Choice:
        inputs, folds, tried = self._inputs, self._folds, self._try_each(routes)
        names = self._best_mean(tried)
        smoothing, mean = self._try_smoothing({name: tried[name] for name in names})
        route = self._best
        members = _members({name: tried[name] for name in names}, -1)
        if not folds.is_given:
            inputs.use_labels(folds.train)
            for name in names:
                predictor = routes[name].refit(inputs, folds.train, *tried[name][1:3])
                members[name] = members[name]._replace(predictor=predictor)
        # A lone member is calibrated already.
        is_plain = len(names) == 1 and not smoothing
        labeller = Labeller(
            members, smoothing, Calibration() if is_plain else self._verdicts[route].calibration
        )
        scores = labeller.scores(inputs, mean if folds.is_given else None)
        return Choice(route, labeller, scores, self._verdicts)

    @property
    def _best(self) -> str:
        return max(self._verdicts, key=self._verdicts.__getitem__)

    def _record(self, route: str, verdict: Verdict) -> None:
        self._verdicts[route] = verdict
        self._progress.note(f"{route}: validation {self._judge.metric} {verdict.figure:.4f}")

    def _verdict(self, expected: np.ndarray) -> Verdict:
        return self._judge.verdict(self._target.scores(expected), self._values)

    def _try_each(self, routes: Mapping[str, Route]) -> dict[str, _Tried]:
        inputs, labels = self._inputs, len(self._folds.train.nodes)
        # For each route and setting, each fold's predictor and scores.
        found: dict[str, dict[int, list[tuple[Predictor, np.ndarray]]]] = {}
        for fold in self._folds.folds:
            inputs.use_labels(fold.train)
            for name, route in routes.items():
                predictors = route.tries(inputs, fold, labels)
                rows = inputs.gather(predictors[0].columns, fold.valid.nodes)
                for setting, each in enumerate(predictors):
                    found.setdefault(name, defaultdict(list))[setting].append(
                        (each, each.scores(rows))
                    )
        tried = {}
        for name, settings in found.items():
            results = (self._pooled(setting, by_fold) for setting, by_fold in settings.items())
            tried[name] = max(results, key=lambda each: each.verdict)
            self._record(name, tried[name].verdict)
        return tried

    def _pooled(self, setting: int, by_fold: list[tuple[Predictor, np.ndarray]]) -> _Tried:
        predictors, parts = zip(*by_fold, strict=True)
        verdict = self._judge.verdict(scores := np.concatenate(parts), self._values)
        expected = self._target.expected(verdict.calibration(scores))
        return _Tried(verdict, setting, list(predictors), expected)

    def _best_mean(self, tried: Mapping[str, _Tried]) -> list[str]:
        """The best route, or the first few of the routes in their order of merit."""
        ranked = sorted(tried, key=lambda name: tried[name].verdict, reverse=True)
        means = {
            count: self._verdict(np.mean([tried[name].expected for name in ranked[:count]], axis=0))
            for count in range(2, len(ranked) + 1)
        }
        if not means:
            return ranked
        count = max(means, key=means.__getitem__)
        self._record("mean", means[count])
        return ranked[: count if self._best == "mean" else 1]

    def _try_smoothing(self, chosen: Mapping[str, _Tried]) -> tuple[float, Table]:
        """The best share, or 0, and the last fold's predictions for all nodes."""
        inputs, parts, name = self._inputs, [], f"{self._best}+smoothing"
        for number, fold in enumerate(self._folds.folds):
            inputs.use_labels(fold.train)
            mean = mean_table(_members(chosen, number), inputs)
            table = smoothed(mean, _SMOOTHING, inputs)
            parts.append(inputs.space.gather(table.shape[1], table.__getitem__, fold.valid.nodes))
        verdicts = map(self._verdict, np.hsplit(np.concatenate(parts), len(_SMOOTHING)))
        verdict, share = max(zip(verdicts, _SMOOTHING, strict=True))
        self._record(name, verdict)
        return share if self._best == name else 0.0, mean


def _members(chosen: Mapping[str, _Tried], fold: int) -> dict[str, Member]:
    return {
        name: Member(each.by_fold[fold], each.verdict.calibration) for name, each in chosen.items()
    }
