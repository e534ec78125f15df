"""Every value that a training run depends on, with defaults from the graph's size and shape."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from stages.core.graph.budget import (
    BufferPlan,
    adagrad_width,
    default_dim,
    plan_buffer,
    working_memory,
)
from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.units import format_size
from stages.train_embeddings import hardware
from stages.train_embeddings.options import ALL_NEGATIVES, TrainOptions

Number = TypeVar("Number", int, float)
EPSILON = 1e-10
START_SCALE = 1e-3
# At the full rate, a trained model loses more in its first epochs than a short run wins back.
_WARM_RATE_SHARE = 0.25
_CHUNK_EDGES = 1000
_MIN_CHUNK_EDGES = 32
_PIECE_EDGE_BYTES = 128
_MAX_PIECE_EDGES = 1 << 22
# Scratch arrays of this size count as part of the runtime, so that a tiny budget still trains.
_RUNTIME_SCRATCH = 128 << 20


@dataclass(frozen=True)
class Settings:
    model: str
    dim: int
    epochs: int
    negatives: int
    degree_fraction: float
    batch_size: int
    lr: float
    n3: float
    relation_weight: float
    staleness: int
    device: str
    precision: str
    seed: int
    buffer: int
    per_element: bool
    chunks: int
    piece_edges: int

    @property
    def chunk_edges(self) -> int:
        return -(-self.batch_size // self.chunks)

    @property
    def accumulators(self) -> int:
        return adagrad_width(self.dim, self.per_element)

    @property
    def steps_between_drains(self) -> int:
        """A drain idles the pipeline, and on a GPU it also waits for the device."""
        return 64 * (self.staleness + 1) if self.staleness or self.device == "cuda" else 1

    def plan(self, graph: Graph) -> BufferPlan:
        return BufferPlan(graph.layout, self.dim, self.buffer, self.per_element)

    def negative_counts(self, graph: Graph) -> list[int]:
        """The most negatives that a chunk has on each side."""
        layout = graph.layout
        if self.negatives != ALL_NEGATIVES:
            return [self.negatives] * len(layout.sides)
        return [
            min(size, self.buffer * layout.shard_rows(side))
            for side, size in enumerate(layout.sides)
        ]

    def relation_shape(self, graph: Graph) -> tuple[int, int]:
        rows = graph.relation_count + graph.reverse_offset
        return rows, 0 if self.model == "dot" else self.dim

    def flops_per_edge(self, graph: Graph) -> int:
        relations = self.relation_shape(graph)[0] if self.relation_weight else 0
        return 6 * self.dim * (2 * max(self.negative_counts(graph)) + relations)

    def step_bytes(self, graph: Graph, threads: int) -> int:
        """The relations, the batches in flight, and each thread's scores and queries."""
        negatives, queries = self.negative_counts(graph), 2 * self.chunk_edges
        relation_rows, width = self.relation_shape(graph)
        touched = relation_rows if self.relation_weight else min(relation_rows, queries)
        relations = (2 * relation_rows + self.chunks * touched) * width
        batch = 2 * self.chunks * (queries + sum(negatives)) * self.dim
        columns = max(*negatives, relation_rows if self.relation_weight else 0)
        scratch = (queries * (columns + 2 * self.dim) + columns * self.dim) * 3 // 2
        return 4 * (relations + (self.staleness + 1) * batch + min(threads, self.chunks) * scratch)


def resolve(
    options: TrainOptions, graph: Graph, job: Job, buffer: int | None, inherited: dict[str, Any]
) -> Settings:
    """Fill in the defaults, and check that the run fits in memory.

    `buffer` comes from an ORDER, and `inherited` holds the dim of an `--init` and, if that is a
    MODEL, its model.
    """
    nodes, edges = graph.layout.nodes, graph.edge_count("train")
    plain = graph.relation_count == 1
    symmetric = plain and (graph.undirected or graph.layout.bipartite)
    model = options.model or inherited.get("model") or ("dot" if symmetric else "complex")
    dim = options.dim or inherited.get("dim") or default_dim(nodes)
    if model == "complex" and dim % 2:
        raise InputError(f"--dim counts floats, and ComplEx pairs them: {dim} must be even")
    if options.relation_weight and model == "dot":
        raise InputError("--relation-weight needs a model with relations: drop it, or --model dot")

    plan = plan_buffer(graph.layout, dim, job.memory, buffer)
    device = hardware.choose_device(options.device)
    negatives = _given(options.negatives, _default_negatives(max(graph.layout.sides), edges))
    usual_batch = _default_batch_size(edges, negatives or nodes, device, job.threads)
    batch_size = min(edges, options.batch_size or usual_batch)
    epochs = _given(options.epochs, min(50, max(3, round(500 / edges**0.3))))
    lr = 0.4 if plan.per_element else 0.6
    if "model" in inherited and not options.freeze:
        lr *= _WARM_RATE_SHARE
    settings = Settings(
        model=model,
        dim=dim,
        epochs=epochs,
        negatives=negatives,
        degree_fraction=_given(options.degree_fraction, 0.5),
        batch_size=batch_size,
        lr=_given(options.lr, lr),
        n3=_given(options.n3, 0.0 if model == "transe" else 0.05),
        relation_weight=0.0 if plain else options.relation_weight or 0.0,
        staleness=_given(options.staleness, 0 if device == "cpu" else 4),
        device=device,
        precision="fp32",
        seed=options.seed,
        buffer=plan.buffer,
        per_element=plan.per_element,
        chunks=_chunks(batch_size, job.threads if device == "cpu" else 1),
        piece_edges=min(
            _MAX_PIECE_EDGES, max(1 << 16, working_memory(job.memory) // _PIECE_EDGE_BYTES)
        ),
    )
    flops = settings.flops_per_edge(graph) * edges * epochs
    settings = replace(
        settings, precision=hardware.choose_precision(options.precision, device, flops)
    )
    return _fit_step(settings, graph, job, may_shrink=options.batch_size is None)


def _given(value: Number | None, default: Number) -> Number:
    return default if value is None else value


def _default_negatives(candidates: int, edges: int) -> int:
    count = 512 if edges <= 2_000_000 else 256 if edges <= 50_000_000 else 128
    return ALL_NEGATIVES if candidates <= count else count


def _default_batch_size(edges: int, negatives: int, device: str, threads: int) -> int:
    """Small batches learn more in an epoch, but too small a one wastes its negatives' updates."""
    most = 20_000 if device == "cuda" else _CHUNK_EDGES * max(2, threads)
    wanted = max(edges // 500, min(2 * negatives, edges // 64))
    return min(most, max(2 * _MIN_CHUNK_EDGES, wanted))


def _chunks(batch_size: int, threads: int) -> int:
    """The same count for each thread, unless that makes the products too small to be quick."""
    each = math.ceil(batch_size / (threads * _CHUNK_EDGES))
    return max(1, min(each * threads, batch_size // _MIN_CHUNK_EDGES))


def _fit_step(settings: Settings, graph: Graph, job: Job, may_shrink: bool) -> Settings:
    """Take fewer chunks, and then a smaller batch, if a step's arrays would break the budget."""
    free = job.memory - settings.plan(graph).memory - working_memory(job.memory)
    fewest = _chunks(settings.batch_size, 1)
    for chunks in range(settings.chunks, min(fewest, settings.chunks) - 1, -1):
        fitted = replace(settings, chunks=chunks)
        if (need := fitted.step_bytes(graph, job.threads)) <= free + _RUNTIME_SCRATCH:
            return fitted
    if may_shrink and (half := settings.batch_size // 2) >= _MIN_CHUNK_EDGES:
        chunks = _chunks(half, job.threads if settings.device == "cpu" else 1)
        return _fit_step(replace(settings, batch_size=half, chunks=chunks), graph, job, may_shrink)
    raise InputError(
        f"one step takes {format_size(need)}, more than the buffer leaves of --memory "
        f"{format_size(job.memory)}: lower --negatives, --batch-size or --dim, or raise --memory"
    )
