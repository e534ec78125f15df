"""The best candidates for a batch of queries: of all nodes of some types, or of shortlists."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stages.core.runtime.arrays import between, find, pack, run_starts, unpack
from stages.core.runtime.memory import block_rows, blocks
from stages.core.runtime.threads import Team
from stages.core.scores.function import squared_lengths
from stages.core.scores.known import KnownEdges, Window, windows
from stages.core.scores.queries import Queries
from stages.core.scores.scan import Tile, scan
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.top import Best, Top
from stages.core.scores.top_kernels import offer_pairs
from stages.predict.catalogue import Catalogue, HeldVectors
from stages.predict.pruning import offer_by_length

# The queries that share each block of a catalogue, and those that show how much it rules out.
_SHARING_QUERIES = 64
_TRIAL_QUERIES = 8
# Many queries are quicker by the scan's matrix product, if they need this share of the codes.
_DENSE_SHARE = 0.3
# Fewer queries would not repay the sorting of the candidates.
_PRUNED_QUERIES = 1000
_FEW_QUERIES = 8


@dataclass(frozen=True)
class Batch:
    """Queries and their vectors. The answers come from the nodes of `types`.

    The answers in `known` are left out, and so are the sorted pairs of `hidden`. `offered`
    narrows the candidates to some sorted nodes.
    """

    scorer: ModelVectors
    queries: Queries
    vectors: np.ndarray
    types: range
    known: KnownEdges | None
    hidden: np.ndarray
    offered: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def candidates(self) -> range | np.ndarray:
        return self.span if self.offered is None else self.offered

    @property
    def span(self) -> range:
        starts = self.scorer.model.layout.starts
        return range(starts[self.types.start], starts[self.types.stop])

    def subset(self, rows: np.ndarray) -> "Batch":
        """`rows` are in rising order."""
        owners, nodes = unpack(self.hidden)
        places, is_kept = find(rows, owners)
        hidden = pack(places, nodes)[is_kept]
        return replace(self, queries=self.queries[rows], vectors=self.vectors[rows], hidden=hidden)

    def for_users(self, best: Best) -> Best:
        """The answers in order, and with the scores that users see."""
        scores, nodes = best.in_order()
        if self.scorer.metric == "distance":
            squares = squared_lengths(self.vectors.astype(np.float64))[:, None] - 2 * scores
            scores = -np.sqrt(squares.clip(0))
        elif self.scorer.metric == "cosine":
            scores = np.where(scores > -np.inf, scores.clip(-1, 1), scores)
        return Best(scores, nodes)


@dataclass(frozen=True)
class Search:
    """`advance` hears how many queries' worth of work each step has done.

    `catalogue` gives a span of a scorer's candidates, if they are held in memory.
    """

    top: int
    team: Team
    memory: int
    advance: Callable[[float], None] = lambda _: None
    catalogue: Callable[[ModelVectors, range], Catalogue | None] = lambda *_: None

    def places(self, batch: Batch) -> int:
        return min(self.top, len(batch.candidates))

    def exact(self, batch: Batch) -> Best:
        top, nodes = Top(batch.vectors, self.places(batch)), batch.candidates

        def advance(scores: int) -> None:
            self.advance(scores / len(nodes))

        catalogue = self.catalogue(batch.scorer, batch.span)
        scorer = HeldVectors(batch.scorer, catalogue) if catalogue else batch.scorer
        for window in windows(batch.queries, nodes, batch.known, self.memory, batch.hidden):
            if catalogue and self._by_bounds(catalogue, batch, window, top.best):
                continue
            is_many = window.rows.stop - window.rows.start >= _PRUNED_QUERIES
            # Under the cosine all candidates have one length.
            if is_many and scorer.metric != "cosine":
                offer_by_length(
                    scorer, batch.vectors, window, top.best, self.team, self.memory, advance
                )
            elif len(batch) <= _FEW_QUERIES:
                self._by_shard(scorer, batch, window, top.best)
                advance((window.rows.stop - window.rows.start) * len(window.nodes))
            else:
                scan(scorer, batch.vectors, window, top, self.team, advance)
        return top.best

    def _by_shard(self, scorer: ModelVectors, batch: Batch, window: Window, best: Best) -> None:
        """Reading is most of the work, so each thread scores the files that it reads."""
        cuts = window.nodes.searchsorted([shard.start for shard in scorer.model.layout.all_shards])
        parts = [nodes for nodes in np.split(window.nodes, cuts) if len(nodes)]
        tops = [Top(batch.vectors, self.places(batch)) for _ in parts]

        def search(at: int) -> None:
            # On smaller blocks the threads would mostly wait for the GIL.
            tops[at].block_nodes = block_rows(
                batch.vectors[0].nbytes, self.memory // self.team.size
            )
            scan(scorer, batch.vectors, window._replace(nodes=parts[at]), tops[at], self.team.alone)

        self.team.run(search, len(parts))
        scores, nodes = best.joined(*(each.best for each in tops))
        # With the worst first they are a heap again.
        best.put(slice(None), Best(scores[:, ::-1], nodes[:, ::-1]))

    def _by_bounds(self, catalogue: Catalogue, batch: Batch, window: Window, best: Best) -> bool:
        """Answer a window from a catalogue, unless that would rule too little out."""
        queries, best = batch.vectors[window.rows], best.take(window.rows)

        def offer(start: int, stop: int, found: Best) -> int:
            own = window._replace(starts=window.starts[start : stop + 1])
            return catalogue.offer(queries[start:stop], own, found)

        if len(queries) > _SHARING_QUERIES:
            codes = offer(0, _TRIAL_QUERIES, Best.empty(_TRIAL_QUERIES, self.places(batch)))
            if codes > _DENSE_SHARE * queries[:_TRIAL_QUERIES].size * len(window.nodes):
                return False
        step = min(_SHARING_QUERIES, -(-len(queries) // self.team.size))
        parts = list(blocks(0, len(queries), step))

        def offer_part(part: int) -> None:
            offer(*parts[part], best.take(slice(*parts[part])))

        self.team.run(offer_part, len(parts))
        return True

    def among(self, batch: Batch, shortlisted: np.ndarray) -> Best:
        """The best of some `pack(node, query)`, which are in order and have none that is hidden."""
        top = _TopOfShortlists(batch.vectors, self.places(batch), shortlisted)
        nodes = unpack(shortlisted)[0]
        window = Window.of(slice(0, len(batch)), nodes[run_starts(nodes)])
        scan(batch.scorer, batch.vectors, window, top, self.team)
        return top.best


class _TopOfShortlists(Top):
    """Scores only the shortlisted pairs, so all queries are one tile, with no first pass."""

    tile_scores = sys.maxsize
    keeps_only_best = False

    def __init__(self, queries: np.ndarray, top: int, shortlisted: np.ndarray) -> None:
        super().__init__(queries, top)
        self._shortlisted = shortlisted

    def add(self, tile: Tile) -> None:
        nodes, products = tile.block.nodes, tile.block.products
        if products and tile.block.is_offered:
            own = between(self._shortlisted, *pack(nodes[[0, -1]] + [0, 1], 0))
            pairs, vectors = self._shortlisted[own], products.candidates
            offer_pairs(pairs, tile.queries, vectors, nodes, products.distance, *self.best)
