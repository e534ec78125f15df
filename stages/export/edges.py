"""One split of a GRAPH as a table of names."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.runtime.memory import block_rows, blocks
from stages.core.tables.times import SECOND

_EDGE_BYTES = 512
# More edges at once would save few passes over the names.
_MOST_EDGES = 1 << 22


def edge_batches(graph: Graph, split: str, job: Job) -> Iterator[pa.RecordBatch]:
    """Yield one batch or more, each of as many edges as memory allows names for."""
    total, step = graph.edge_count(split), max(1, min(_MOST_EDGES, job.memory // _EDGE_BYTES))
    for start in range(0, max(1, total), step):
        stop = min(start + step, total)
        edges = graph.edges(split, start, stop)
        nodes, ends = np.unique(edges[:, ::2], return_inverse=True)
        names, weights = graph.names.take(nodes), graph.given_weights(split, start, stop)
        times = _times(graph, split, start, stop)
        for span in blocks(0, max(1, len(edges)), block_rows(_EDGE_BYTES // 2)):
            rows = slice(*span)
            heads, tails = ends.reshape(-1, 2)[rows].T
            relations = graph.relation_names.take(edges[rows, 1])
            columns = {"head": names.take(heads), "relation": relations, "tail": names.take(tails)}
            if weights is not None:
                columns["weight"] = weights[rows]
            if times is not None:
                columns["time"] = times[rows]
            yield pa.record_batch(columns | _types(graph, edges[rows]))
        job.progress.advance("exporting", stop, total, "edges")


def _times(graph: Graph, split: str, start: int, stop: int) -> pa.Array | None:
    """Dates in UTC, or else the numbers that were given, like years or positions."""
    if not graph.has_times(split):
        return None
    times = graph.times(split, start, stop)
    if any(each.endswith("Z") for each in graph.artifact.summary["times"].values()):
        return pa.array(times, pa.timestamp("us", "UTC"))
    return pa.array(times / SECOND)


def _types(graph: Graph, edges: np.ndarray) -> dict[str, pa.Array]:
    """The types of the ends, but only where neither a name nor its relation tells them."""
    types = graph.types
    if types.shared_names or len(graph.signatures.rows) == graph.relation_count:
        return {}
    return {
        f"{end}_type": types.spelt(graph.layout.type_of(edges[:, column]))
        for end, column in (("head", 0), ("tail", 2))
    }
