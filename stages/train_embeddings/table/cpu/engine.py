"""A training step on CPU threads: each computes whole chunks, then updates the rows it owns."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.threads import Team
from stages.train_embeddings.table.batches import Batch, Chunk
from stages.train_embeddings.table.cpu.objective import Objective, Rows
from stages.train_embeddings.table.cpu.products import Products
from stages.train_embeddings.table.pipeline import Finish
from stages.train_embeddings.table.row_kernels import gather, update_rows
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.buffer import Buffer
from stages.train_embeddings.table.state.shards import Learned


class Lane:
    """The node rows of one batch in flight, and their gradients."""

    def __init__(self, settings: Settings, graph: Graph) -> None:
        width = sum(settings.negative_counts(graph)) + 2 * settings.chunk_edges
        self.ids = np.full((settings.chunks, width), -1, np.int32)
        self.vectors = np.empty((settings.chunks, width, settings.dim), np.float32)
        self.gradients = np.empty_like(self.vectors)
        self.chunks: dict[int, Chunk] = {}

    def load(self, batch: Batch, table: np.ndarray, index: int) -> None:
        chunk = self.chunks[index] = batch.chunk(index)
        self.ids[index, : len(chunk.rows)] = chunk.rows
        gather(table, chunk.rows, self.vectors[index])

    def rows(self, index: int) -> Rows:
        rows = Rows(self.vectors[index], self.gradients[index], self.ids[index])
        return rows.part(slice(len(self.chunks[index].rows)))


class CpuEngine:
    def __init__(
        self,
        settings: Settings,
        graph: Graph,
        buffer: Buffer,
        relations: Learned,
        team: Team,
        background: ThreadPoolExecutor,
    ) -> None:
        self._settings, self._buffer, self._relations = settings, buffer, relations
        self._team, self._background = team, background
        self._reverse_offset = graph.reverse_offset
        self._members = min(team.size, settings.chunks)
        products: type[Products] = Products
        if settings.precision == "bf16":
            from stages.train_embeddings.table.cpu.products_bf16 import Bf16Products

            products = Bf16Products
        self._objectives = [Objective(settings, products()) for _ in range(self._members)]
        self._lanes = cycle([Lane(settings, graph) for _ in range(settings.staleness + 1)])
        count, width = relations[0].shape
        self._all_relations = bool(settings.relation_weight) or count <= settings.chunk_edges // 8
        touched = count if self._all_relations else min(count, 2 * settings.chunk_edges)
        self._relation_ids = np.full((settings.chunks, touched), -1, np.int32)
        self._relation_gradients = np.empty((settings.chunks, touched, width), np.float32)
        self._losses = np.zeros(settings.chunks)

    def start(self, batch: Batch) -> Finish:
        arrays = next(self._lanes)
        arrays.ids.fill(-1)
        load = partial(arrays.load, batch, self._buffer.vectors)
        update_nodes = partial(self._update_nodes, arrays, batch.lr)
        update_relations = partial(self._update_relations, batch.lr)
        compute = partial(self._compute, arrays)

        def finish_at_once() -> None:
            # With no lag the phases fuse, and threads meet twice in a step, not four times.
            self._relation_ids.fill(-1)
            self._team.run(_both(load, compute), batch.chunk_count)
            self._team.run(_both(update_nodes, update_relations), self._members)

        def compute_all() -> None:
            self._relation_ids.fill(-1)
            self._team.run(compute, batch.chunk_count)
            self._team.run(update_relations, self._members)

        def finish() -> None:
            computed.result()
            self._team.run(update_nodes, self._members)

        if not self._settings.staleness:
            return finish_at_once
        self._team.run(load, batch.chunk_count)
        computed = self._background.submit(compute_all)
        return finish

    def take_loss(self) -> float:
        loss = float(self._losses.sum())
        self._losses.fill(0)
        return loss

    def relations(self) -> Learned:
        return self._relations

    def _compute(self, lane: Lane, index: int) -> None:
        chunk, vectors = lane.chunks[index], self._relations[0]
        used = np.concatenate([chunk.relations, chunk.relations + self._reverse_offset])
        ids = np.arange(len(vectors))
        if not self._all_relations:
            ids, used = np.unique(used, return_inverse=True)
            vectors = vectors.take(ids, axis=0)
        self._relation_ids[index, : len(ids)] = ids
        own = index, slice(len(ids))
        relations = Rows(vectors, self._relation_gradients[own], self._relation_ids[own])
        objective = self._objectives[index % self._members]
        # The trainer reports an overflow itself, as a run that diverged.
        with np.errstate(all="ignore"):
            self._losses[index] += objective(chunk, lane.rows(index), relations, used)

    def _update_nodes(self, lane: Lane, lr: float, owner: int) -> None:
        tables = self._buffer.vectors, self._buffer.state
        update_rows(tables, lane.ids, lane.gradients, lr, self._members, owner)

    def _update_relations(self, lr: float, owner: int) -> None:
        if self._relation_gradients.size:
            ids, gradients = self._relation_ids, self._relation_gradients
            update_rows(self._relations, ids, gradients, lr, self._members, owner)


def _both(first: Callable[[int], None], second: Callable[[int], None]) -> Callable[[int], None]:
    def task(index: int) -> None:
        first(index)
        second(index)

    return task
