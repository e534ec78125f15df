"""A typed graph with types of very different sizes, and a relation that joins several pairs."""

import numpy as np
import pandas as pd

from tests.support import gemb, manifest, write_edges

SIZES = {"user": 240, "film": 120, "tag": 40, "mood": 3}
RELATIONS = [
    ("user", "rates", "film", 2400),
    ("user", "knows", "user", 900),
    ("film", "has", "tag", 400),
    ("film", "has", "mood", 100),
    ("tag", "fits", "mood", 40),
]


def typed_edges(seed=0):
    """Each edge keeps to one of 10 communities, or 3 for a mood."""
    rng, edges = np.random.default_rng(seed), set()
    for head_type, relation, tail_type, count in RELATIONS:
        size = SIZES[tail_type]
        for head in rng.integers(SIZES[head_type], size=count):
            tail = (head % 10 + 10 * rng.integers(max(1, size // 10))) % size
            edges.add((f"{head_type}{head}", relation, f"{tail_type}{tail}"))
    return sorted(edges)


def typed_graph(out="graph", edges=None, **flags):
    nodes = [(f"{kind}{n}", kind) for kind, size in SIZES.items() for n in range(size)]
    write_edges("nodes.tsv", [("node", "type"), *nodes])
    write_edges("typed.tsv", [("head", "relation", "tail"), *(edges or typed_edges())])
    gemb("partition", "typed.tsv", nodes="nodes.tsv", out=out, **flags)
    return out


def graph_with_features(**flags):
    """A node's features are its community's, with noise."""
    numbers = np.concatenate([np.arange(size) for size in SIZES.values()])
    names = [f"{kind}{number}" for kind, size in SIZES.items() for number in range(size)]
    rows = np.eye(10)[numbers % 10] + np.random.default_rng(0).normal(0, 0.3, (len(names), 10))
    pd.DataFrame({"node": names, "features": list(rows)}).to_parquet("x.parquet")
    typed_graph(features="x.parquet", partitions=4, **flags)
    assert manifest("graph")["meta"]["types"]["resident"]
