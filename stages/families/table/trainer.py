"""The outer loop: pieces, steps, validation and checkpoints. Every rank runs it alike."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from stages.core.graph.graph import Graph
from stages.core.runtime.clock import Clock
from stages.core.runtime.job import Progress
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.runtime.units import format_duration
from stages.families.common.record import Record, diverged
from stages.families.table.adaptive_n3 import AdaptiveN3
from stages.families.table.batches import Batch, Batches
from stages.families.table.chunks import Edges
from stages.families.table.epoch_plan import Piece
from stages.families.table.piece_reader import PieceReader
from stages.families.table.pipeline import Engine
from stages.families.table.ranks.sync import Synchroniser, Totals
from stages.families.table.settings import Settings
from stages.families.table.state.buffer import Buffer
from stages.families.table.state.checkpoints import Checkpoints

# Guessing costs at most 22 a query, the logarithm of the most nodes that a graph can have.
_DIVERGED_LOSS = 1000
# The forecast goes by the rate of so long a stretch of training.
_FORECAST_SECONDS = 5


@dataclass
class Trainer:
    settings: Settings
    graph: Graph
    pieces: PieceReader
    buffer: Buffer
    engine: Engine
    checkpoints: Checkpoints
    record: Record
    adaptive_n3: AdaptiveN3 | None
    validate: Callable[[], float] | None
    metric: str
    patience: int | None
    progress: Progress
    clock: Clock
    group: ProcessGroup
    synchroniser: Synchroniser
    _counted_at: float = field(default_factory=time.monotonic)
    # The seconds and the edges done after the first interval, which filled the buffer.
    _warm: tuple[float, int] | None = None
    _has_forecast: bool = False

    def run(self) -> str:
        """Train, and bring the files up to date. Returns why it ended."""
        ended_by = self._run_epochs()
        self._flush()
        return ended_by

    def _run_epochs(self) -> str:
        record = self.record
        while record.epoch < self.settings.epochs and not self._out_of_patience():
            if not self._train_epoch():
                return "max_time"
            self._close_epoch()
        return "epochs" if record.epoch >= self.settings.epochs else "patience"

    def _train_epoch(self) -> bool:
        """Returns whether time is left."""
        record = self.record
        for piece, reading in self.pieces.rest_of(record.epoch):
            with self.buffer.waiting():
                edges = reading.result()
            self.buffer.enter(piece)
            if edges and not self._train_piece(piece, edges):
                return False
            record.piece, record.step = piece.number + self.group.size, 0
        return True

    def _train_piece(self, piece: Piece, edges: Edges) -> bool:
        """Returns whether time is left."""
        if self.adaptive_n3:
            self.adaptive_n3.probe.hold_back(edges)
        batches = Batches(piece, edges, self.buffer, self.graph, self.settings)
        steps = self.synchroniser.most(batches.steps)
        while self.record.step < steps:
            totals = self._train_interval(batches, steps)
            if totals.time_used >= 1:
                return False
            self._adapt_n3(totals.time_used)
            if totals.checkpoint_due:
                self._checkpoint()
                self.buffer.enter(piece)
        return True

    def _adapt_n3(self, time_used: float) -> None:
        record = self.record
        done = 1 - record.rate_share(record.edges_done, self._total_edges, time_used)
        if self.adaptive_n3 and self.adaptive_n3.is_due(done):
            self.buffer.fetch_from_device()
            self.adaptive_n3.move(done, self.buffer.take, self.engine.relations()[0])

    def _train_interval(self, batches: Batches, steps: int) -> Totals:
        """Train up to the next sync. Every run syncs at the same steps, so can stop there.

        `steps` is the most that any rank has in this piece.
        """
        record, settings = self.record, self.settings
        first = record.step
        stop = min(steps, first + settings.sync_steps(self.graph))
        edges, interval = 0, []
        for step in range(first, min(stop, batches.steps)):
            rate = self._rate(record.edges_done + edges * self.group.size)
            interval.append(Batch(batches.source, step, rate, record.n3 or settings.n3))
            edges += batches.edges_in(step)
        totals = self._sync(edges, self.engine.train(interval))
        edges, loss = totals.edges, totals.loss
        if not math.isfinite(loss):
            raise diverged(f"the loss became {loss} in epoch {record.epoch + 1}", settings.lr)
        record.step = stop
        record.epoch_loss += loss
        record.epoch_edges += edges
        record.edges_done += edges
        self.progress.advance("training", record.edges_done, self._total_edges, "edges")
        self._forecast()
        return totals

    def _forecast(self) -> None:
        seconds, edges = self.record.train_seconds, self.record.edges_done
        self._warm = warm = self._warm or (seconds, edges)
        if not self._has_forecast and seconds - warm[0] >= _FORECAST_SECONDS and edges > warm[1]:
            self._has_forecast, rate = True, (edges - warm[1]) / (seconds - warm[0])
            left = format_duration((self._total_edges - edges) / rate)
            self.progress.note(
                f"at {rate:,.0f} edges a second, the epochs take roughly {left} more"
            )

    @property
    def _total_edges(self) -> int:
        return self.settings.epochs * self.graph.edge_count("train")

    def _rate(self, edges_done: int) -> float:
        share = self.record.rate_share(edges_done, self._total_edges, self.clock.share_used)
        return self.settings.lr * share

    def _close_epoch(self) -> None:
        record = self.record
        entry = record.close_epoch()
        if entry["loss"] > _DIVERGED_LOSS * (1 + self.settings.relation_weight):
            raise diverged(
                f"the loss reached {entry['loss']:.3g} in epoch {record.epoch}", self.settings.lr
            )
        message = f"epoch {record.epoch}/{self.settings.epochs}: loss {entry['loss']:.4f}"
        if self.adaptive_n3:
            entry["n3"] = record.n3
            message += f", N3 {record.n3:g}"
            if self.adaptive_n3.is_over:
                self.adaptive_n3, record.probe_edges = None, 0
        if self.validate:
            self._flush()
            value = entry[f"valid_{self.metric}"] = self.validate()
            self._counted_at = time.monotonic()
            message += f", validation {self.metric} {value:.4f}"
            if record.best_mrr is None or value > record.best_mrr:
                record.best_epoch, record.best_mrr = record.epoch, value
                if self.patience:
                    self.checkpoints.keep_as_best()
            self._checkpoint()
        self.progress.note(message)
        self.synchroniser.warn_of_a_slow_rank(record.train_seconds, self.progress)

    def _out_of_patience(self) -> bool:
        patience, best = self.patience, self.record.best_epoch
        return bool(patience and best and self.record.epoch - best >= patience)

    def _sync(self, edges: int = 0, loss: float = 0.0) -> Totals:
        """Agree with any other ranks, and bring the record's times and counts up to date."""
        totals = self.synchroniser.sync(edges, loss)
        for name, count in totals.counts.items():
            setattr(self.record, name, getattr(self.record, name) + count)
        now = time.monotonic()
        self.record.train_seconds += now - self._counted_at
        self.record.clock_seconds = self.clock.elapsed
        self._counted_at = now
        return totals

    def _flush(self) -> None:
        self.buffer.flush()
        if self.group.leads:
            self.checkpoints.files.write_relations(self.engine.relations())
        self._sync()

    def _checkpoint(self) -> None:
        self._flush()
        with self.buffer.waiting():
            self.checkpoints.commit(self.record)
        self.clock.checkpoint_saved()
        # If rank 0 has stopped, the others must not begin a transfer that would never end.
        self.group.broadcast(Message())
