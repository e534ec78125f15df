"""The rows that the steps of a sync interval touch. They depend on no vector, so come first."""

from typing import NamedTuple

import numpy as np

from stages.core.runtime.jit import inner
from stages.families.table.negatives import NO_ROW, Source, draw_rows
from stages.families.table.row_kernels import link_slots


class Slots(NamedTuple):
    """For each step, the rows of all its chunks, and their chains as `link_slots` makes them."""

    rows: np.ndarray
    following: np.ndarray
    firsts: np.ndarray
    chains: np.ndarray
    # For each step in flight, and each slot.
    gradients: np.ndarray

    @classmethod
    def new(cls, steps: int, slots: int, in_flight: int, width: int) -> "Slots":
        rows, following, firsts = np.zeros((3, steps, slots), np.int32)
        gradients = np.empty((in_flight, slots, width), np.float32)
        return cls(rows, following, firsts, np.zeros(steps, np.int64), gradients)


class Plan(NamedTuple):
    """Arrays have a first axis of steps, and the last three a second one of chunks."""

    nodes: Slots
    relations: Slots
    reverse_offset: int
    # Each chunk lists all relations, and not only those of its edges.
    all_relations: bool
    # A step's number in its piece.
    numbers: np.ndarray
    # A step's learning rate and its N3 weight.
    rates: np.ndarray
    corrections: np.ndarray
    # For each direction and each edge, its relation's place in the chunk's list.
    places: np.ndarray
    losses: np.ndarray


@inner
def _list_relations(
    plan: Plan, relations: np.ndarray, seen: np.ndarray, rows: np.ndarray, places: np.ndarray
) -> None:
    """`seen` has a place for every relation, and need not be clean: what it says is checked."""
    count = len(rows) if plan.all_relations else 0
    for j in range(len(rows)):
        rows[j] = j if plan.all_relations else NO_ROW
        seen[j] = j
    for direction in range(2):
        for i in range(len(relations)):
            row = relations[i] + direction * plan.reverse_offset
            if not (0 <= seen[row] < count and rows[seen[row]] == row):
                rows[count], seen[row] = row, count
                count += 1
            places[direction, i] = seen[row]


@inner
def plan_step(source: Source, plan: Plan, step: int, hashed: np.ndarray, seen: np.ndarray) -> None:
    """`hashed` is scratch for `link_slots`, and `seen` for the relations."""
    nodes, relations, chunks = plan.nodes, plan.relations, plan.losses.shape[1]
    width, touched = nodes.rows.shape[1] // chunks, relations.rows.shape[1] // chunks
    for chunk in range(chunks):
        span = source.chunks[plan.numbers[step], chunk]
        rows = nodes.rows[step][chunk * width : (chunk + 1) * width]
        draw_rows(source, span, rows, plan.corrections[step, chunk])
        if touched:
            rows = relations.rows[step][chunk * touched : (chunk + 1) * touched]
            _list_relations(
                plan, source.relations[span[0] : span[1]], seen, rows, plan.places[step, chunk]
            )
    # With no lag, a node row that one slot reads is updated at once, while it is in cache.
    at_once = len(nodes.gradients) == 1
    for slots, skip_alone in ((nodes, at_once), (relations, False)):
        if slots.rows.shape[1]:
            slots.chains[step] = link_slots(
                slots.rows[step], skip_alone, hashed, slots.following[step], slots.firsts[step]
            )
