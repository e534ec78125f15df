"""A seeded power-law graph and a dated log, with planted communities."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

BLOCK = 2_000_000
INSIDE = 0.9
# Node i is drawn with a chance that falls as i^(1/SKEW - 1): a degree exponent near 2.7.
SKEW = 2.5
LOG_ITEMS, LOG_TASTES, EVENTS_A_USER = 50_000, 200, 20
START_OF_2024, YEAR = 1_704_067_200, 366 * 86_400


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
    blocks = planted_edges(nodes, edges, community)
    _write(path, (pa.table({"head": _names(head), "tail": _names(tail)}) for head, tail in blocks))


def write_planted_numbers(path: Path, nodes: int, edges: int, community: int = 50) -> None:
    """The same graph as Parquet, with integer ids that are nearly dense and hide the community."""
    partial, schema = path.with_suffix(".partial"), pa.schema({"head": "int64", "tail": "int64"})
    with pq.ParquetWriter(partial, schema, use_dictionary=False, compression="zstd") as out:
        for block in planted_edges(nodes, edges, community):
            ids = block * 2_654_435_761 & (1 << nodes.bit_length()) - 1
            out.write_table(pa.table(list(ids), schema=schema))
    partial.rename(path)


def write_planted_log(path: Path, events: int) -> None:
    """A year of events in order. Each user has one taste, whose popular items change over time."""
    rng, shelf = np.random.default_rng(0), LOG_ITEMS // LOG_TASTES

    def block(start: int) -> pa.Table:
        when = np.arange(start, min(start + BLOCK, events)) / events
        user = (events // EVENTS_A_USER * rng.random(len(when)) ** 2).astype(np.int64)
        is_inside = rng.random(len(when)) < INSIDE
        taste = np.where(is_inside, user % LOG_TASTES, rng.integers(LOG_TASTES, size=len(when)))
        place = (shelf * ((when - rng.random(len(when)) ** SKEW) % 1)).astype(np.int64)
        time = START_OF_2024 + (YEAR * when).astype(np.int64)
        return pa.table({"user": _names(user), "item": taste * shelf + place, "time": time})

    _write(path, map(block, range(0, events, BLOCK)))


def _write(path: Path, tables: Iterator[pa.Table]) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    partial = path.with_suffix(".partial")
    with partial.open("wb") as out:
        for table in tables:
            pyarrow.csv.write_csv(table, out, options)
    partial.rename(path)


def _names(ids: np.ndarray) -> pa.Array:
    # Multiplying by an odd number is one-to-one modulo 2^40, and hides the community.
    scrambled = pa.array(ids * 2_654_435_761 % 2**40).cast(pa.string())
    return pc.binary_join_element_wise("node", scrambled, "_")
