"""Whether the rows that a log has gained are like those that it had.

What is usual is measured on the earlier graph, and each measure allows for chance.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.compare.matching import ABSENT, holds, match_edges, some_edges
from stages.core.graph.graph import SCAN_EDGES, Graph
from stages.core.graph.options import SPLITS
from stages.core.graph.recency import Recency
from stages.core.runtime.arrays import find
from stages.core.runtime.job import Summary
from stages.core.runtime.memory import blocks
from stages.core.storage.hashing import hash_edges

# A share is held against the log only by the end of its range of so many standard errors.
_ERRORS = 2
# The new edges are held against this many of the log's latest periods of as many edges.
_PERIODS = 14
_PERIOD_EDGES = 200
_SAMPLE_EDGES = 1 << 18
_NEVER = np.iinfo(np.int64).max


def arrivals(now: Graph, earlier: Graph, new_edges: np.ndarray, new_share: float) -> Summary:
    """`new_edges` is a sample of the edges that `earlier` lacks, which are `new_share` of all."""
    added = _added(now, earlier, SPLITS, new_share)
    summary = _too_low(now, earlier, added)
    matched = match_edges(now, earlier, new_edges)
    is_old_kind = matched[:, 1] != ABSENT
    if now.layout.types > 1 and is_old_kind.any():
        new_edges, matched = new_edges[is_old_kind], matched[is_old_kind]
        summary["respelt"] = _respelt(now, earlier, new_edges[:, ::2], matched[:, ::2] == ABSENT)
        summary |= _unknown_tails(earlier, matched[:, 2], added / _count(earlier, SPLITS))
    return summary


def _added(now: Graph, earlier: Graph, splits: tuple[str, ...], new_share: float) -> float:
    """Growth alone misses the rows of a log that drops its oldest, and new pairs miss repeats."""
    return max(new_share * _count(now, splits), _count(now, splits) - _count(earlier, splits))


def _too_low(now: Graph, earlier: Graph, added: float) -> Summary:
    """How far the share of the new rows that pass --min-weight falls short of the usual one."""
    low, earlier_low = now.low_rows_of(SPLITS), earlier.low_rows_of(SPLITS)
    if not _count(now, low) or earlier.artifact.meta["lacks_low_rows"]:
        return {}
    is_new = ~holds(earlier, match_edges(now, earlier, some_edges(now, low)), earlier_low)
    rows = added + _added(now, earlier, low, float(is_new.mean()))
    if not rows:
        return {}
    usual = _count(earlier, SPLITS) / _count(earlier, SPLITS + earlier_low)
    return {
        "new_rows_kept": added / rows,
        "usual_rows_kept": usual,
        "too_low": max(0.0, 1 - _range(added / rows, rows)[1] / usual),
    }


def _respelt(now: Graph, earlier: Graph, ends: np.ndarray, is_new: np.ndarray) -> float:
    """The share of the edges with a new id that is an old one, but for leading zeros."""
    types, is_respelt = now.layout.type_of(ends), np.zeros(ends.shape, bool)
    for own_type in np.unique(types[is_new]).tolist():
        if (name := now.types.names[own_type]) not in earlier.types.names:
            continue
        own = is_new & (types == own_type)
        names = _unpadded(now.names.take(ends[own]))
        batches = earlier.names.batches(node_type=earlier.types.names.index(name))
        for _, _, batch in batches:
            is_respelt[own] |= pc.is_in(names, _unpadded(batch)).to_numpy(False)
    return _range(float(is_respelt.any(axis=1).mean()), len(ends))[0]


def _unpadded(names: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(names, "0")


def _unknown_tails(earlier: Graph, tails: np.ndarray, growth: float) -> Summary:
    """How far the share of new edges whose tail had no edge is above that of any recent period."""
    is_dated = _is_dated(earlier)
    step = -(-_count(earlier, SPLITS) // _SAMPLE_EDGES)
    parts = [(own[::step], times[::step]) for own, times in _tails_in_time(earlier, is_dated)]
    old_tails, times = map(np.concatenate, zip(*parts, strict=True))
    firsts = _first_times(earlier, np.append(tails, old_tails), is_dated)
    share = float((firsts[: len(tails)] == _NEVER).mean())

    latest = times.argsort()[::-1]
    times, firsts = times[latest], firsts[len(tails) :][latest]
    # At the start of any log all tails are unknown, so only its later half tells what is usual.
    half = -(-len(times) // 2)
    size = min(half, max(_PERIOD_EDGES, round(growth * len(times))))
    periods = blocks(0, size * min(_PERIODS, half // size), size)
    usual = max(float((firsts[start:stop] >= times[stop - 1]).mean()) for start, stop in periods)
    return {
        "new_edges_to_unknown_tails": share,
        "usual_edges_to_unknown_tails": usual,
        "unknown_tails": max(0.0, _range(share, len(tails))[0] - usual),
    }


def _is_dated(graph: Graph) -> bool:
    recency = Recency.of(graph)
    splits = [split for split in SPLITS if graph.edge_count(split)]
    return bool(recency and recency.is_shared and all(map(graph.has_times, splits)))


def _tails_in_time(graph: Graph, is_dated: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of tails and times. With no dates, the edges come in a random order."""
    for split in SPLITS:
        for span in blocks(0, graph.edge_count(split), SCAN_EDGES):
            edges = graph.edges(split, *span)
            times = graph.times(split, *span) if is_dated else hash_edges(edges).view(np.int64)
            yield edges[:, 2], times


def _first_times(graph: Graph, tails: np.ndarray, is_dated: bool) -> np.ndarray:
    distinct, index = np.unique(tails, return_inverse=True)
    firsts = np.full(len(distinct), _NEVER)
    for own, times in _tails_in_time(graph, is_dated):
        places, hit = find(distinct, own)
        np.minimum.at(firsts, places[hit], times[hit])
    return firsts[index]


def _range(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a share of `count` rows."""
    prior = _ERRORS**2 / count
    reach = math.sqrt(prior * share * (1 - share) + prior**2 / 4)
    low, high = ((share + prior / 2 + each) / (1 + prior) for each in (-reach, reach))
    return max(0.0, low), min(1.0, high)


def _count(graph: Graph, splits: tuple[str, ...]) -> int:
    held = (*SPLITS, *graph.low_rows_of(SPLITS))
    return sum(graph.edge_count(split) for split in splits if split in held)
