"""One rank's side of a round of averaging."""

import numpy as np

from stages.core.runtime.mpi.group import Ranks
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.topology import Topology


class Gossip:
    """Messages to neighbours alone. `notice` rides on them, so that all learn when to meet.

    It is the number of the round after which the next checkpoint falls. Rank 0 sets it `lead`
    rounds ahead, which is long enough for it to reach every rank.
    """

    def __init__(self, ranks: Ranks, topology: Topology, mixing: Mixing, size: int) -> None:
        self._ranks, self._mixing = ranks, mixing
        self._neighbours = topology.neighbours(ranks.rank)
        self._weights = topology.weights[ranks.rank, [ranks.rank, *self._neighbours]]
        self._letters = np.empty((len(self._weights), size + 1))
        self.notice = 0
        self.lead = -(-(ranks.size - 1) // max(1, mixing.steps))
        self.messages_a_round = mixing.steps * len(self._neighbours)

    @property
    def bytes_a_round(self) -> int:
        return self.messages_a_round * self._letters[0].nbytes

    def average(self, values: np.ndarray) -> np.ndarray:
        return self._mixing.apply(values, self._step) if self._neighbours else values

    def _step(self, values: np.ndarray) -> np.ndarray:
        letters = self._letters
        letters[0, :-1], letters[0, -1] = values, self.notice
        self._ranks.exchange(self._neighbours, letters[0], letters[1:])
        self.notice = int(letters[:, -1].max())
        return self._weights @ letters[:, :-1]


class AllReduce:
    """The exact mean, as the baseline. Its traffic is counted as one message a round."""

    lead = messages_a_round = 1

    def __init__(self, ranks: Ranks, size: int) -> None:
        self._ranks = ranks
        self._own, self._total = np.empty((2, size + 1))
        self.notice = 0
        self.bytes_a_round = self._own.nbytes

    def average(self, values: np.ndarray) -> np.ndarray:
        self._own[:-1], self._own[-1] = values, self.notice * self._ranks.leads
        self._ranks.sum(self._own, self._total)
        self.notice = int(self._total[-1])
        return self._total[:-1] / self._ranks.size
