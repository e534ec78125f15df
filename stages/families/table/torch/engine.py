"""A training step on a torch device. It is written for CUDA; its tests also run it on the CPU.

If the buffer fits the device it lives there with a piece's edges, and a step sends nothing.
Otherwise a step has Marius's five parts: gather on the host, send, compute, send back, and update.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from stages.core.graph.graph import Graph
from stages.core.runtime.threads import Team
from stages.families.table.batches import Batch
from stages.families.table.chunks import Edges, shuffled
from stages.families.table.negatives import NO_ROW, Source, draw_step
from stages.families.table.pipeline import Finish, NodeRows, run_pipeline
from stages.families.table.row_kernels import (
    Table,
    gather,
    hash_size,
    link_slots,
    update_rows,
)
from stages.families.table.settings import EPSILON, Settings
from stages.families.table.state.shards import Learned
from stages.families.table.torch.device import Device
from stages.families.table.torch.objective import Inputs, TorchObjective
from stages.families.table.torch.piece import DevicePiece


def _adagrad(
    vectors: Tensor, state: Tensor, gradients: Tensor, lr: Tensor
) -> tuple[Tensor, Tensor]:
    """The new vectors and state. A negative state marks a frozen row."""
    squares = gradients.square()
    if state.shape[1] == 1:
        squares = squares.mean(1, True)
    frozen = state < 0
    state = torch.where(frozen, state, state + squares)
    return torch.where(frozen, vectors, vectors - lr * gradients * (state + EPSILON).rsqrt()), state


def _sum_repeats(ids: Tensor, gradients: Tensor) -> Tensor:
    """Give every repeat of a row the sum of all. `unique` would make the host wait for a size."""
    ordered, _ = ids.sort()
    group = torch.searchsorted(ordered, ids)
    return torch.zeros_like(gradients).index_add_(0, group, gradients)[group]


def _without_padding(inputs: Inputs) -> Inputs:
    """Padding becomes a real row that has no weight or is hidden, so that its gradient is 0."""
    padding, negatives = inputs.ids == NO_ROW, inputs.corrections.shape[1]
    return inputs._replace(
        ids=torch.where(padding, inputs.ids[0, negatives], inputs.ids).long(),
        corrections=inputs.corrections.masked_fill(padding[:, :negatives], -torch.inf),
        relations=inputs.relations.long(),
    )


class _Lane:
    """One batch in flight: its pinned arrays on the host, and their twins on the device."""

    def __init__(
        self, settings: Settings, counts: list[int], device: Device, resident: bool
    ) -> None:
        chunks, edges, negatives = settings.chunks, settings.chunk_edges, sum(counts)
        width = negatives + 2 * edges
        self.host = Inputs(
            ids=device.pinned((chunks, width), torch.int32),
            corrections=device.pinned((chunks, negatives), torch.float32),
            relations=device.pinned((chunks, edges), torch.int32),
            weights=device.pinned((chunks, edges), torch.float32),
            predicted=device.pinned((chunks,), torch.int64),
            classes=device.pinned((chunks, 2), torch.int64),
            lr=device.pinned((1,), torch.float32),
            n3=device.pinned((1,), torch.float32),
        )
        shape = (chunks, 0 if resident else width, settings.dim)
        self.host_rows = device.pinned(shape, torch.float32)
        self.inputs = Inputs(*map(device.copy_of, self.host))
        # Holds the gathered rows on the way in, and their gradients on the way back.
        self.rows = device.copy_of(self.host_rows)
        self._following, self._firsts = np.empty((2, 0 if resident else chunks * width), np.int32)
        self._hashed = np.empty(hash_size(len(self._firsts)), np.int32)

    def fill(self, batch: Batch, table: np.ndarray, team: Team) -> None:
        ids, corrections, relations, weights, predicted, classes, lr, n3 = (
            each.numpy() for each in self.host
        )
        lr[0], n3[0], predicted[:] = (
            batch.lr,
            batch.n3,
            (batch.step + np.arange(len(predicted))) % 2,
        )
        classes[:] = batch.source.chunks[batch.step, :, 2:]
        draw_step(batch.source, batch.step, ids, corrections, relations, weights)
        rows = self.host_rows.numpy()
        team.run(lambda chunk: gather(table, ids[chunk], rows[chunk]), len(ids))

    def update(self, table: Table, team: Team) -> None:
        """Apply the gradients that have come back."""
        ids, gradients = self.host.ids.numpy().ravel(), self.host_rows.flatten(0, 1).numpy()
        chains = link_slots(ids, False, self._hashed, self._following, self._firsts)
        slots, lr = (ids, self._following, self._firsts[:chains]), self.host.lr.numpy()[0]
        team.run(partial(update_rows, table, *slots, gradients, lr, team.size), team.size)


class TorchEngine:
    def __init__(
        self,
        settings: Settings,
        graph: Graph,
        buffer: NodeRows,
        relations: Learned,
        team: Team,
        device: Device,
        resident: bool,
    ) -> None:
        self._settings, self._buffer, self._team, self._device = settings, buffer, team, device
        self.gpu_mode: str | None = "resident" if resident else "streamed"
        counts = settings.negative_counts(graph)
        # A rank's second group counts the types again.
        centres = device.copy_of(torch.from_numpy(np.tile(settings.centres(graph), (2, 1))))
        self._objective = TorchObjective(settings, counts, graph.reverse_offset, centres)
        self._relations = [device.copy_of(torch.from_numpy(each)) for each in relations]
        self._loss = device.copy_of(torch.zeros((), dtype=torch.float64))
        self._host_tables = [torch.from_numpy(each) for each in (buffer.vectors, buffer.state)]
        self._tables: list[Tensor] = []
        if resident:
            self._tables = [device.zeros_like(each) for each in self._host_tables]
        lanes = 1 if resident else max(2, settings.staleness + 1)
        self._lanes = [_Lane(settings, counts, device, resident) for _ in range(lanes)]
        # A new lane has no weights, so the trial runs of a capture change nothing.
        self._steps = [device.capture(partial(self._step, lane)) for lane in self._lanes]
        self._lane_index = 0
        self._piece: DevicePiece | None = None
        self._degrees: Tensor | None = None
        # For a streamed buffer: the latest source, and the same with its edges shuffled.
        self._on_host: tuple[Source, Source] | None = None
        if resident:
            buffer.mirror = self

    def close(self) -> None:
        """The buffer and the steps refer back to the engine, which would so keep its tables."""
        self._device.mark()()
        self._buffer.mirror = self._piece = self._degrees = None
        self._steps, self._lanes, self._tables, self._relations = [], [], [], []

    def train(self, batches: Sequence[Batch]) -> float:
        if self._tables:
            self._train_resident(batches)
        else:
            self._train_streamed(batches)
        loss = self._loss.item()
        self._loss.zero_()
        return loss

    def _train_resident(self, batches: Sequence[Batch]) -> None:
        source = batches[0].source
        if not self._piece or self._piece.source is not source:
            # The last piece makes room first.
            self._piece = None
            if self._degrees is None:
                self._degrees = self._device.copy_of(torch.from_numpy(source.degrees))
            edges = self._settings.chunk_edges
            self._piece = DevicePiece(source, self._degrees, edges, self._device)
        for inputs in self._piece.inputs(batches):
            for target, drawn in zip(self._lanes[0].inputs, inputs, strict=True):
                target.copy_(drawn)
            self._steps[0]()

    def _train_streamed(self, batches: Sequence[Batch]) -> None:
        """The host gathers the rows, so it must also shuffle and draw."""
        source = batches[0].source
        if not self._on_host or self._on_host[0] is not source:
            self._on_host = source, source._replace(**shuffled(Edges(*source[:5]))._asdict())
        ready = (batch._replace(source=self._on_host[1]) for batch in batches)
        run_pipeline(self._start, ready, self._settings.staleness)

    def _start(self, batch: Batch) -> Finish:
        index = self._lane_index = (self._lane_index + 1) % len(self._lanes)
        lane, device = self._lanes[index], self._device
        lane.fill(batch, self._buffer.vectors, self._team)
        device.send([*zip(lane.inputs, lane.host, strict=True), (lane.rows, lane.host_rows)])
        self._steps[index]()
        returned = device.fetch(lane.host_rows, lane.rows)

        def finish() -> None:
            returned()
            lane.update(Table(self._buffer.vectors, self._buffer.state), self._team)

        return finish

    def relations(self) -> Learned:
        vectors, state = (each.cpu().numpy() for each in self._relations)
        return vectors, state

    def set_relations(self, table: Learned) -> None:
        for own, new in zip(self._relations, table, strict=True):
            own.copy_(torch.from_numpy(new))

    def arrived(self, rows: slice) -> None:
        self._degrees = None
        for table, host in zip(self._tables, self._host_tables, strict=True):
            table[rows].copy_(host[rows])

    def leaving(self, rows: slice) -> None:
        for table, host in zip(self._tables, self._host_tables, strict=True):
            host[rows].copy_(table[rows])

    def _step(self, lane: _Lane) -> None:
        inputs = _without_padding(lane.inputs)
        nodes = self._tables[0][inputs.ids] if self._tables else lane.rows
        loss, d_nodes, d_relations = self._objective(inputs, nodes, self._relations[0])
        self._loss += loss
        vectors, state = self._relations
        for table, new in zip(
            self._relations, _adagrad(vectors, state, d_relations, inputs.lr), strict=True
        ):
            table.copy_(new)
        if not self._tables:
            lane.rows.copy_(d_nodes)
            return
        ids = inputs.ids.flatten()
        gradients = _sum_repeats(ids, d_nodes.flatten(0, 1))
        updated = _adagrad(nodes.flatten(0, 1), self._tables[1][ids], gradients, inputs.lr)
        # Repeats of a row write equal values, so their order does not matter.
        for table, new in zip(self._tables, updated, strict=True):
            table.index_copy_(0, ids, new)
