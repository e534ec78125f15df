"""A seeded power-law graph with planted communities, written as tab-separated text names."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

BLOCK = 2_000_000
INSIDE = 0.9
# Node i is drawn with a chance that falls as i^(1/SKEW - 1): a degree exponent near 2.7.
SKEW = 2.5


def planted_edges(nodes: int, edges: int, community: int) -> Iterator[np.ndarray]:
    """Blocks of heads and tails. Node i is in community i modulo the count of communities.

    Every node heads one edge; `INSIDE` of the edges stay within a community of that size.
    """
    rng = np.random.default_rng(0)
    communities = nodes // community
    for start in range(0, edges, BLOCK):
        row = np.arange(start, min(start + BLOCK, edges))
        head = (nodes * rng.random(len(row)) ** SKEW).astype(np.int64)
        next_node = row * nodes // edges
        head = np.where(next_node > (row - 1) * nodes // edges, next_node, head)
        member = (community * rng.random(len(row)) ** SKEW).astype(np.int64)
        anywhere = (nodes * rng.random(len(row)) ** SKEW).astype(np.int64)
        inside = member * communities + head % communities
        tail = np.where(rng.random(len(row)) < INSIDE, inside, anywhere)
        tail = np.where(tail == head, (tail + communities) % nodes, tail)
        yield np.stack([head, tail])


def write_planted_graph(path: Path, nodes: int, edges: int, community: int = 50) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    partial = path.with_suffix(".partial")
    with partial.open("wb") as out:
        for head, tail in planted_edges(nodes, edges, community):
            table = pa.table({"head": _names(head), "tail": _names(tail)})
            pyarrow.csv.write_csv(table, out, options)
    partial.rename(path)


def _names(ids: np.ndarray) -> pa.Array:
    # Multiplying by an odd number is one-to-one modulo 2^40, and hides the community.
    scrambled = pa.array(ids * 2_654_435_761 % 2**40).cast(pa.string())
    return pc.binary_join_element_wise("node", scrambled, "_")
