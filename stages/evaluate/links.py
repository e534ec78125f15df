"""`gemb evaluate MODEL`: filtered ranking metrics, overall, by direction, relation and user."""

from functools import partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import SCAN_EDGES, Graph
from stages.core.graph.model import Model
from stages.core.graph.seen import check_unseen
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.threads import open_team
from stages.core.scores.edge_metrics import HEADS, TAILS, EdgeMetrics
from stages.core.scores.held_out import Protocol, batches
from stages.core.scores.options import DEFAULT_CANDIDATES, DEFAULT_TOP, RankingOptions
from stages.core.scores.popularity import Popularity
from stages.core.scores.queries import CANDIDATE_BLOCK
from stages.core.scores.question import Question
from stages.core.scores.ranking import Ranker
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
            "with more than one relation: give --relation", top=options.top != DEFAULT_TOP
        )
    inputs = {"model": model.artifact.fingerprint, "graph": graph.artifact.fingerprint}
    measure = partial(measure_links, model, graph, protocol, options.top, job)
    identity = Identity.of(options)
    # What `auto` stands for has changed, and an earlier result of it may be a sampled one.
    return reported(
        measure, out, identity, inputs, job, lambda old: old["protocol"] == protocol.name
    )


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
        for first, vectors in model.blocks(0, model.layout.nodes, CANDIDATE_BLOCK):
            job.progress.advance(
                "checking vectors", first + len(vectors), model.layout.nodes, "nodes"
            )
    popularity = Popularity(graph, question) if question.has_one_relation else None
    with open_team(job.threads) as team:
        ranker = Ranker(model, graph, protocol, team, job.memory, job.progress, popularity)
        edges, popular, users = _gather(ranker, top)
    counts = edges.edges_by_relation
    relations = np.flatnonzero(counts)
    names = graph.relation_names.take(relations).to_pylist()
    return {
        **edges.means(),
        "random_mrr": edges.random_mrr(),
        **(_by_user(users, popular, job.progress) if popularity else {}),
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
    blocks = map(question.select, graph.scan(split, *graph.buckets(split), SCAN_EDGES))
    return sum(int((~graph.trained(edges[:, ::2])).any(axis=1).sum()) for edges in blocks)


def _gather(ranker: Ranker, top: int) -> tuple[EdgeMetrics, EdgeMetrics, UserMetrics]:
    """The model's metrics by edge, those of popularity, and those of both by user."""
    graph, protocol, has_users = ranker.graph, ranker.protocol, bool(ranker.popularity)
    edges, popular = EdgeMetrics(graph.relation_count), EdgeMetrics(graph.relation_count)
    users, whole_users = UserMetrics(top), protocol.takes_every_edge
    for batch in batches(graph, protocol, ranker.batch_size):
        standing = ranker.standing(batch)
        edges.add(batch, standing.model)
        edges.add_random(batch, standing.candidates)
        if has_users:
            popular.add(batch, standing.popularity)
            if whole_users and batch.queries.reverse == protocol.question.passes[0][0]:
                users.add(ranker, batch, standing)
    if has_users and not whole_users:
        for batch in batches(graph, protocol, ranker.batch_size, by_user=True):
            users.add(ranker, batch, ranker.standing(batch))
    return edges, popular, users


def _by_user(users: UserMetrics, popular: EdgeMetrics, progress: Progress) -> Summary:
    own, baseline = users.means(), users.means(of_popularity=True)
    for name in (f"recall_at_{users.top}", f"ndcg_at_{users.top}"):
        if own[name] < baseline[name] - _ROUNDING:
            progress.warn(
                f"the model loses to popularity: its {name} is {own[name]:.4g}, and that of "
                f"offering everyone the best-connected nodes is {baseline[name]:.4g}: train for "
                "longer, or try `gemb tune`"
            )
            break
    return {
        **own,
        "popularity": {**baseline, "mrr": popular.means()["mrr"]},
        "users": users.users,
        "cold_users": users.cold_users,
        "cold_edges": users.cold_edges,
    }
