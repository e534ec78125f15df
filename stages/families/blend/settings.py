"""The values that `--model blend` works with. docs/blend.md says how they were chosen."""

from dataclasses import dataclass

from stages.core.graph.graph import Graph
from stages.core.graph.recency import Recency
from stages.core.runtime.errors import InputError, UnsuitedError
from stages.families.blend.options import TIME_OFF

STORED_SETTINGS = "model dim seed taste_floats order_floats half_life"
# An item has a bias for users with a history, one that grows with the history, and the chart.
BIAS_FLOATS = 3
LEAST_DIM = 8
_MIN_DIM, _MAX_DIM, _NODES_PER_FLOAT = 32, 512, 2
# The default has more than `_NARROW_DIM` floats only while the model stays below this many.
_NARROW_DIM, _WIDE_MODEL_FLOATS = 128, 1 << 27


@dataclass(frozen=True)
class Settings:
    """`half_life` is in seconds. With None, several are weighed against each other."""

    dim: int
    seed: int
    taste_floats: int
    order_floats: int
    half_life: float | None
    model: str = "blend"


def suits(graph: Graph, dim: int | None = None) -> bool:
    return graph.relation_count == 1 and graph.signatures.is_log and (dim or LEAST_DIM) >= LEAST_DIM


def sides_of(graph: Graph) -> tuple[slice, slice]:
    """The users, which are the heads, and the items."""
    users, items = (slice(*graph.layout.type_range(each)) for each in graph.signatures.pairs[0])
    return users, items


def resolve(
    graph: Graph, dim: int | None, seed: int, half_life: float | None
) -> tuple[Settings, Recency | None]:
    """The recency is None where time plays no part."""
    if not suits(graph):
        raise UnsuitedError(
            f"--model blend and --half-life need a log of one relation from users to items, and "
            f"{graph.path} is none: drop them, or give `gemb partition` --bipartite or "
            "--event-weights"
        )
    if not suits(graph, dim):
        raise UnsuitedError(f"--model blend needs a --dim of {LEAST_DIM} or more: raise it")
    recency = None if half_life == TIME_OFF else Recency.of(graph)
    if half_life and not (recency and recency.is_shared):
        cause = "only tell each user's order" if recency else "are missing, or all the same"
        raise InputError(
            f"--half-life needs dates, and the times of {graph.path} {cause}: drop it, or give "
            "`gemb partition` --columns time=NAME"
        )
    users, items = (side.stop - side.start for side in sides_of(graph))
    dim = dim or _default_dim(users, items)
    # A basis has no more vectors than there are items. Any further floats are zeros.
    order = min(dim // 2, items) if recency else 0
    taste = min(dim - BIAS_FLOATS - order, items)
    return Settings(dim, seed, taste, order, half_life), recency


def _default_dim(users: int, items: int) -> int:
    """Floats to spare do little harm, since the fit gives their bands a low weight."""
    affordable = max(_NARROW_DIM, _WIDE_MODEL_FLOATS // (users + items))
    dim = min(min(users, items) // _NODES_PER_FLOAT, affordable, _MAX_DIM)
    return max(_MIN_DIM, dim - dim % 16)
