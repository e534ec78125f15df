"""What a loaded model keeps in memory from one call to the next."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.scores.scorer import ModelVectors
from stages.families.common.new_nodes.embedder import Embedder
from stages.predict.catalogue import Catalogue

Part = TypeVar("Part")


@dataclass(frozen=True)
class OpenModel(Model):
    """A model that is asked many small questions."""

    def take(self, nodes: np.ndarray, content: str = "vectors") -> np.ndarray:
        if len(nodes) == 1:
            return self.read(node := int(nodes[0]), node + 1, content)
        return super().take(nodes, content)

    def trained(self, nodes: np.ndarray) -> np.ndarray:
        return self._trained[nodes]

    @cached_property
    def _trained(self) -> np.ndarray:
        return super().trained(np.arange(self.layout.nodes))


class Held:
    """A model, its own `graph`, and the parts that calls have read. Threads may share it."""

    def __init__(self, model: Model, graph: Graph | None = None) -> None:
        self.model, self.graph, self.embedder = model, graph, Embedder(model)
        self._parts: dict[Hashable, Any] = {}
        self._bytes, self._reading = 0, threading.Lock()

    def part(self, key: Hashable, size: int, memory: int, read: Callable[[], Part]) -> Part | None:
        """Read a part once. None if the parts would then take more than half of `memory`."""
        if key not in self._parts:
            with self._reading:
                if key not in self._parts and self._bytes + size <= memory // 2:
                    self._parts[key] = read()
                    self._bytes += size
        return self._parts.get(key)

    def left_of(self, memory: int) -> int:
        """What a call may take of its budget, beside the parts."""
        return max(memory - self._bytes, memory // 2)

    def catalogue(self, scorer: ModelVectors, span: range, memory: int) -> Catalogue | None:
        size = Catalogue.size_of(scorer, span)
        return self.part((scorer.metric, span), size, memory, lambda: Catalogue.read(scorer, span))
