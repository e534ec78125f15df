"""How many edges a step takes, and in how many chunks. The count of threads has no say in it."""

from dataclasses import replace

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import UnsuitedError
from stages.core.runtime.job import Job
from stages.core.runtime.memory import working_memory
from stages.core.runtime.units import format_size
from stages.families.table.settings import Settings

_MIN_CHUNK_EDGES, _MAX_CHUNK_EDGES = 32, 1000
# A chunk of fewer edges spends too much of its time on its negatives' rows.
_QUICK_CHUNK_EDGES = 240
_CORES = 32
_SMALL_BATCH, _CPU_BATCH, _GPU_BATCH = 2000, 512 * _CORES, 20_000
# Scratch arrays of this size count as part of the runtime, so that a tiny budget still trains.
_RUNTIME_SCRATCH = 128 << 20


def default_batch_size(edges: int, negatives: int, device: str) -> int:
    """Small batches learn more in an epoch, but too small a one wastes its negatives' updates.

    On a CPU, a batch grows past the small size only where an epoch still has 2,000 steps.
    """
    most = _GPU_BATCH if device == "cuda" else min(_CPU_BATCH, max(_SMALL_BATCH, edges // 2000))
    wanted = max(edges // 500, min(2 * negatives, edges // 64))
    return min(most, max(2 * _MIN_CHUNK_EDGES, wanted))


def chunk_count(batch_size: int, negatives: int, device: str) -> int:
    """On a CPU a chunk is one thread's task, and a power of two suits the most counts of cores."""
    if device == "cuda":
        return -(-batch_size // _MAX_CHUNK_EDGES)
    chunks = 1 if batch_size < 2 * _MIN_CHUNK_EDGES else 2
    quick = max(_QUICK_CHUNK_EDGES, negatives // 2)
    while batch_size > chunks * _MAX_CHUNK_EDGES or (
        chunks < _CORES and batch_size >= 2 * chunks * quick
    ):
        chunks *= 2
    return chunks


def fit_step(
    settings: Settings, graph: Graph, job: Job, may_shrink: bool, local_ranks: int = 1
) -> Settings:
    """Take fewer chunks, and then a smaller batch, if a step's arrays would break the budget."""
    free = job.memory - settings.plan(graph).memory - working_memory(job.memory)
    fitted = settings
    while (need := fitted.step_bytes(graph)) > free + _RUNTIME_SCRATCH and fitted.chunks > 1:
        fitted = replace(fitted, chunks=fitted.chunks // 2)
    half = settings.batch_size // 2
    may_shrink = may_shrink and half >= _MIN_CHUNK_EDGES
    # A step that stays too large for the GPU is refused by its engine, as it is on a resume.
    if need <= free + _RUNTIME_SCRATCH and (
        not may_shrink or _fits_device(fitted, graph, local_ranks)
    ):
        return fitted
    if may_shrink:
        chunks = chunk_count(half, max(settings.negative_counts(graph)), settings.device)
        return fit_step(
            replace(settings, batch_size=half, chunks=chunks), graph, job, may_shrink, local_ranks
        )
    raise UnsuitedError(
        f"one step takes {format_size(need)}, more than the buffer leaves of --memory "
        f"{format_size(job.memory)}: lower --negatives, --batch-size or --dim, or raise --memory"
    )


def _fits_device(settings: Settings, graph: Graph, local_ranks: int) -> bool:
    if settings.device == "cpu":
        return True
    from stages.families.table.torch import device, memory

    # The other ranks have not taken their GPUs yet, so they are reckoned to take them in turn.
    gpu = device.CudaDevice()
    return memory.step_fits(settings, graph, gpu.free_memory() // -(-local_ranks // gpu.count()))
