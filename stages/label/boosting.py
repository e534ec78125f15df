"""The route of boosted trees, which LightGBM grows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stages.core.graph.target import Known, Target
from stages.core.runtime.job import Job
from stages.core.runtime.memory import part_rows
from stages.families.label.inputs import Inputs
from stages.families.label.predictors import Predictor, Trees
from stages.label.folds import Fold, sample_of

_MOST_ROUNDS, _PATIENCE = 600, 25
# Rows times columns times classes: a round then takes under a tenth of a second on two cores.
_MOST_CELLS = 200_000_000
_SETTINGS = {
    "learning_rate": 0.1,
    "num_leaves": 15,
    "feature_fraction": 0.4,
    "lambda_l2": 3,
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "verbose": -1,
    # With these two, the count of threads changes nothing.
    "deterministic": True,
    "force_col_wise": True,
}


@dataclass(frozen=True)
class TreeRoute:
    columns: Mapping[str, int]
    target: Target
    seed: int
    job: Job

    @property
    def most_rows(self) -> int:
        width = sum(self.columns.values())
        return min(
            _MOST_CELLS // (width * self.target.width), part_rows(8 * width, self.job.memory // 3)
        )

    def tries(self, inputs: Inputs, fold: Fold, _labels: int) -> list[Predictor]:
        """The validation labels end the rounds."""
        return [self._grow(inputs, fold.train, fold.valid, None)]

    def refit(
        self, inputs: Inputs, train: Known, _tried: int, by_fold: list[Predictor]
    ) -> Predictor:
        """It takes the folds' mean count of rounds."""
        boosters = (each.boosters for each in by_fold if isinstance(each, Trees))
        rounds = np.mean([[each.current_iteration() for each in own] for own in boosters], axis=0)
        return self._grow(inputs, train, None, np.ceil(rounds).astype(int).tolist())

    def _grow(
        self, inputs: Inputs, train: Known, valid: Known | None, rounds: list[int] | None
    ) -> Trees:
        import lightgbm

        target = self.target
        train, sampled = sample_of(target, train, self.most_rows)
        settings = _SETTINGS | _objective(target)
        settings |= {"seed": self.seed % 2**31, "num_threads": self.job.threads}
        settings["min_data_in_leaf"] = min(max(len(train.nodes) // 10, 1), 10)
        if valid and target.kind == "classes":
            # The trees have no score for a class that no training node has.
            is_known = valid.values >= 0
            valid = valid.take(is_known) if is_known.any() else train
        splits = [train, valid] if valid else [train]
        data: list[lightgbm.Dataset] = []
        for each in splits:
            rows, reference = inputs.gather(self.columns, each.nodes), data[0] if data else None
            data.append(lightgbm.Dataset(rows, reference=reference, params=settings).construct())
        if sampled.min() < 1:
            weights = 1 / sampled[train.values]
            data[0].set_weight(weights / weights.mean())
        truths = [_truths(target, each) for each in splits]
        callbacks: list[Any] = [self._advance]
        callbacks += [lightgbm.early_stopping(_PATIENCE, verbose=False)] if valid else []
        boosters = []
        for number in range(len(truths[0])):
            for own, truth in zip(data, truths, strict=True):
                own.set_label(np.ascontiguousarray(truth[number]))
            most = rounds[number] if rounds else _MOST_ROUNDS
            boosters.append(lightgbm.train(settings, data[0], most, data[1:], callbacks=callbacks))
        return Trees(self.columns, boosters, target.width)

    def _advance(self, state: Any) -> None:
        self.job.progress.advance("growing trees", state.iteration + 1, None, "rounds")


def _objective(target: Target) -> dict[str, Any]:
    if target.kind == "classes" and target.width > 2:
        return {"objective": "multiclass", "num_class": target.width}
    return {"objective": "regression" if target.kind == "numbers" else "binary"}


def _truths(target: Target, known: Known) -> np.ndarray:
    """A row for each booster."""
    return target.rows(known.values).T if target.kind == "lists" else known.values[None]
