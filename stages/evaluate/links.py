"""`gemb evaluate MODEL`: filtered ranking metrics, overall, by direction, relation and user."""

from functools import partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.seen import check_unfitted, check_unseen
from stages.core.ranker.scorer import ranked_vectors
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import block_rows
from stages.core.runtime.threads import open_team
from stages.core.scores.baselines import baselines
from stages.core.scores.edge_metrics import HEADS, TAILS, EdgeMetrics
from stages.core.scores.held_out import Protocol
from stages.core.scores.options import DEFAULT_CANDIDATES, RankingOptions
from stages.core.scores.question import Question
from stages.core.scores.ranking import Evaluator
from stages.core.scores.scorer import ModelVectors
from stages.core.storage.fields import Identity
from stages.evaluate.by_user import ByUser
from stages.evaluate.calibration import Calibration
from stages.evaluate.report import reported

_ENDS = {"tails": TAILS, "heads": HEADS}


def evaluate_links(
    model: Model, graph: Graph, out: Path | None, options: RankingOptions, job: Job
) -> Summary:
    model.check_graph(graph)
    candidates = options.candidates or DEFAULT_CANDIDATES
    question = Question.of(graph, options.relation, options.direction)
    protocol = Protocol.choose(
        graph,
        options.split,
        options.protocol,
        candidates,
        options.seed,
        question=question,
        repeats=options.repeats and question.has_one_relation,
    )
    check_unseen(model, graph, options.split)
    check_unfitted(model, graph, options.split)
    job.progress.no_effect("on undirected edges", direction=options.direction != question.direction)
    if protocol.name == "full":
        sampling = options.given("candidates seed")
        job.progress.no_effect("when all nodes are ranked: see --protocol", **sampling)
    if not question.has_one_relation:
        job.progress.no_effect(
            "with more than one relation: give --relation", **options.given("top repeats")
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
    others = baselines(graph, protocol, job) if question.has_one_relation else {}
    with open_team(job.threads) as team:
        scorers = [ranked_vectors(model) or ModelVectors(model), *others.values()]
        evaluator = Evaluator(scorers, graph, protocol, team, job, top if others else 0)
        users = ByUser(model, evaluator, others) if others else None
        calibration = Calibration(evaluator) if model.is_ranked else None
        edges, *by_baseline = _gather(evaluator, users, calibration)
    counts = edges.edges_by_relation
    relations = np.flatnonzero(counts)
    names = graph.relation_names.take(relations).to_pylist()
    return {
        **edges.means(),
        "random_mrr": edges.random_mrr(),
        **(users.summary(by_baseline) if users else {}),
        **(calibration.summary if calibration else {}),
        "interval": edges.intervals() | (users.metrics.intervals() if users else {}),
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


def _gather(
    evaluator: Evaluator, users: ByUser | None, calibration: Calibration | None
) -> list[EdgeMetrics]:
    """Each scorer's metrics by edge. `users` gathers those by user."""
    edges = [EdgeMetrics(evaluator.graph.relation_count) for _ in evaluator.scorers]
    for batch, standing in evaluator.standings():
        for metrics, counts in zip(edges, standing.counts, strict=True):
            metrics.add(batch, counts)
        edges[0].add_random(batch, standing.candidates)
        if calibration:
            calibration.add(batch, standing)
        if users and evaluator.has_users(batch, by_user=False):
            users.add(batch, standing)
    if users and not evaluator.protocol.takes_every_edge:
        for batch, standing in evaluator.standings(by_user=True):
            users.add(batch, standing)
    return edges
