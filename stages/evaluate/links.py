"""`gemb evaluate MODEL`: filtered ranking metrics, overall, by direction, relation and user."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.options import MAX_SEED, Options, one_of, within
from stages.core.runtime.threads import open_team
from stages.core.scores.edge_metrics import HEADS, TAILS, EdgeMetrics
from stages.core.scores.held_out import DEFAULT_CANDIDATES, Protocol, batches
from stages.core.scores.queries import CANDIDATE_BLOCK
from stages.core.scores.ranking import Ranker
from stages.core.scores.user_metrics import DEFAULT_TOP, MAX_TOP, UserMetrics
from stages.core.storage.fields import Identity
from stages.evaluate.report import reported

_ROUNDING = 1e-9


@dataclass(frozen=True)
class RankingOptions(Options):
    split: str = one_of("test", ("test", "valid"))
    protocol: str = one_of("auto", ("auto", "full", "sampled"))
    candidates: int | None = within(None, 1, 10**7)
    seed: int = within(0, 0, MAX_SEED)
    top: int = within(DEFAULT_TOP, 1, MAX_TOP)


def evaluate_links(
    model: Model, graph: Graph, out: Path | None, options: RankingOptions, job: Job
) -> Summary:
    model.check_graph(graph)
    candidates = options.candidates or DEFAULT_CANDIDATES
    protocol = Protocol.choose(graph, options.split, options.protocol, candidates, options.seed)
    if protocol.name == "full":
        sampling = {"candidates": options.candidates, "seed": options.seed or None}
        job.progress.no_effect("when all nodes are ranked: see --protocol", **sampling)
    if graph.relation_count > 1:
        job.progress.no_effect("with more than one relation", top=options.top != DEFAULT_TOP)
    inputs = {"model": model.artifact.fingerprint, "graph": graph.artifact.fingerprint}
    measure = partial(measure_links, model, graph, protocol, options.top, job)
    identity = Identity.of(options, "split protocol candidates seed top")
    return reported(measure, out, identity, inputs, job)


def measure_links(model: Model, graph: Graph, protocol: Protocol, top: int, job: Job) -> Summary:
    split = protocol.split
    job.progress.note(
        f"plan: rank both ends of {protocol.edges} {split} edges against "
        f"{protocol.candidates} nodes ({protocol.name} protocol)"
    )
    if protocol.name == "sampled":
        # Reading checks each row. A broken one must fail the model, whether it is drawn or not.
        for first, vectors in model.blocks(0, model.layout.nodes, CANDIDATE_BLOCK):
            job.progress.advance(
                "checking vectors", first + len(vectors), model.layout.nodes, "nodes"
            )
    has_users = graph.relation_count == 1
    with open_team(job.threads) as team:
        ranker = Ranker(model, graph, protocol, team, job.memory, job.progress, has_users)
        edges, popular, users = _gather(ranker, top)
    counts = edges.edges_by_relation
    relations = np.flatnonzero(counts)
    names = graph.relation_names.take(relations).to_pylist()
    return {
        **edges.means(),
        **(_by_user(users, popular, job.progress) if has_users else {}),
        "protocol": protocol.name,
        "split": split,
        "edges": int(counts.sum()),
        "edges_not_ranked": graph.edge_count(split) - int(counts.sum()),
        "edges_with_unseen_nodes": graph.artifact.summary["edges_with_unseen_nodes"][split],
        "candidates": protocol.candidates,
        "tails": edges.means(end=TAILS),
        "heads": edges.means(end=HEADS),
        "per_relation": [
            {"relation": name, "edges": int(counts[relation]), **edges.means(relation)}
            for name, relation in zip(names, relations.tolist(), strict=True)
        ],
    }


def _gather(ranker: Ranker, top: int) -> tuple[EdgeMetrics, EdgeMetrics, UserMetrics]:
    """The model's metrics by edge, those of popularity, and those of both by user."""
    graph, protocol, has_users = ranker.graph, ranker.protocol, ranker.with_popularity
    edges, popular, users = EdgeMetrics(graph.relation_count), EdgeMetrics(1), UserMetrics(top)
    whole_users = protocol.takes_every_edge(graph)
    for batch in batches(graph, protocol, ranker.batch_size):
        standing = ranker.standing(batch)
        edges.add(batch, standing.model)
        if has_users:
            popular.add(batch, standing.popularity)
            if whole_users and not batch.queries.reverse:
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
