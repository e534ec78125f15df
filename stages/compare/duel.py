"""A model and an earlier one, judged on the same held-out edges."""

from dataclasses import replace

import numpy as np

from stages.compare.matching import ABSENT, match_nodes
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.names import rows_in
from stages.core.graph.origin import find_graph, own_graph
from stages.core.graph.seen import check_unseen
from stages.core.runtime.arrays import pack
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import open_team
from stages.core.scores.baselines.recent_popularity import RecentPopularity
from stages.core.scores.edge_metrics import EdgeMetrics
from stages.core.scores.held_out import SAMPLE_EDGES, Protocol
from stages.core.scores.options import DEFAULT_TOP
from stages.core.scores.queries import Queries
from stages.core.scores.question import Question
from stages.core.scores.ranking import Evaluator
from stages.core.scores.scorer import ModelVectors, Scorer, Vectors
from stages.core.scores.user_metrics import UserMetrics
from stages.core.scores.validation import BY_EDGE, check_metric, default_metric, top_of
from stages.core.storage.artifact import Artifact

_MATCHED_AT_ONCE = 1 << 18


def duel(now: Model, earlier: Model, scores: Artifact, metric: str | None, job: Job) -> Summary:
    """Ask both models the question of `scores`. `drop` is the loss that chance cannot explain."""
    asked = scores.summary
    if scores.manifest["inputs"].get("model") != now.artifact.fingerprint or "mrr" not in asked:
        raise InputError(
            f"{scores.path} is no score of {now.path} on edges: give the --out of "
            f"`gemb evaluate {now.path}`"
        )
    graph = own_graph(now, "for the held-out edges")
    question = Question.of(graph, asked.get("relation"), asked.get("direction", "both"))
    own_recall = next((key for key in asked if top_of(key)), None)
    metric = metric or (question.is_log and own_recall) or default_metric(graph, question)
    check_metric(metric, graph, question)
    try:
        check_unseen(earlier, graph, asked["split"])
    except InputError:
        job.progress.note(f"{earlier.path} has learnt these held-out edges, so it is not scored")
        return {"metric": metric, "drop": None}
    protocol = Protocol.choose(
        graph,
        asked["split"],
        "sampled" if asked["protocol"] == "sampled" else "auto",
        asked["candidates"],
        most_edges=SAMPLE_EDGES,
        question=question,
        repeats=asked.get("repeats", False),
    )
    carried = _Carried(earlier, graph)
    scorers = [ModelVectors(now), carried, *_charts(graph, carried, protocol, job)]
    with open_team(job.threads) as team:
        evaluator = Evaluator(scorers, graph, protocol, team, job)
        if metric in BY_EDGE:
            means = _by_edge(evaluator, metric)
            best = asked.get("interval", {}).get(metric, [asked[metric]])[-1]
            best_lead = means[0] - means[1] + best - asked[metric]
        else:
            means, best_lead = _by_user(evaluator, metric)
    score, before, *charts = means
    chart_drop = _share_lost(charts[0] - charts[1], charts[1]) if charts else 0.0
    return {
        "metric": metric,
        "score": score,
        "earlier_score": before,
        "chart_drop": chart_drop,
        "drop": max(0.0, _share_lost(best_lead, before) - chart_drop),
    }


def _share_lost(lead: float, before: float) -> float:
    return max(0.0, -lead / before) if before else 0.0


def _charts(graph: Graph, carried: "_Carried", protocol: Protocol, job: Job) -> list[Scorer]:
    """The recent charts of both models' graphs, if a log is split by time.

    A brief craze just before the split misleads any model, and the chart shows by how much.
    """
    old_graph, relation = find_graph(carried.model), protocol.question.relation_name(graph)
    if not old_graph or "held_out_from" not in graph.artifact.summary:
        return []
    if not protocol.question.is_log or not old_graph.relation_names.equals(graph.relation_names):
        return []
    question = Question.of(old_graph, relation, protocol.question.direction)
    chart = RecentPopularity(graph, protocol, job)
    old_chart = RecentPopularity(old_graph, replace(protocol, question=question), job)
    if not (chart.applies and old_chart.applies):
        return []
    return [chart, _CarriedChart(old_chart, carried.nodes)]


def _by_edge(evaluator: Evaluator, metric: str) -> list[float]:
    gathered = [EdgeMetrics(evaluator.graph.relation_count) for _ in evaluator.scorers]
    for batch, standing in evaluator.standings():
        for metrics, counts in zip(gathered, standing.counts, strict=True):
            metrics.add(batch, counts)
    return [each.means()[metric] for each in gathered]


def _by_user(evaluator: Evaluator, metric: str) -> tuple[list[float], float]:
    """Each scorer's mean, and the most by which the first may truly lead the second."""
    users = UserMetrics(evaluator, top_of(metric) or DEFAULT_TOP)
    for batch, standing in evaluator.standings(by_user=True):
        users.add(batch, standing)
    means = [users.means(each)[metric] for each in range(len(evaluator.scorers))]
    return means, users.lead(1, metric)[1]


class _CarriedChart(Scorer):
    """`nodes` has each node's number in the chart's graph."""

    is_personal = False

    def __init__(self, chart: Scorer, nodes: np.ndarray) -> None:
        self._chart, self._nodes = chart, nodes

    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return candidates

    def candidates(self, nodes: np.ndarray) -> np.ndarray:
        own = self._nodes[nodes]
        return self._chart.candidates(own.clip(0)) * (own != ABSENT)


class _Carried(Vectors):
    """A model's scores for the nodes of another graph, as it would serve them.

    It never offers a node that it lacks, and gives such a head its chart, if it has one.
    """

    def __init__(self, model: Model, graph: Graph) -> None:
        super().__init__(self._read, ModelVectors(model).metric)
        self.model, self.nodes = model, np.empty(graph.layout.nodes, np.int32)
        self._relations = rows_in(graph.relation_names, model.relation_names)
        for start, stop in blocks(0, graph.layout.nodes, _MATCHED_AT_ONCE):
            self.nodes[start:stop] = match_nodes(graph, model, np.arange(start, stop))

    def queries(self, queries: Queries) -> np.ndarray:
        anchors, relations = self.nodes[queries.anchors], self._relations[queries.relations]
        vectors = self._read(queries.anchors)
        if self.model.chart is not None and not queries.reverse:
            vectors[anchors == ABSENT] = self.model.chart
        vectors[relations == ABSENT] = 0
        own = Queries(pack(anchors.clip(0), relations.clip(0)), queries.reverse)
        return own.vectors(self.model, vectors)

    def can_answer(self, anchors: np.ndarray) -> np.ndarray:
        own, has_chart = self.nodes[anchors], self.model.chart is not None
        return np.where(own == ABSENT, has_chart, self.model.is_meaningful(own.clip(0)))

    def can_offer(self, nodes: np.ndarray) -> np.ndarray:
        own = self.nodes[nodes]
        return (own != ABSENT) & self.model.trained(own.clip(0))

    def _read(self, nodes: np.ndarray) -> np.ndarray:
        own = self.nodes[nodes]
        return self.model.take(own.clip(0)) * (own != ABSENT)[:, None]
