"""`--model spectral` on a planted graph of 10 million edges: beside its peers, and from disk."""

from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.harness import Bench, Figures, pick
from benchmarks.planted import planted_edges
from benchmarks.quality.common import run_gemb, run_peer, saved, unit_rows, vectors_by_number

NODES, EDGES, COMMUNITY, DIM = 1_000_000, 10_000_000, 50, 128
QUERIES, NEIGHBOURS = 1000, 10
# Each peer's own defaults.
PEERS: dict[str, Figures] = {
    "prone": {"step": 10, "mu": 0.2, "theta": 0.5},
    "cleora": {"num_iterations": 40},
}


def edge_file(bench: Bench) -> Path:
    path = bench.work / f"planted-{EDGES}.tsv"
    if not path.exists():
        saved(bench, path.stem, np.hstack(list(planted_edges(NODES, EDGES, COMMUNITY))).T)
    return path


def purity(vectors: np.ndarray) -> float:
    """The share of a node's nearest nodes, by cosine, that are in its community."""
    vectors, communities = unit_rows(vectors), NODES // COMMUNITY
    queries, shares = np.random.default_rng(0).choice(NODES, QUERIES, replace=False), []
    for batch in np.split(queries, 10):
        cosines = vectors[batch] @ vectors.T
        cosines[np.arange(len(batch)), batch] = -np.inf
        nearest = np.argpartition(-cosines, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
        shares.append((nearest % communities == batch[:, None] % communities).mean())
    return float(np.mean(shares))


def _spectral(bench: Bench, **budget: object) -> tuple[Path, Figures]:
    kind = {"undirected": True, "dim": DIM, **budget}
    return run_gemb(bench, edge_file(bench), kind, model="spectral", **budget)


def race(bench: Bench) -> Figures:
    """gemb runs before, between and after the peers."""
    figures, out = {}, bench.work / "large.npy"
    model, summary = _spectral(bench)
    ours = [summary["wall_seconds"]]
    for peer, settings in PEERS.items():
        seconds = run_peer(bench, peer, edge_file(bench), out, settings)
        figures[peer] = {"seconds": seconds, "purity": purity(np.load(out))}
        ours.append(_spectral(bench)[1]["wall_seconds"])
    out.unlink()
    return {
        **figures,
        "spectral": {"seconds": ours, "purity": purity(vectors_by_number(model))},
        "ratios": {peer: figures[peer]["seconds"] / median(ours) for peer in PEERS},
    }


def from_disk(bench: Bench) -> Figures:
    figures, quarter_mib = {}, (4 * NODES * DIM >> 20) // 4
    for name, budget in (("in_memory", {}), ("quarter", {"memory": f"{quarter_mib}M"})):
        model, summary = _spectral(bench, **budget)
        figures[name] = {
            **pick(summary, "in_memory", "wall_seconds", "peak_mib"),
            "purity": purity(vectors_by_number(model)),
        }
    return {**figures, "budget_mib": quarter_mib}
