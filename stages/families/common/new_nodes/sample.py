"""A few nodes of a type, which stand for all of them."""

from typing import NamedTuple

import numpy as np

from stages.core.graph.model import Model

# So many nodes are drawn uniformly, and as many by degree.
_DRAWS = 8192
# Nodes lie in random order, so the first of a type are a fair share of it.
_POOL = 1 << 20


class Sample(NamedTuple):
    """`nodes` are sorted, and each stands for as many of its type as its weight says."""

    nodes: np.ndarray
    weights: np.ndarray


def draw_sample(model: Model, node_type: int) -> Sample:
    """The sample is the same on every call. A small type is its own sample."""
    start, stop = model.layout.type_range(node_type)
    pool = min(stop - start, _POOL)
    drawn, probabilities = np.arange(pool), np.ones(pool)
    if pool > 2 * _DRAWS:
        degrees = model.degrees(start, start + pool).astype(np.float64)
        by_degree = np.minimum(1, degrees * (_DRAWS / max(1, degrees.sum())))
        # A node is drawn wherever the running sum passes a whole number.
        is_drawn = np.diff(np.floor(by_degree.cumsum() + 0.5), prepend=0) > 0
        is_drawn[:_DRAWS] = True
        drawn = np.flatnonzero(is_drawn)
        probabilities = 1 - (1 - _DRAWS / pool) * (1 - by_degree[drawn])
    weights = (stop - start) / pool / probabilities
    return Sample(start + drawn, weights.astype(np.float32))


def degrees_of(model: Model, nodes: np.ndarray) -> np.ndarray:
    """The degrees as a column. A node that `--init` carried over with no edge counts as 1."""
    is_weighted = "weighted-degrees" in model.artifact.files
    path = model.checked("weighted-degrees" if is_weighted else "degrees")
    degrees = np.load(path, mmap_mode="r")[nodes].astype(np.float32)
    return np.where(degrees > 0, degrees, 1)[:, None]
