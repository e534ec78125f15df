"""Approximate averaging: a fixed polynomial in the topology's matrix of weights."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from stages.gossip_avg.topology import Topology

# By default a round shrinks disagreement this much for each rank, so steps grow as log(ranks).
_SHRINK_A_RANK = 16


@dataclass(frozen=True)
class Mixing:
    """Chebyshev's recurrence for eigenvalues from `low` to `high`. With both 0, plain gossip."""

    steps: int
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def plan(cls, topology: Topology, accelerate: bool, steps: int | None) -> "Mixing":
        mixing = cls(0, *topology.spectrum) if accelerate else cls(0)
        if len(topology) == 1:
            return mixing
        needed = mixing.steps_to_shrink(topology, _SHRINK_A_RANK * len(topology))
        return replace(mixing, steps=steps or needed)

    def steps_to_shrink(self, topology: Topology, factor: float) -> int:
        """The fewest steps that shrink any disagreement by `factor`."""
        if not topology.lambda2:
            return 1
        if not self._radius:
            return math.ceil(math.log(factor) / -math.log(topology.lambda2))
        return math.ceil(math.acosh(factor) / math.acosh(1 / self._radius))

    @property
    def _radius(self) -> float:
        return (self.high - self.low) / (2 - self.high - self.low)

    def _momenta(self) -> Iterator[float]:
        yield 1.0
        momentum = 2.0
        while True:
            yield (momentum := 1 / (1 - self._radius**2 * momentum / 4))

    def apply(self, values: np.ndarray, step: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`step` gives the weighted mean of a rank's values and its neighbours'."""
        centre, before = (self.low + self.high) / 2, values
        for momentum in islice(self._momenta(), self.steps):
            mixed = step(values)
            if self.low or self.high:
                mixed = (mixed - centre * values) * (momentum / (1 - centre))
                mixed += (1 - momentum) * before
            before, values = values, mixed
        return values
