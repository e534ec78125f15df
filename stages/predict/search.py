"""The best candidates for some queries, from one pass over the candidates' vectors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from stages.core.graph.model import Model
from stages.core.runtime.threads import Team
from stages.core.scores.function import squared_lengths
from stages.core.scores.queries import KnownAnswers, is_range, pack, sorted_distinct, unpack
from stages.predict.products import Products
from stages.predict.top_kernels import offer_pairs, offer_products

Metric = Literal["cosine", "product", "distance"]
# The candidates that are read at once, and the scores of one matrix product.
_BLOCK_BYTES = 2 << 20
_TILE_SCORES = 1 << 19
_MOST_BLOCK_ROWS = 4096
_RUN_NODES = 1 << 20


@dataclass(frozen=True)
class Batch:
    """Distinct queries, whose answers come from the nodes of `types`.

    `hidden` holds, in order, `pack(query, node)` for each node that is no answer to a query.
    """

    vectors: np.ndarray
    metric: Metric
    types: tuple[int, ...]
    hidden: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)

    def starts_in(self, pairs: np.ndarray) -> np.ndarray:
        return pairs.searchsorted(pack(np.arange(len(self) + 1), 0))

    def subset(self, rows: np.ndarray) -> "Batch":
        """`rows` are in rising order."""
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        queries, nodes = unpack(self.hidden)
        hidden = pack(places[queries], nodes)[places[queries] >= 0]
        return replace(self, vectors=self.vectors[rows], hidden=hidden)


class Best(NamedTuple):
    """A row for each query. A place with no answer has the score minus infinity."""

    scores: np.ndarray
    nodes: np.ndarray

    @classmethod
    def empty(cls, queries: int, top: int) -> "Best":
        return cls(np.full((queries, top), -np.inf), np.zeros((queries, top), np.int64))

    def put(self, rows: np.ndarray, other: "Best") -> None:
        self.scores[rows], self.nodes[rows] = other

    def for_users(self, batch: Batch) -> "Best":
        """Best first, and with the scores that users see."""
        order = np.lexsort((self.nodes, -self.scores))
        scores, nodes = (np.take_along_axis(each, order, axis=1) for each in self)
        if batch.metric == "distance":
            squares = squared_lengths(batch.vectors.astype(np.float64))[:, None] - 2 * scores
            scores = -np.sqrt(squares.clip(0))
        elif batch.metric == "cosine":
            scores = np.where(scores > -np.inf, scores.clip(-1, 1), scores)
        return Best(scores, nodes)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(squared_lengths(vectors)), 1e-30)[:, None]


class _Block(NamedTuple):
    nodes: np.ndarray
    vectors: np.ndarray


@dataclass(frozen=True)
class Search:
    """`advance` hears how many queries' worth of work each step has done."""

    model: Model
    top: int
    team: Team
    advance: Callable[[float], None]

    def candidates(self, batch: Batch) -> int:
        return sum(self.model.layout.sizes[type] for type in batch.types)

    def exact(
        self, batch: Batch, windows: Iterable[tuple[np.ndarray, KnownAnswers]] | None = None
    ) -> Best:
        """`windows` are all the candidates in runs, each with more nodes to hide."""
        total = self.candidates(batch)
        best = Best.empty(len(batch), min(self.top, total))
        for nodes, pairs in self._runs(batch, windows):
            hidden = KnownAnswers(batch.starts_in(pairs), unpack(pairs)[1])
            blocks = self._blocks(nodes)
            block = next(blocks, None)
            while block:
                tasks = self._tiles(batch, block, hidden, best)
                self.advance(len(batch) * len(block.nodes) / total)
                block = self._run_while_reading(tasks, blocks)
        return best

    def among(self, batch: Batch, shortlisted: np.ndarray) -> Best:
        """The best of some `pack(node, query)`, which are in order and have none that is hidden."""
        best = Best.empty(len(batch), min(self.top, self.candidates(batch)))

        def offer(block: _Block) -> None:
            low, high = shortlisted.searchsorted(pack(block.nodes[[0, -1]] + [0, 1], 0))
            vectors = unit(block.vectors) if batch.metric == "cosine" else block.vectors
            pairs, distance = shortlisted[low:high], batch.metric == "distance"
            offer_pairs(pairs, batch.vectors, vectors, block.nodes, distance, *best)

        nodes = unpack(shortlisted)[0]
        blocks = self._blocks(nodes[np.diff(nodes, prepend=-1) != 0])
        block = next(blocks, None)
        while block:
            block = self._run_while_reading([partial(offer, block)], blocks)
        return best

    def _runs(
        self, batch: Batch, windows: Iterable[tuple[np.ndarray, KnownAnswers]] | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Runs of candidates, each with the pairs to hide."""
        if windows is None:
            for start, stop in map(self.model.layout.type_range, batch.types):
                for first in range(start, stop, _RUN_NODES):
                    yield np.arange(first, min(first + _RUN_NODES, stop)), batch.hidden
            return
        for nodes, known in windows:
            owners = np.repeat(np.arange(len(batch)), np.diff(known.starts))
            yield nodes, sorted_distinct(np.concatenate([batch.hidden, pack(owners, known.nodes)]))

    def _blocks(self, nodes: np.ndarray) -> Iterator[_Block]:
        model = self.model
        rows = max(1, min(_MOST_BLOCK_ROWS, _BLOCK_BYTES // (4 * model.dim)))
        # An untrained vector is noise, so its node is never an answer.
        wanted = model.trained(nodes)
        for start in range(0, len(nodes), rows):
            part, kept = nodes[start : start + rows], wanted[start : start + rows]
            vectors = model.read(part[0], part[-1] + 1) if is_range(part) else model.take(part)
            if kept.all():
                yield _Block(part, vectors)
            elif kept.any():
                yield _Block(part[kept], vectors[kept])

    def _tiles(
        self, batch: Batch, block: _Block, hidden: KnownAnswers, best: Best
    ) -> list[Callable[[], None]]:
        """The work of scoring a block, as tasks that share no query."""
        vectors = unit(block.vectors) if batch.metric == "cosine" else block.vectors
        distance, squares = batch.metric == "distance", squared_lengths(vectors)
        offsets = squares * np.float32(-0.5 if distance else 0)
        longest, products = np.sqrt(squares.max()), Products.of(vectors, len(batch))
        # Many threads take smaller tiles, so that together they hold no more than a few do.
        step = max(1, _TILE_SCORES * 8 // max(8, self.team.size) // len(vectors))

        def offer(rows: slice) -> None:
            queries = batch.vectors[rows]
            largest = longest * np.sqrt(squared_lengths(queries)) - offsets.min()
            offer_products(
                products.with_queries(queries),
                largest * np.float32(products.rounding),
                offsets,
                queries,
                vectors,
                block.nodes,
                hidden.starts[rows.start : rows.stop + 1],
                hidden.nodes,
                distance,
                best.scores[rows],
                best.nodes[rows],
            )

        return [partial(offer, slice(row, row + step)) for row in range(0, len(batch), step)]

    def _run_while_reading(
        self, tasks: list[Callable[[], None]], blocks: Iterator[_Block]
    ) -> _Block | None:
        """Returns the next block. With few queries, reading it is most of the work."""
        following: list[_Block | None] = []
        tasks = [lambda: following.append(next(blocks, None)), *tasks]
        self.team.run(lambda index: tasks[index](), len(tasks))
        return following[0]
