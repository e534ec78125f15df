"""The scorers that need no model, which `evaluate` sets beside one on a question of one relation.

Each module of this folder is a baseline, and its name is its key in the result's `baselines`. Its
`BASELINE` is a subclass of `Baseline`.
"""

import pkgutil
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import ClassVar

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.recency import Recency
from stages.core.runtime.job import Job
from stages.core.scores.held_out import Protocol
from stages.core.scores.scorer import Scorer

# What the latest event counts for. Sums of whole numbers do not depend on the order of the edges.
FULL_WEIGHT = 2.0**30


@dataclass
class Baseline(Scorer):
    """A baseline may learn from the graph's training edges alone."""

    # What a warning calls it, such as "offering everyone the newest nodes".
    description: ClassVar[str]

    graph: Graph
    protocol: Protocol
    job: Job

    @property
    def applies(self) -> bool:
        """Whether the baseline makes sense for this graph and protocol."""
        return True

    @cached_property
    def recency(self) -> Recency | None:
        return Recency.of(self.graph)

    def weights(self, times: np.ndarray, half_life: float) -> np.ndarray:
        """Whole numbers from 1 to `FULL_WEIGHT`, so an old event is still more than none."""
        assert self.recency
        return np.ceil(FULL_WEIGHT * self.recency.weights(times, half_life))


def baselines(graph: Graph, protocol: Protocol, job: Job) -> dict[str, Baseline]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    made = {
        name: import_module(f"{__name__}.{name}").BASELINE(graph, protocol, job) for name in names
    }
    return {name: baseline for name, baseline in made.items() if baseline.applies}
