"""`gemb evaluate MODEL`: filtered ranking metrics, overall, by direction, relation and user."""

from functools import partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.seen import check_unseen
from stages.core.runtime.arrays import pack, sorted_distinct, unpack
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import block_rows
from stages.core.runtime.threads import open_team
from stages.core.scores.baselines import Baseline, baselines
from stages.core.scores.edge_metrics import HEADS, TAILS, EdgeMetrics
from stages.core.scores.held_out import Batch, Protocol
from stages.core.scores.options import DEFAULT_CANDIDATES, RankingOptions
from stages.core.scores.question import Question
from stages.core.scores.ranking import Ranker, Standing
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.user_metrics import UserMetrics
from stages.core.storage.fields import Identity
from stages.evaluate.report import reported

_ROUNDING = 1e-9
_ENDS = {"tails": TAILS, "heads": HEADS}


def evaluate_links(
    model: Model, graph: Graph, out: Path | None, options: RankingOptions, job: Job
) -> Summary:
    model.check_graph(graph)
    candidates = options.candidates or DEFAULT_CANDIDATES
    question = Question.of(graph, options.relation, options.direction)
    protocol = Protocol.choose(
        graph, options.split, options.protocol, candidates, options.seed, question=question
    )
    check_unseen(model, graph, options.split)
    job.progress.no_effect("on undirected edges", direction=options.direction != question.direction)
    if protocol.name == "full":
        sampling = options.given("candidates seed")
        job.progress.no_effect("when all nodes are ranked: see --protocol", **sampling)
    if not question.has_one_relation:
        job.progress.no_effect(
            "with more than one relation: give --relation", **options.given("top")
        )
    inputs = {"model": model.artifact.fingerprint, "graph": graph.artifact.fingerprint}
    measure = partial(measure_links, model, graph, protocol, options.top, job)
    return reported(measure, out, Identity.of(options), inputs, job)


def measure_links(model: Model, graph: Graph, protocol: Protocol, top: int, job: Job) -> Summary:
    split, question = protocol.split, protocol.question
    ends = {name: end for name, end in _ENDS.items() if question.direction in (name, "both")}
    typed = graph.types.named and graph.layout.types > 1
    job.progress.note(
        f"plan: rank the {' and '.join(ends)} of {protocol.edges} {split} edges against "
        f"{'up to ' if typed else ''}{protocol.candidates} nodes ({protocol.name} protocol)"
    )
    if protocol.name == "sampled":
        # Reading checks each row. A broken one must fail the model, whether it is drawn or not.
        nodes = model.layout.nodes
        for first, vectors in model.blocks(0, nodes, block_rows(4 * model.dim, job.memory)):
            job.progress.advance("checking vectors", first + len(vectors), nodes, "nodes")
    others = baselines(graph, question, job) if question.has_one_relation else {}
    with open_team(job.threads) as team:
        ranker = Ranker([ModelVectors(model), *others.values()], graph, protocol, team, job)
        users = _Users(ranker, top, others) if others else None
        edges, *by_baseline = _gather(ranker, users)
    counts = edges.edges_by_relation
    relations = np.flatnonzero(counts)
    names = graph.relation_names.take(relations).to_pylist()
    return {
        **edges.means(),
        "random_mrr": edges.random_mrr(),
        **(users.summary(by_baseline, job) if users else {}),
        "protocol": protocol.name,
        "split": split,
        "typed": typed,
        **({} if question.relation is None else {"relation": question.relation_name(graph)}),
        "direction": question.direction,
        "edges": int(counts.sum()),
        "edges_not_ranked": protocol.all_edges - int(counts.sum()),
        "edges_with_unseen_nodes": _edges_with_unseen_nodes(graph, protocol),
        "candidates": protocol.candidates,
        **{name: edges.means(end=end) for name, end in ends.items()},
        "per_relation": [
            {
                "relation": name,
                "edges": int(counts[relation]),
                **edges.means(relation),
                "random_mrr": edges.random_mrr(relation),
                **{direction: edges.means(relation, end) for direction, end in ends.items()},
            }
            for name, relation in zip(names, relations.tolist(), strict=True)
        ],
    }


def _edges_with_unseen_nodes(graph: Graph, protocol: Protocol) -> int:
    split, question = protocol.split, protocol.question
    if question.relation is None:
        return graph.artifact.summary["edges_with_unseen_nodes"][split]
    blocks = map(question.select, graph.blocks(split))
    return sum(int((~graph.trained(edges[:, ::2])).any(axis=1).sum()) for edges in blocks)


class _Users:
    """The metrics by user, of the model and of the baselines, and the counts of cold users."""

    def __init__(self, ranker: Ranker, top: int, others: dict[str, Baseline]) -> None:
        self._metrics, self._baselines = UserMetrics(ranker, top), others
        self._cold_users = self._cold_edges = 0

    def add(self, batch: Batch, standing: Standing) -> None:
        self._metrics.add(batch, standing)
        popularity, (owners, items) = self._baselines["popularity"], unpack(batch.pairs)
        is_cold = (popularity.candidates(batch.queries.anchors) == 0)[owners]
        users = pack(owners, popularity.graph.layout.type_of(items))
        self._cold_users += len(sorted_distinct(users[is_cold]))
        repeats = batch.repeats[:, int(batch.queries.reverse)]
        self._cold_edges += int(repeats[is_cold | (popularity.candidates(items) == 0)].sum())

    def summary(self, by_baseline: list[EdgeMetrics], job: Job) -> Summary:
        own, top = self._metrics.means(), self._metrics.top
        summary: Summary = dict(own)
        for number, (key, baseline) in enumerate(self._baselines.items()):
            other = self._metrics.means(1 + number)
            summary[key] = {**other, "mrr": by_baseline[number].means()["mrr"]}
            for name in (f"recall_at_{top}", f"ndcg_at_{top}"):
                if own[name] < other[name] - _ROUNDING:
                    job.progress.warn(
                        f"the model loses to {key}: its {name} is {own[name]:.4g}, and that of "
                        f"{baseline.description} is {other[name]:.4g}: train for longer, or try "
                        "`gemb tune`"
                    )
                    break
        return summary | {
            "users": self._metrics.users,
            "cold_users": self._cold_users,
            "cold_edges": self._cold_edges,
        }


def _gather(ranker: Ranker, users: _Users | None) -> list[EdgeMetrics]:
    """Each scorer's metrics by edge. `users` gathers those by user."""
    protocol = ranker.protocol
    edges = [EdgeMetrics(ranker.graph.relation_count) for _ in ranker.scorers]
    for batch, standing in ranker.standings():
        for metrics, counts in zip(edges, standing.counts, strict=True):
            metrics.add(batch, counts)
        edges[0].add_random(batch, standing.candidates)
        has_users = batch.queries.reverse == protocol.question.passes[0][0]
        if users and has_users and protocol.takes_every_edge:
            users.add(batch, standing)
    if users and not protocol.takes_every_edge:
        for batch, standing in ranker.standings(by_user=True):
            users.add(batch, standing)
    return edges
