"""What a run takes of a GPU's memory."""

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import UnsuitedError
from stages.core.runtime.units import format_size
from stages.families.table.settings import Settings
from stages.families.table.torch.piece import DRAWN_STEPS

# The allocator's rounding, and the workspaces of cuBLAS and of sorting.
_USABLE_SHARE = 0.9
# For an edge that is shuffled, or a row that is drawn: a dozen temporaries of int64.
_DRAW_BYTES = 96


def step_bytes(settings: Settings, graph: Graph, resident: bool) -> int:
    """The relations, the batches in flight, and the temporaries of one step at their most."""
    counts, dim, chunks = settings.negative_counts(graph), settings.dim, settings.chunks
    relation_rows, width = settings.relation_shape(graph)
    queries, negatives = 2 * chunks * settings.chunk_edges, chunks * sum(counts)
    scores = queries // len(counts) * max(counts)
    candidates = chunks * max(counts)
    if settings.relation_weight:
        scores = max(scores, queries // 2 * relation_rows)
        candidates = max(candidates, chunks * relation_rows)
    # The multiples are the most that are alive at once, as a test counts them on torch's `meta`.
    vectors = 17 * queries + 2 * negatives + 4 * candidates
    lanes = 0 if resident else max(2, settings.staleness + 1) * (queries + negatives)
    relations = 8 * relation_rows * dim if width else 0
    return 8 * scores + 4 * ((vectors + lanes) * dim + relations)


def _piece_bytes(settings: Settings, graph: Graph) -> int:
    """The rows' degrees, a piece while it is shuffled, and the draws of some steps."""
    edges = min(settings.piece_edges, graph.edge_count("train"))
    steps = min(DRAWN_STEPS, -(-edges // settings.batch_size))
    return 4 * settings.plan(graph).rows + _DRAW_BYTES * (edges + steps * settings.slots(graph))


def fits_resident(settings: Settings, graph: Graph, table_bytes: int, free: int) -> bool:
    """Whether the buffer fits beside a step. Refuses a step that does not fit even without it."""
    beside = step_bytes(settings, graph, resident=True) + _piece_bytes(settings, graph)
    if table_bytes + beside <= _USABLE_SHARE * free:
        return True
    if (need := step_bytes(settings, graph, resident=False)) > _USABLE_SHARE * free:
        raise UnsuitedError(
            f"one step takes {format_size(need)} of the GPU, which has {format_size(free)} free: "
            "lower --batch-size, --negatives or --dim, or use --device cpu"
        )
    return False


def step_fits(settings: Settings, graph: Graph, free: int) -> bool:
    return step_bytes(settings, graph, resident=False) <= _USABLE_SHARE * free
