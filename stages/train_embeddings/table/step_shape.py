"""How many edges a step takes, and in how many chunks."""

import math
from dataclasses import replace

from stages.core.graph.budget import (
    working_memory,
)
from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.units import format_size
from stages.train_embeddings.table.settings import Settings

_CHUNK_EDGES = 1000
_MIN_CHUNK_EDGES = 32
# Scratch arrays of this size count as part of the runtime, so that a tiny budget still trains.
_RUNTIME_SCRATCH = 128 << 20


def default_batch_size(edges: int, negatives: int, device: str, threads: int) -> int:
    """Small batches learn more in an epoch, but too small a one wastes its negatives' updates."""
    most = 20_000 if device == "cuda" else _CHUNK_EDGES * max(2, threads)
    wanted = max(edges // 500, min(2 * negatives, edges // 64))
    return min(most, max(2 * _MIN_CHUNK_EDGES, wanted))


def chunk_count(batch_size: int, threads: int) -> int:
    """The same count for each thread, unless that makes the products too small to be quick."""
    each = math.ceil(batch_size / (threads * _CHUNK_EDGES))
    return max(1, min(each * threads, batch_size // _MIN_CHUNK_EDGES))


def fit_step(settings: Settings, graph: Graph, job: Job, may_shrink: bool) -> Settings:
    """Take fewer chunks, and then a smaller batch, if a step's arrays would break the budget."""
    free = job.memory - settings.plan(graph).memory - working_memory(job.memory)
    fewest = chunk_count(settings.batch_size, 1)
    for chunks in range(settings.chunks, min(fewest, settings.chunks) - 1, -1):
        fitted = replace(settings, chunks=chunks)
        if (need := fitted.step_bytes(graph, job.threads)) <= free + _RUNTIME_SCRATCH:
            return fitted
    if may_shrink and (half := settings.batch_size // 2) >= _MIN_CHUNK_EDGES:
        chunks = chunk_count(half, job.threads if settings.device == "cpu" else 1)
        return fit_step(replace(settings, batch_size=half, chunks=chunks), graph, job, may_shrink)
    raise InputError(
        f"one step takes {format_size(need)}, more than the buffer leaves of --memory "
        f"{format_size(job.memory)}: lower --negatives, --batch-size or --dim, or raise --memory"
    )
