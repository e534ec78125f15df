"""The pieces that a run has yet to train. Each one's edges are read while the one before trains."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from stages.core.graph.graph import Graph
from stages.families.common.record import Record
from stages.families.table.chunks import Edges, load_edges, shuffled
from stages.families.table.epoch_plan import EpochPlan, Piece
from stages.families.table.hubs import Hubs
from stages.families.table.settings import Settings


class PieceReader:
    def __init__(
        self,
        graph: Graph,
        plan: EpochPlan,
        hubs: Hubs,
        settings: Settings,
        record: Record,
        thread: ThreadPoolExecutor,
    ) -> None:
        """It starts to read at once."""

        def load(piece: Piece) -> Edges | None:
            if not piece.sizes.size:
                return None
            edges = load_edges(graph, piece, settings, hubs)
            return edges if settings.device == "cuda" else shuffled(edges)

        first = record.epoch, record.piece
        self._loading = (
            (piece, thread.submit(load, piece))
            for epoch in range(record.epoch, settings.epochs)
            for piece in plan.pieces(epoch)
            if (epoch, piece.number) >= first
        )
        self._next = next(self._loading, None)

    @property
    def upcoming(self) -> Piece | None:
        return self._next[0] if self._next else None

    def rest_of(self, epoch: int) -> Iterator[tuple[Piece, Future[Edges | None]]]:
        while (current := self._next) and current[0].epoch == epoch:
            self._next = next(self._loading, None)
            yield current
