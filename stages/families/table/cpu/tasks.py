"""The steps of a sync interval as tasks, which every thread works through in one compiled call.

All steps are planned first. Then each computes its chunks, and sums and applies their gradients.
No task's arithmetic depends on which thread runs it, or on how many there are.
"""

import numpy as np

from stages.core.runtime.jit import lean_kernel
from stages.families.table.cpu.chunk import train_chunk
from stages.families.table.cpu.objective import Objective, Workspace
from stages.families.table.cpu.plan import Plan, plan_step
from stages.families.table.cpu.task_queue import finish_task, take_task
from stages.families.table.negatives import Source
from stages.families.table.row_kernels import Table, update_rows

_PLAN, _COMPUTE, _UPDATE = range(3)


def list_tasks(steps: int, chunks: int, shares: int, staleness: int) -> np.ndarray:
    """Rows of: how many tasks must be done before each; its kind; its step; its part; its parts."""
    tasks = [(0, _PLAN, step, 0, 1) for step in range(steps)]
    for step in range(steps + staleness):
        for kind, parts in ((_COMPUTE, chunks if step < steps else 0), (_UPDATE, shares)):
            tasks += [(len(tasks), kind, step, part, parts) for part in range(parts)]
    return np.array(tasks, np.int64).reshape(-1, 5).T.copy()


@lean_kernel
def run_tasks(
    tasks: np.ndarray,
    counters: np.ndarray,
    steps: int,
    threads: int,
    source: Source,
    plan: Plan,
    objective: Objective,
    nodes: Table,
    relations: Table,
    work: Workspace,
    hashed: np.ndarray,
    seen: np.ndarray,
) -> None:
    while True:
        task = take_task(counters, tasks[0])
        if task < 0:
            return
        kind, step, part, parts = tasks[1, task], tasks[2, task], tasks[3, task], tasks[4, task]
        if kind == _PLAN:
            plan_step(source, plan, step, hashed, seen)
        elif kind == _COMPUTE:
            loss = train_chunk(source, plan, objective, nodes, relations, work, step, part, threads)
            plan.losses[step, part] = loss
        else:
            for table, slots in ((nodes, plan.nodes), (relations, plan.relations)):
                # With a lag, the gradients that are due are those of an earlier step.
                in_flight = len(slots.gradients)
                due = step + 1 - in_flight
                if 0 <= due < steps:
                    update_rows(
                        table,
                        slots.rows[due],
                        slots.following[due],
                        slots.firsts[due][: slots.chains[due]],
                        slots.gradients[due % in_flight],
                        plan.rates[due, 0],
                        parts,
                        part,
                    )
        finish_task(counters)
