"""A queue of numbered tasks, which threads take from inside a kernel.

A task waits for earlier tasks, and never for a thread, and a thread that waits holds no task. So
one that has lost its core delays the others only by the task that it had begun.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from stages.core.runtime.jit import inner
from stages.core.runtime.simd import aligned_zeros, emit_call

# The counts of tasks taken and of tasks done, each on a cache line of its own.
_TAKEN, _DONE = 0, 16
# A waiting thread offers its core to others this often, about a millisecond, and then it naps.
_YIELDS, _NAP_MICROSECONDS = 2000, 50


def new_counters() -> np.ndarray:
    return aligned_zeros((2 * _DONE,), np.int64)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, [values[1]])


@intrinsic
def _read(_typing: Any, counters: Any, _index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, values), "acquire", 8)

    return types.int64(counters, types.int64), build


@intrinsic
def _increment(_typing: Any, counters: Any, _index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.atomic_rmw("add", address, values[1].type(1), "acq_rel")

    return types.void(counters, types.int64), build


@intrinsic
def _increment_from(_typing: Any, counters: Any, _index: Any, _expected: Any) -> Any:
    """Whether the counter held `expected`, and so was incremented."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, old = _address(context, builder, signature, values), values[2]
        result = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "acq_rel", "acquire")
        return builder.extract_value(result, 1)

    return types.boolean(counters, types.int64, types.int64), build


@intrinsic
def _wait(_typing: Any, _sleep: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        integer = ir.IntType(32)
        with builder.if_else(values[0]) as (sleeping, yielding):
            with sleeping:
                emit_call(builder, "usleep", integer, integer(_NAP_MICROSECONDS))
            with yielding:
                emit_call(builder, "sched_yield", integer)

    return types.void(types.boolean), build


@inner
def take_task(counters: np.ndarray, prerequisites: np.ndarray) -> int:
    """The next task, once the first `prerequisites[task]` are done, or -1 if none is left."""
    waits = 0
    while True:
        task = _read(counters, _TAKEN)
        if task == len(prerequisites):
            return -1
        if _read(counters, _DONE) >= prerequisites[task]:
            if _increment_from(counters, _TAKEN, task):
                return task
        else:
            waits += 1
            _wait(waits > _YIELDS)


@inner
def finish_task(counters: np.ndarray) -> None:
    _increment(counters, _DONE)
