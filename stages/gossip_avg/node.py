"""What every rank does: its rounds, and its reports to rank 0 for checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.gossip_avg.learner import Learner
from stages.gossip_avg.network import AllReduce, Gossip
from stages.gossip_avg.streamed_rows import StreamedRows

_TRACE_POINTS = 100
# Disagreement is measured on at most this many weights, evenly spread.
_SKETCH_WEIGHTS = 512


@dataclass
class Node:
    """A point of the trace holds a round, its time, the loss and rows up to it, and weights."""

    group: ProcessGroup
    local: StreamedRows
    learner: Learner
    network: Gossip | AllReduce
    rounds_an_epoch: int
    epochs: int
    rounds_done: int = 0
    _points: list[np.ndarray] = field(default_factory=list)
    _loss: float = 0.0
    _rows: int = 0

    def run(self, is_due: Callable[[], bool], checkpoint: Callable[[], object]) -> None:
        """Only rank 0's `is_due` counts, and all ranks `checkpoint` after the same round."""
        learner, network, per_epoch = self.learner, self.network, self.rounds_an_epoch
        stride, last = -(-per_epoch * self.epochs // _TRACE_POINTS), per_epoch * self.epochs
        for epoch in range(self.rounds_done // per_epoch, self.epochs):
            for batch in self.local.batches(epoch, range(self.rounds_done % per_epoch, per_epoch)):
                if network.notice <= self.rounds_done and is_due():
                    network.notice = self.rounds_done + max(1, network.lead)
                self._loss += learner.learn(*batch)
                self._rows += len(batch[2])
                done = self.rounds_done = self.rounds_done + 1
                learner.settle(network.average(learner.state), done)
                saves = done == network.notice and done < last
                if saves or done % stride == 0 or done % per_epoch == 0:
                    self._mark()
                if saves:
                    checkpoint()

    def report(self, with_state: bool) -> list[Message]:
        """Rank 0 gets each rank's points since the last report, and its mean or whole state."""
        arrays = {"points": np.array(self._points), "mean": self.learner.mean}
        self._points = []
        if with_state:
            arrays["state"] = self.learner.snapshot()
        traffic = [self.network.messages_a_round, self.network.bytes_a_round]
        return self.group.gather(Message({"traffic": traffic}, arrays))

    def _mark(self) -> None:
        weights = self.learner.weights
        sketch = weights[:: -(-len(weights) // _SKETCH_WEIGHTS)]
        figures = self.rounds_done, time.monotonic(), self._loss, self._rows
        self._points.append(np.concatenate([figures, sketch]))
        self._loss, self._rows = 0.0, 0
