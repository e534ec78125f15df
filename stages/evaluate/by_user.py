"""The part of a result that is by user: the model beside the baselines, warm and cold apart."""

from stages.core.graph.model import Model
from stages.core.runtime.arrays import unpack
from stages.core.runtime.job import Summary
from stages.core.scores.baselines import Baseline
from stages.core.scores.edge_metrics import EdgeMetrics
from stages.core.scores.held_out import Batch
from stages.core.scores.ranking import Evaluator, Standing
from stages.core.scores.user_metrics import COLD, EVERYONE, WARM, UserMetrics
from stages.evaluate.losses import Contest


class ByUser:
    """The evaluator's scorers are the model, and then the baselines."""

    def __init__(self, model: Model, evaluator: Evaluator, baselines: dict[str, Baseline]) -> None:
        self._model, self._evaluator, self._baselines = model, evaluator, baselines
        self.metrics = UserMetrics(evaluator, evaluator.top)
        self._cold_edges = 0

    def add(self, batch: Batch, standing: Standing) -> None:
        degrees, (owners, items) = self._baselines["popularity"].candidates, unpack(batch.pairs)
        is_cold = degrees(batch.queries.anchors) == 0
        self.metrics.add(batch, standing, is_cold)
        repeats = batch.repeats[:, int(batch.queries.reverse)]
        self._cold_edges += int(repeats[is_cold[owners] | (degrees(items) == 0)].sum())

    def summary(self, by_edge: list[EdgeMetrics]) -> Summary:
        """`by_edge` has the baselines' metrics. It warns if the model loses to one."""
        evaluator, metrics = self._evaluator, self.metrics
        baselines = {
            name: {**self._means(1 + number, EVERYONE), "mrr": by_edge[number].means()["mrr"]}
            for number, name in enumerate(self._baselines)
        }
        if not metrics.users:
            evaluator.job.progress.warn(
                f"each of the {metrics.pairs} held-out pairs is in an earlier split too, so no "
                "list can hold one: give --repeats to offer and score them"
            )
        contest = Contest(self._model, metrics, self._baselines)
        contest.tell(evaluator.job.progress)
        return {
            **self._means(0, EVERYONE),
            "coverage": metrics.listed_items
            / evaluator.protocol.item_count(evaluator.graph.layout),
            "baselines": baselines,
            "popularity": baselines["popularity"],
            "loses_to": [loss.baseline for loss in contest.losses],
            "warm": {"users": metrics.count(WARM), **self._means(0, WARM)},
            "cold": {"users": metrics.count(COLD), **self._means(0, COLD)},
            "users": metrics.users,
            "cold_users": metrics.count(COLD),
            "cold_edges": self._cold_edges,
            "repeats": evaluator.protocol.repeats,
            "repeated_pairs": metrics.repeated_pairs,
        }

    def _means(self, scorer: int, group: slice) -> Summary:
        means = self.metrics.means(scorer, group)
        return means if self.metrics.count(group) else dict.fromkeys(means)
