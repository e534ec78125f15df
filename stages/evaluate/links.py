"""`gemb evaluate MODEL`: filtered ranking metrics, overall, by direction and by relation."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import MAX_SEED, Options, one_of, within
from stages.core.runtime.threads import open_team
from stages.core.scores.queries import CANDIDATE_BLOCK
from stages.core.scores.ranking import DEFAULT_CANDIDATES, Protocol, Ranker, metrics
from stages.core.storage.fields import Identity
from stages.evaluate.report import reported


@dataclass(frozen=True)
class RankingOptions(Options):
    split: str = one_of("test", ("test", "valid"))
    protocol: str = one_of("auto", ("auto", "full", "sampled"))
    candidates: int | None = within(None, 1, 10**7)
    seed: int = within(0, 0, MAX_SEED)


def evaluate_links(
    model: Model, graph: Graph, out: Path | None, options: RankingOptions, job: Job
) -> Summary:
    model.check_graph(graph)
    candidates = options.candidates or DEFAULT_CANDIDATES
    protocol = Protocol.choose(graph, options.split, options.protocol, candidates, options.seed)
    if protocol.name == "full":
        sampling = {"candidates": options.candidates, "seed": options.seed or None}
        job.progress.no_effect("when all nodes are ranked: see --protocol", **sampling)
    inputs = {"model": model.artifact.fingerprint, "graph": graph.artifact.fingerprint}
    measure = partial(_measure, model, graph, options.split, protocol, job)
    identity = Identity.of(options, "split protocol candidates seed")
    return reported(measure, out, identity, inputs, job)


def _measure(model: Model, graph: Graph, split: str, protocol: Protocol, job: Job) -> Summary:
    job.progress.note(
        f"plan: rank both ends of {protocol.edges} {split} edges against "
        f"{protocol.candidates} nodes ({protocol.name} protocol)"
    )
    if protocol.name == "sampled":
        # Reading checks each row. A broken one must fail the model, whether it is drawn or not.
        for first, vectors in model.blocks(0, model.layout.nodes, 8 * CANDIDATE_BLOCK):
            job.progress.advance(
                "checking vectors", first + len(vectors), model.layout.nodes, "nodes"
            )
    with open_team(job.threads) as team:
        edges, ranks = Ranker(model, graph, protocol, team, job.memory, job.progress).rank(split)
    order = edges[:, 1].argsort(kind="stable")
    relations, starts = np.unique(edges[order, 1], return_index=True)
    names = graph.relation_names.take(relations).to_pylist()
    return {
        **metrics(ranks),
        "protocol": protocol.name,
        "split": split,
        "edges": len(edges),
        "edges_not_ranked": graph.edge_count(split) - len(edges),
        "edges_with_unseen_nodes": graph.artifact.summary["edges_with_unseen_nodes"][split],
        "candidates": protocol.candidates,
        "tails": metrics(ranks[:, 0]),
        "heads": metrics(ranks[:, 1]),
        "per_relation": [
            {"relation": name, "edges": len(own), **metrics(own)}
            for name, own in zip(names, np.split(ranks[order], starts[1:]), strict=True)
        ],
    }
