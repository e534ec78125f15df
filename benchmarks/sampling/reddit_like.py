"""A seeded graph of Reddit's shape, with features and labels."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench, gemb

# Less their repeats, this many edges give a mean degree near 490.
NODES, EDGES, FEATURES, CLASSES = 233_000, 64_000_000, 602, 41
# Enough labelled nodes for five batches, since an epoch of all of them would move 100 GB in fp32.
TRAINING_NODES = 2560


def reddit_like(bench: Bench) -> Path:
    """Log-normal degrees, 70% of the edges within a class, and features that hint at the class."""
    if (graph := bench.work / "reddit-like").exists():
        return graph
    rng, paths = np.random.default_rng(0), [bench.work / name for name in ("e.pq", "x.npy", "y.pq")]
    classes = np.arange(NODES) * CLASSES // NODES
    weights = rng.lognormal(size=NODES)
    stubs = np.repeat(np.arange(NODES, dtype=np.int32), (50 * weights).astype(int) + 1)
    heads = stubs[rng.integers(len(stubs), size=EDGES)]
    bounds = stubs.searchsorted(classes.searchsorted(np.arange(CLASSES + 1)))
    within, own = rng.random(EDGES) < 0.7, classes[heads]
    tails = stubs[rng.integers(bounds[own] * within, np.where(within, bounds[own + 1], len(stubs)))]
    pq.write_table(pa.table({"head": heads, "tail": tails}), paths[0])
    centres = rng.standard_normal((CLASSES, FEATURES), np.float32) / 10
    np.save(paths[1], rng.standard_normal((NODES, FEATURES), np.float32) + centres[classes])
    nodes = rng.permutation(NODES)[: 2 * TRAINING_NODES]
    splits = np.repeat(["train", "test"], TRAINING_NODES)
    pq.write_table(pa.table({"node": nodes, "label": classes[nodes], "split": splits}), paths[2])
    gemb("partition", paths[0], undirected=True, features=paths[1], labels=paths[2], out=graph)
    return graph
