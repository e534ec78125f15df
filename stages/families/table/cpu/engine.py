"""Training on CPU threads. It holds the arrays, and `tasks.py` does the work."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.simd import aligned_zeros
from stages.core.runtime.threads import Team
from stages.core.scores import function
from stages.families.table.batches import Batch
from stages.families.table.cpu.contrast import Candidates, Contrast, Rows
from stages.families.table.cpu.objective import Objective, Workspace
from stages.families.table.cpu.plan import Plan, Slots
from stages.families.table.cpu.task_queue import new_counters
from stages.families.table.cpu.tasks import list_tasks, run_tasks
from stages.families.table.negatives import Source
from stages.families.table.pipeline import NodeRows
from stages.families.table.row_kernels import Table, hash_size
from stages.families.table.settings import Settings
from stages.families.table.state.shards import Learned
from stages.families.table.synthetic import synthetic_graph, synthetic_source


class CpuEngine:
    gpu_mode: str | None = None

    def __init__(
        self, settings: Settings, graph: Graph, buffer: NodeRows, relations: Learned, team: Team
    ) -> None:
        self._settings, self._team = settings, team
        self._tables = Table(buffer.vectors, buffer.state), Table(*relations)
        self._objective = _objective(settings, graph)
        self._plan = _plan(settings, graph)
        slots = max(each.rows.shape[1] for each in (self._plan.nodes, self._plan.relations))
        self._threads = [
            (
                _workspace(settings, graph),
                aligned_zeros((hash_size(slots),), np.int32),
                aligned_zeros((len(relations[0]),), np.int32),
            )
            for _ in range(min(team.size, settings.chunks))
        ]
        self._list_tasks = cache(list_tasks)
        # Compile now, so that the time does not count as training.
        self._run(synthetic_source(synthetic_graph(graph, 1), settings, 0), steps=0)

    def train(self, batches: Sequence[Batch]) -> float:
        plan, steps = self._plan, len(batches)
        plan.numbers[:steps] = [batch.step for batch in batches]
        plan.rates[:steps] = [(batch.lr, batch.n3) for batch in batches]
        self._run(batches[0].source, steps)
        return float(plan.losses[:steps].sum())

    def _run(self, source: Source, steps: int) -> None:
        threads = len(self._threads)
        tasks = self._list_tasks(steps, self._settings.chunks, threads, self._settings.staleness)
        shared = tasks, new_counters(), steps, threads, source, self._plan, self._objective
        self._team.run(lambda at: run_tasks(*shared, *self._tables, *self._threads[at]), threads)

    def relations(self) -> Learned:
        return self._tables[1]

    def set_relations(self, table: Learned) -> None:
        for own, new in zip(self._tables[1], table, strict=True):
            own[:] = new

    def close(self) -> None:
        """The engine holds only arrays, in no cycle, so there is nothing to give back."""


def _objective(settings: Settings, graph: Graph) -> Objective:
    score = settings.score
    return Objective(
        function.MAKE_QUERIES.address_of(score.operator.make_queries),
        function.ADD_GRADIENTS.address_of(score.operator.add_gradients),
        function.GATHER_OPERANDS.address_of(score.relation.gather_operands),
        function.CARRY_GRADIENTS.address_of(score.relation.carry_gradients),
        score.paired,
        np.float32(settings.relation_weight),
        # A rank's second group counts the types again.
        np.tile(settings.centres(graph), (2, 1)),
        np.zeros(settings.dim, np.float32),
    )


def _plan(settings: Settings, graph: Graph) -> Plan:
    steps, chunks, edges = settings.sync_steps(graph), settings.chunks, settings.chunk_edges
    negatives, width = sum(settings.negative_counts(graph)), settings.relation_shape(graph)[1]
    return Plan(
        Slots.new(steps, chunks * (negatives + 2 * edges), settings.staleness + 1, settings.dim),
        Slots.new(steps, chunks * settings.chunk_relations(graph), 1, width),
        graph.reverse_offset,
        all_relations=bool(settings.relation_weight),
        numbers=np.zeros(steps, np.int64),
        rates=np.zeros((steps, 2), np.float32),
        corrections=np.zeros((steps, chunks, negatives), np.float32),
        places=np.zeros((steps, chunks, 2, edges), np.int32),
        losses=np.zeros((steps, chunks)),
    )


def _workspace(settings: Settings, graph: Graph) -> Workspace:
    dim, bf16, rows = settings.dim, settings.precision == "bf16", 2 * settings.tile_edges
    relations = settings.chunk_relations(graph)
    negatives = settings.negative_counts(graph)
    counts = [*negatives, *[0] * (2 - len(negatives)), relations if settings.relation_weight else 0]
    first, second, third = (Candidates.new(count, dim, bf16) for count in counts)
    pairs = graph.signatures.pairs
    queries = rows if (pairs[:, 0] == pairs[:, 1]).any() else rows // 2
    return Workspace(
        ends=Rows.new(rows, dim),
        queries=Rows.new(rows, dim),
        weights=aligned_zeros((rows,)),
        operands=Rows.new(relations, dim),
        usage=aligned_zeros((relations,)),
        candidates=(first, second, third),
        contrast=Contrast.new(queries, max(counts), dim, settings.score.distance, bf16),
    )
