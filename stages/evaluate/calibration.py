"""Whether a ranker's probabilities are right, among the first ten answers of each list."""

import numpy as np

from stages.core.runtime.arrays import pack, places_in_runs, unpack
from stages.core.runtime.job import Summary
from stages.core.scores.held_out import Batch
from stages.core.scores.known import KnownEdges
from stages.core.scores.ranking import Evaluator, Standing

_PLACES, _BANDS = 10, 10


class Calibration:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        # By band: the answers, their probabilities, and those that are true.
        self._sums = np.zeros((3, _BANDS))

    def add(self, batch: Batch, standing: Standing) -> None:
        evaluator, queries, leaders = self._evaluator, batch.queries, standing.leaders[0]
        owners, nodes = unpack(leaders.pairs)
        is_listed = nodes != queries.anchors[owners]
        is_listed &= evaluator.scorers[0].can_answer(queries.anchors)[owners]
        if not evaluator.protocol.repeats:
            is_listed &= ~evaluator.earlier.holds(queries, leaders.pairs)
        leaders = leaders.take(is_listed)
        held_out = KnownEdges(evaluator.graph, (evaluator.protocol.split,), evaluator.job)
        is_true = held_out.holds(queries, leaders.pairs)
        lists = pack(owners, evaluator.graph.layout.type_of(nodes))[is_listed]
        order = np.lexsort((-leaders.scores, lists))
        shown = order[places_in_runs(lists[order]) < _PLACES]
        probabilities = leaders.probabilities[shown]
        bands = (probabilities * _BANDS).astype(int).clip(max=_BANDS - 1)
        for sums, values in zip(self._sums, (None, probabilities, is_true[shown]), strict=True):
            sums += np.bincount(bands, values, _BANDS)

    @property
    def summary(self) -> Summary:
        answers, expected, true = self._sums
        bands = [
            {
                "from": band / _BANDS,
                "answers": int(answers[band]),
                "probability": float(expected[band] / answers[band]),
                "true": float(true[band] / answers[band]),
            }
            for band in np.flatnonzero(answers).tolist()
        ]
        error = float(np.abs(expected - true).sum() / max(1, answers.sum()))
        return {"calibration_error": error, "calibration": bands}
