"""One rank's side of a round of averaging."""

import numpy as np

from stages.core.runtime.mpi.group import ProcessGroup
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.topology import Topology


class Gossip:
    """Messages to neighbours alone. `notice` rides on them, so that all learn when to report.

    It is the number of the round after which the next checkpoint falls. Rank 0 sets it `lead`
    rounds ahead, which is long enough for it to reach every rank.
    """

    def __init__(self, group: ProcessGroup, topology: Topology, mixing: Mixing, size: int) -> None:
        self._group, self._mixing = group, mixing
        self._neighbours = topology.neighbours(group.rank)
        self._weights = topology.weights[group.rank, [group.rank, *self._neighbours]]
        self._buffers = np.empty((len(self._weights), size + 1))
        self.notice = 0
        self.lead = -(-(group.size - 1) // max(1, mixing.steps))
        self.steps = mixing.steps
        self.messages_a_round = mixing.steps * len(self._neighbours)
        self.bytes_a_round = self.messages_a_round * self._buffers[0].nbytes

    def average(self, values: np.ndarray) -> np.ndarray:
        return self._mixing.apply(values, self._step) if self._neighbours else values

    def _step(self, values: np.ndarray) -> np.ndarray:
        buffers = self._buffers
        buffers[0, :-1], buffers[0, -1] = values, self.notice
        self._group.exchange(self._neighbours, buffers[0], buffers[1:])
        self.notice = int(buffers[:, -1].max())
        return self._weights @ buffers[:, :-1]


class AllReduce:
    """The exact mean, as the baseline. Its traffic is counted as one message a round."""

    lead = messages_a_round = 1
    steps = 0

    def __init__(self, group: ProcessGroup, size: int) -> None:
        self._group = group
        self._own, self._total = np.empty((2, size + 1))
        self.notice = 0
        self.bytes_a_round = self._own.nbytes

    def average(self, values: np.ndarray) -> np.ndarray:
        self._own[:-1], self._own[-1] = values, self.notice * self._group.leads
        self._group.sum(self._own, self._total)
        self.notice = int(self._total[-1])
        return self._total[:-1] / self._group.size
