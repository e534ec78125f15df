"""The values that `--model spectral` works with. docs/spectral.md says how they were chosen."""

import math
from dataclasses import dataclass

from stages.core.graph.graph import Graph
from stages.families.spectral.sides import Sides, sides_of

STORED_SETTINGS = "model dim seed regularisation rounds diffusion_steps"

# A direction with the singular value s counts for s^2 / (s^2 + this), as in ridge regression.
RIDGE = 0.05
# A log's row is scaled by its degree to this power. At 1/2 the normalisation would be undone in
# full, and a little less favours less popular items.
POPULARITY = 0.4

_PLAIN_DIM = 128
_MAX_LOG_DIM = 512
_MIN_LOG_DIM = 16
_NODES_PER_FLOAT = 16
# A log's default has more floats than a plain graph's only while the model stays below this many.
_WIDE_MODEL_FLOATS = 1 << 27


@dataclass(frozen=True)
class Settings:
    """`rounds` has the degree of each round's polynomial, which is its count of products."""

    dim: int
    seed: int
    rounds: tuple[int, ...]
    diffusion_steps: int
    # Added to each degree. Without it, the leading vectors describe only the graph's fringes.
    regularisation: float = 10.0
    model: str = "spectral"


def resolve(graph: Graph, dim: int | None, seed: int) -> Settings:
    if sides := sides_of(graph):
        # An even degree brings a round back to the side that it began on.
        return Settings(dim or _log_dim(sides), seed, (2, 4), diffusion_steps=0)
    # The fewer neighbours a node has, the more products it takes to see as much of the graph.
    sparsity = math.sqrt(graph.layout.nodes / max(1, 2 * graph.edge_count("train")))
    rounds = min(max(round(12 * sparsity), 3), 6)
    steps = min(max(round(32 * sparsity), 6), 16)
    return Settings(dim or _PLAIN_DIM, seed, (3,) * rounds, steps)


def _log_dim(sides: Sides) -> int:
    """Too many floats for the smaller side would only give each user's own items back."""
    affordable = max(_PLAIN_DIM, _WIDE_MODEL_FLOATS // sum(sides.sizes))
    dim = min(min(sides.sizes) // _NODES_PER_FLOAT, affordable, _MAX_LOG_DIM)
    return max(_MIN_LOG_DIM, dim - dim % _MIN_LOG_DIM)
