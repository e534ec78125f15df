"""One chunk of a step: gather its negatives, then take its edges a tile at a time."""

import numpy as np

from stages.core.runtime.jit import inner
from stages.core.runtime.matrices.lookahead import Lookahead, ask_for, clear
from stages.core.runtime.simd import lane_sum, splat
from stages.core.scores.function import CARRY_GRADIENTS, GATHER_OPERANDS
from stages.families.table.cpu.contrast import (
    Candidates,
    close_candidates,
    first_of,
    open_candidates,
)
from stages.families.table.cpu.losses import start_with_n3
from stages.families.table.cpu.objective import Objective, Workspace, tile_loss
from stages.families.table.cpu.plan import Plan
from stages.families.table.negatives import NO_ROW, Source, set_size
from stages.families.table.row_kernels import (
    AHEAD,
    ALONE,
    Table,
    adagrad,
    add_row,
    copy_row,
    gather,
    prefetch_row,
)

_gather_operands, _carry_gradients = GATHER_OPERANDS.call, CARRY_GRADIENTS.call


@inner
def _hand_in(nodes: Table, plan: Plan, step: int, first_slot: int, gradients: np.ndarray) -> None:
    """Update the rows that no other slot reads, and keep the others' gradients for their sum."""
    rows, following = plan.nodes.rows[step], plan.nodes.following[step]
    kept = plan.nodes.gradients[step % len(plan.nodes.gradients)]
    for i in range(len(gradients)):
        slot, ahead = first_slot + i, first_slot + min(i + AHEAD, len(gradients) - 1)
        if following[ahead] == ALONE:
            prefetch_row(nodes.state, np.int64(rows[ahead]))
            prefetch_row(nodes.vectors, np.int64(rows[ahead]))
        if following[slot] == ALONE:
            adagrad(nodes, np.int64(rows[slot]), gradients[i], plan.rates[step, 0])
        else:
            copy_row(gradients[i], kept[slot])


@inner
def _look_ahead(
    lookahead: Lookahead, nodes: Table, plan: Plan, chunk: int, low: int, count: int, writing: bool
) -> None:
    """Ask for what `count` slots of a chunk will read, or write. Chunks count on across steps."""
    step, chunks = chunk // plan.losses.shape[1], plan.losses.shape[1]
    if step >= len(plan.losses):
        return
    rows, following = plan.nodes.rows[step], plan.nodes.following[step]
    first_slot = chunk % chunks * (len(rows) // chunks) + low
    for slot in range(first_slot, min(first_slot + count, len(rows))):
        if rows[slot] == NO_ROW:
            continue
        if not writing:
            ask_for(lookahead, nodes.vectors, np.int64(rows[slot]))
        elif following[slot] == ALONE:
            ask_for(lookahead, nodes.state, np.int64(rows[slot]))
        else:
            ask_for(lookahead, plan.nodes.gradients[step % len(plan.nodes.gradients)], slot)


@inner
def _open_negatives(
    source: Source, plan: Plan, nodes: Table, work: Workspace, step: int, chunk: int, end: int
) -> Candidates:
    count = set_size(source, source.chunks[plan.numbers[step], chunk], end)
    negatives, low = (
        first_of(work.candidates[end], count, work.contrast.bf16),
        source.set_starts[end],
    )
    first_slot = chunk * (plan.nodes.rows.shape[1] // plan.losses.shape[1]) + low
    for j in range(len(negatives.offsets)):
        negatives.rows.ids[j] = plan.nodes.rows[step, first_slot + j] if j < count else NO_ROW
    for j in range(count):
        negatives.offsets[j] = plan.corrections[step, chunk, low + j]
    gather(nodes.vectors, negatives.rows.ids, negatives.rows.vectors)
    open_candidates(work.contrast, negatives)
    return negatives


@inner
def train_chunk(
    source: Source,
    plan: Plan,
    objective: Objective,
    nodes: Table,
    relations: Table,
    work: Workspace,
    step: int,
    chunk: int,
    threads: int,
) -> float:
    """Return the loss. Each gradient is left in the plan, or applied if its row is ALONE."""
    chunks, n3 = plan.losses.shape[1], plan.rates[step, 1]
    span = source.chunks[plan.numbers[step], chunk]
    start, stop = span[0], span[1]
    rows, places, room = plan.nodes.rows[step], plan.places[step, chunk], plan.places.shape[3]
    first_slot = chunk * (len(rows) // chunks)
    ends, operands = work.ends, work.operands

    touched = plan.relations.rows.shape[1] // chunks
    listed = plan.relations.rows[step][chunk * touched : (chunk + 1) * touched]
    while len(listed) and listed[-1] == NO_ROW:
        listed = listed[:-1]
    _gather_operands(objective.gather_operands, (relations.vectors, listed, operands.vectors))
    penalty = splat(0)
    if touched:
        for j in range(len(listed)):
            work.usage[j] = 0
        for i in range(start, stop):
            work.usage[places[0, i - start]] += source.weights[i]
            work.usage[places[1, i - start]] += source.weights[i]
        for j in range(len(listed)):
            operand, weight = operands.vectors[j], n3 * work.usage[j]
            penalty += start_with_n3(
                operand, objective.origin, weight, objective.paired, operands.gradients[j]
            )
    loss = np.float64(lane_sum(penalty))

    # Typed as int64, so that the two calls share their compiled code.
    sets = (
        _open_negatives(source, plan, nodes, work, step, chunk, np.int64(0)),
        _open_negatives(source, plan, nodes, work, step, chunk, np.int64(1)),
    )
    if objective.relation_weight:
        operand_candidates = work.candidates[2]
        for j in range(touched):
            operand_candidates.rows.ids[j], operands.ids[j], operand_candidates.offsets[j] = j, j, 0
            copy_row(operands.vectors[j], operand_candidates.rows.vectors[j])
        open_candidates(work.contrast, operand_candidates)

    tile_edges, predicted = len(work.weights) // 2, (plan.numbers[step] + chunk) % 2
    for low in range(0, stop - start, tile_edges):
        edges = min(tile_edges, stop - start - low)
        head_slot = first_slot + source.set_starts[-1] + low
        for direction in range(2):
            for i in range(edges):
                ends.ids[direction * edges + i] = rows[head_slot + direction * room + i]
                work.queries.ids[direction * edges + i] = places[direction, low + i]
                work.weights[direction * edges + i] = source.weights[start + low + i]
        gather(nodes.vectors, ends.ids[: 2 * edges], ends.vectors)
        lookahead, this, heads = (
            work.contrast.lookahead,
            step * chunks + chunk,
            source.set_starts[-1],
        )
        clear(lookahead)
        is_last = low + edges == stop - start
        coming, coming_low = (this + threads, 0) if is_last else (this, low + edges)
        for first in (heads, heads + room):
            _look_ahead(lookahead, nodes, plan, this, first + low, edges, True)
        if is_last:
            _look_ahead(lookahead, nodes, plan, this, 0, heads, True)
            _look_ahead(lookahead, nodes, plan, coming, 0, heads, False)
        for first in (heads, heads + room):
            _look_ahead(lookahead, nodes, plan, coming, first + coming_low, tile_edges, False)
        loss += tile_loss(objective, work, sets, edges, predicted, n3, span[2:])
        _hand_in(nodes, plan, step, head_slot, ends.gradients[:edges])
        _hand_in(nodes, plan, step, head_slot + room, ends.gradients[edges : 2 * edges])

    for end in range(2):
        close_candidates(work.contrast, sets[end])
        gradients = sets[end].rows.gradients[: set_size(source, span, end)]
        _hand_in(nodes, plan, step, first_slot + source.set_starts[end], gradients)
    if objective.relation_weight:
        close_candidates(work.contrast, work.candidates[2])
        for j in range(touched):
            add_row(work.candidates[2].rows.gradients[j], np.float32(1), operands.gradients[j])
    kept = plan.relations.gradients[0][chunk * touched :]
    _carry_gradients(
        objective.carry_gradients, (operands.vectors[: len(listed)], operands.gradients, kept)
    )
    return loss
