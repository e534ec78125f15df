"""Shared neighbours, each of which counts for 1 over its degree. Popularity orders the rest."""

from functools import partial

import numpy as np

from stages.core.graph.adjacency import Adjacency
from stages.core.runtime.arrays import even_spans, pack, sorted_distinct, starts_of
from stages.core.runtime.threads import Team
from stages.core.scores.baselines.popularity import Popularity
from stages.core.scores.leaders import Leaders
from stages.core.scores.queries import Queries

# The best of each query, beside its own neighbours, that are put before the popular nodes.
_LEADERS = 100
# A neighbour with more edges adds next to nothing, and would cost the most.
_MOST_EDGES = 1000
_PART_PATHS = 1 << 20


class ResourceAllocation(Popularity):
    description = "offering the nodes with the most shared neighbours"
    leader_bytes = 64 * _LEADERS

    @property
    def applies(self) -> bool:
        return self.graph.relation_count == 1 and self.graph.layout.types == 1

    def leaders(self, queries: Queries, span: range, team: Team, memory: int) -> Leaders:
        """Edges count in either direction, and once for a pair."""
        adjacency, anchors = Adjacency.of(self.graph, "train", self.job), queries.anchors
        paths = np.zeros(len(anchors), np.int64)
        for nodes, neighbours in adjacency.neighbours(anchors):
            degrees = self.candidates(neighbours)
            np.add.at(paths, anchors.searchsorted(nodes), 1 + degrees * (degrees <= _MOST_EDGES))
        spans = even_spans(starts_of(paths), _PART_PATHS)
        found = team.map(partial(self._best, adjacency, anchors), spans)
        pairs, scores = map(np.concatenate, zip(*found, strict=True))
        return Leaders(pairs, scores, np.full(len(pairs), np.nan), come_first=True)

    def _best(
        self, adjacency: Adjacency, anchors: np.ndarray, span: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        # Only now, since all baselines are imported for every graph.
        from scipy.sparse import csr_array

        anchors = anchors[span]
        owners, near = _pairs(adjacency, anchors)
        between = sorted_distinct(near)
        nodes, far = _pairs(adjacency, between[self.candidates(between) <= _MOST_EDGES])
        ends, columns = np.unique(far, return_inverse=True)
        rows, owners = between.searchsorted(nodes), anchors.searchsorted(owners)
        shares = 1 / np.bincount(rows, minlength=1)[rows]
        first = np.ones(len(near)), (owners, between.searchsorted(near))
        sums = csr_array(first, (len(anchors), len(between))) @ csr_array(
            (shares, (rows, columns)), (len(between), len(ends))
        )
        # Rounded, so that equal sums tie in whatever order they were added.
        values, kept = sums.data.astype(np.float32), np.ones(sums.nnz, bool)
        room = _LEADERS + np.bincount(owners, minlength=len(anchors))
        for row in np.flatnonzero(np.diff(sums.indptr) > room):
            own = slice(*sums.indptr[row : row + 2])
            kept[own] = values[own] > np.partition(values[own], -room[row] - 1)[-room[row] - 1]
        places = np.flatnonzero(kept)
        owners, nodes = sums.indptr.searchsorted(places, "right") - 1, ends[sums.indices[places]]
        is_other = nodes != anchors[owners]
        order = (pairs := pack(span.start + owners, nodes)[is_other]).argsort()
        return pairs[order], values[places][is_other][order].astype(np.float64)


def _pairs(adjacency: Adjacency, nodes: np.ndarray) -> np.ndarray:
    return np.hstack([np.zeros((2, 0), np.int32), *adjacency.neighbours(nodes)])


BASELINE = ResourceAllocation
