"""Where a run stands. It is stored with each checkpoint and with the finished model."""

from dataclasses import dataclass, field
from typing import Any

from stages.core.runtime.errors import GembError
from stages.core.runtime.job import Summary
from stages.core.storage.fields import spell_out

_STORED = """epoch piece step edges_done decay_start clock_seconds train_seconds io_wait_seconds
    bytes_moved epoch_loss epoch_edges history best_epoch best_mrr init n3 n3_moves probe_edges
    bytes_sent network_wait_seconds idle_seconds"""


@dataclass
class Record:
    # The next step to take.
    epoch: int = 0
    piece: int = 0
    step: int = 0
    edges_done: int = 0
    # The learning rate falls from here. A later run with more epochs begins a new fall.
    decay_start: int = 0
    # The time that `--max-time` has used, over all the processes of this run.
    clock_seconds: float = 0.0
    train_seconds: float = 0.0
    io_wait_seconds: float = 0.0
    bytes_moved: int = 0
    epoch_loss: float = 0.0
    epoch_edges: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int | None = None
    # The best value of `--metric`, whichever metric that is.
    best_mrr: float | None = None
    init: dict[str, int] | None = None
    # Under `--n3 auto`: the weight so far, how often it has moved, and the edges still held back.
    n3: float | None = None
    n3_moves: int = 0
    probe_edges: int = 0
    # On ranks: what all have sent, and the mean rank's waits for partitions and for other ranks.
    bytes_sent: int = 0
    network_wait_seconds: float = 0.0
    idle_seconds: float = 0.0

    def stored(self) -> dict[str, Any]:
        return spell_out(self, _STORED)

    def close_epoch(self) -> dict[str, Any]:
        self.epoch, self.piece, self.step = self.epoch + 1, 0, 0
        entry = {"epoch": self.epoch, "loss": self.loss, "train_seconds": self.train_seconds}
        self.history.append(entry)
        self.epoch_loss, self.epoch_edges = 0.0, 0
        return entry

    def restart_epoch(self) -> None:
        """What was learned stays, and the epoch's edges all come again."""
        self.edges_done -= self.epoch_edges
        self.decay_start = min(self.decay_start, self.edges_done)
        self.piece = self.step = self.epoch_edges = 0
        self.epoch_loss = 0.0

    @property
    def loss(self) -> float | None:
        """The latest epoch's mean for a query, penalties included. An edge asks two."""
        if self.epoch_edges:
            return self.epoch_loss / (2 * self.epoch_edges)
        return self.history[-1]["loss"] if self.history else None

    def rate_share(self, edges_done: int, all_edges: int, time_used: float) -> float:
        """The learning rate's share falls linearly to 0, by the last epoch or by `--max-time`."""
        used = (edges_done - self.decay_start) / (all_edges - self.decay_start)
        return max(0.0, 1 - max(used, time_used))

    def summary(self, ended_by: str) -> Summary:
        return {
            "epochs": self.epoch,
            "ended_by": ended_by,
            "loss": self.loss,
            "train_seconds": self.train_seconds,
            "edges_per_second": self.edges_done / self.train_seconds,
            "io_wait_seconds": self.io_wait_seconds,
        }


class DivergedError(GembError):
    """The settings are at fault, so the same run would fail again."""


def diverged(symptom: str, lr: float) -> GembError:
    return DivergedError(
        f"training diverged: {symptom}: lower --lr (now {lr:g}), or look for extreme values in "
        "the data"
    )
