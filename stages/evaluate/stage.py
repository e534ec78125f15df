"""`gemb evaluate`: filtered ranking metrics, overall, by direction and by relation."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.errors import InputError, clip
from stages.core.graph import Graph
from stages.core.job import Job, Summary
from stages.core.model import Model
from stages.core.ranking import CANDIDATE_BLOCK, DEFAULT_CANDIDATES, Protocol, Ranker, metrics
from stages.core.store import open_output
from stages.core.threads import open_team

_GATED = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10")


@dataclass(frozen=True)
class EvaluateOptions:
    split: str = "test"
    protocol: str = "auto"
    candidates: int | None = None
    seed: int = 0


def evaluate(
    model_path: Path, graph_path: Path, out: Path | None, options: EvaluateOptions, job: Job
) -> Summary:
    model, graph = Model.open(model_path), Graph.open(graph_path)
    model.check_graph(graph)
    candidates = options.candidates or DEFAULT_CANDIDATES
    protocol = Protocol.choose(graph, options.split, options.protocol, candidates, options.seed)
    if out is None:
        return _measure(model, graph, options.split, protocol, job)
    inputs = {"model": model.artifact.fingerprint, "graph": graph.artifact.fingerprint}
    with open_output(out, "report", asdict(options), inputs, job) as output:
        if stored := output.reuse():
            return stored
        summary = _measure(model, graph, options.split, protocol, job)
        pq.write_table(
            pa.Table.from_pylist(summary["per_relation"]), output.work / "relations.parquet"
        )
        return output.commit({"relations": output.stage("relations.parquet")}, {}, summary)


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


def parse_floors(texts: list[str]) -> dict[str, float]:
    """The values of `--min`."""
    floors = {}
    for text in texts:
        name, _, value = text.partition("=")
        try:
            floor = float(value)
        except ValueError:
            floor = np.nan
        if name.strip().lower() not in _GATED or not np.isfinite(floor):
            raise InputError(
                f"--min {clip(text)}: write it like mrr=0.3, with one of {', '.join(_GATED)}"
            )
        floors[name.strip().lower()] = floor
    return floors
