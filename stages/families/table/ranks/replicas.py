"""Rows that all ranks train at once, each on a copy: the relations, resident types and hubs."""

from collections.abc import Sequence

import numpy as np

from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.runtime.share import Share
from stages.families.table.batches import Batch
from stages.families.table.pipeline import Engine
from stages.families.table.ranks.buffer import RankBuffer
from stages.families.table.settings import EPSILON
from stages.families.table.state.shards import Learned


class ReplicatedEngine:
    """An engine whose copies agree after each sync interval. All ranks call `train` together."""

    def __init__(self, engine: Engine, buffer: RankBuffer, group: ProcessGroup) -> None:
        self._engine, self._buffer, self._group = engine, buffer, group
        self.gpu_mode = engine.gpu_mode

    def train(self, batches: Sequence[Batch]) -> float:
        """A rank may have no batch."""
        own_parts = (self._part(table, self._group.rank) for table in self._tables())
        before = [(vectors.copy(), state.copy()) for vectors, state in own_parts]
        loss = self._engine.train(batches) if batches else 0.0
        tables = self._tables()
        with self._buffer.waiting("idle_seconds"):
            for table, agreed in zip(tables, before, strict=True):
                if table[0].size:
                    self._combine(table, agreed)
        self._engine.set_relations(tables[0])
        self._buffer.residents_changed()
        return loss

    def relations(self) -> Learned:
        return self._engine.relations()

    def set_relations(self, table: Learned) -> None:
        self._engine.set_relations(table)

    def close(self) -> None:
        self._engine.close()

    def _tables(self) -> list[Learned]:
        return [self._engine.relations(), self._buffer.residents()]

    def _part(self, table: Learned, rank: int) -> Learned:
        rows = slice(*Share(rank, self._group.size).span(len(table[0])))
        return table[0][rows], table[1][rows]

    def _combine(self, table: Learned, before: Learned) -> None:
        """Combine the copies in place. Each rank does one part, which bounds its traffic."""
        group = self._group
        own = self._part(table, group.rank)
        others = [(peer, each) for peer in group.others for each in self._part(table, peer)]
        vectors, states = (np.repeat(each[None], group.size, axis=0) for each in own)
        copies = [(peer, each[peer]) for peer in group.others for each in (vectors, states)]
        group.transfer(others, copies)
        own[0][:], own[1][:] = combined(before, vectors, states)
        results = [(peer, each) for peer in group.others for each in own]
        group.transfer(results, others)
        self._buffer.counts["bytes_sent"] += sum(each.nbytes for _, each in others + results)


def combined(before: Learned, vectors: np.ndarray, states: np.ndarray) -> Learned:
    """The Adagrad step of one batch that has all ranks' gradients. For one step it is exact.

    That squares the sum of the gradients. The sum of their squares would be up to R times less
    where the ranks agree, and the row would overshoot.
    """
    # Each copy's gradient times the rate. A frozen row's sums are negative.
    pulls = np.sqrt(np.abs(states) + EPSILON) * (vectors - before[0])
    pull = pulls.sum(axis=0)
    joint, apart = np.square(pull), np.square(pulls).sum(axis=0)
    if states.shape[-1] == 1:
        joint, apart = (each.sum(axis=1, keepdims=True) for each in (joint, apart))
    agreement = np.divide(joint, apart, out=np.ones_like(joint), where=apart > 0)
    total = before[1] + agreement * (states - before[1]).sum(axis=0)
    return before[0] + pull / np.sqrt(np.abs(total) + EPSILON), total
