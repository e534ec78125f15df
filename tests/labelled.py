"""Small graphs with labels of every kind, and what `gemb label` wrote for them."""

import numpy as np
import pandas as pd

from tests.support import community_edges, gemb, write_edges

NODES = 400
NUMBERS = np.arange(NODES)
NAMES = [f"n{number}" for number in NUMBERS]
# Each community of 10 nodes has one of three classes.
CLASSES = NUMBERS // 10 % 3
SPLITS = np.array(["train", "valid", "train", "test"])[NUMBERS % 4]


def write_labels(labels, splits=SPLITS, path="labels.parquet"):
    table = pd.DataFrame({"node": NAMES, "label": list(labels)})
    (table if splits is None else table.assign(split=splits)).to_parquet(path)
    return path


def dense_features(seed=0):
    rng = np.random.default_rng(seed)
    return (np.eye(3, 6)[CLASSES] + rng.normal(size=(NODES, 6))).astype(np.float32)


def sparse_features(seed=0):
    """Counts of 600 words. Half of a node's words are among 40 that its class has to itself."""
    rng, rows = np.random.default_rng(seed), np.zeros((NODES, 600), np.float32)
    telling = CLASSES[:, None] * 40 + rng.integers(40, size=(NODES, 3))
    for words in (telling, rng.integers(600, size=(NODES, 3))):
        np.add.at(rows, (NUMBERS[:, None], words), 1)
    return rows


def write_features(rows, path="features.parquet", names=NAMES):
    pd.DataFrame({"node": names, "features": list(rows)}).to_parquet(path)
    return path


def plain_edges():
    return [(head, tail) for head, _, tail in community_edges(NODES, 1600, relations=1)]


def labelled_graph(labels=CLASSES, features=None, splits=SPLITS, edges=None, out="graph", **flags):
    flags = {"undirected": True} | flags if edges is None else flags
    if features is not None:
        flags["features"] = write_features(features)
    path = write_edges("edges.tsv", plain_edges() if edges is None else edges)
    gemb("partition", path, labels=write_labels(labels, splits), out=out, **flags)
    return out


def by_node(path):
    """A written table, in the order of `NAMES`."""
    return pd.read_parquet(path).set_index("node").loc[NAMES]


def chances(table):
    return table.filter(like="probability_").to_numpy()
