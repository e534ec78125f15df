from pathlib import Path

import numpy as np
import pytest

from stages.core.graph.layout import Layout
from stages.core.planning.budget import BufferPlan, plan_buffer, plan_partitions
from stages.core.planning.schedule import beta_swaps, lower_bound, make_schedule
from stages.order.options import STRATEGIES
from tests.support import gemb, refusal

SIZES = [(p, c) for p in (2, 3, 5, 8, 13, 16) for c in (2, 3, 4, 7) if c <= p] + [(256, 50)]


@pytest.mark.parametrize(("partitions", "buffer"), SIZES)
def test_schedules_swap_one_partition_and_bring_all_pairs_together(partitions, buffer):
    swaps = {}
    for strategy in STRATEGIES:
        states = make_schedule(strategy, partitions, buffer)
        swaps[strategy] = len(states) - 1
        assert ((states[1:] != states[:-1]).sum(axis=1) == 1).all()
        assert (np.diff(np.sort(states), axis=1) > 0).all()
        met = np.zeros((partitions, partitions), bool)
        for state in states:
            met[np.ix_(state, state)] = True
        assert met.all()
    assert lower_bound(partitions, buffer) <= swaps["best"] <= swaps["beta"]
    assert swaps["beta"] == beta_swaps(partitions, buffer)
    assert swaps["best"] < swaps["hilbert"] or buffer == partitions


def test_known_counts():
    assert [beta_swaps(4, 2), lower_bound(4, 2), len(make_schedule("hilbert", 4, 2)) - 1] == [
        5,
        5,
        9,
    ]
    assert [beta_swaps(8, 4), len(make_schedule("best", 8, 4)) - 1] == [9, 8]


def test_the_plan_for_8_gigabytes_in_2():
    memory, sides = 2 << 30, (20_000_000,)
    plan = plan_buffer(Layout(sides, plan_partitions(sides, 100, memory)), 100, memory)
    assert plan.memory < memory and not plan.per_element
    assert 0.2 < plan.hubs / plan.rows < 0.35
    moved = plan.bytes_moved(beta_swaps(plan.layout.partitions, plan.buffer))
    small = next(
        each
        for each in (
            BufferPlan(Layout(sides, p), 100, 4, False, 1, plan.hubs) for p in range(5, 257)
        )
        if each.fits(memory)
    )
    assert moved <= 0.7 * small.bytes_moved(beta_swaps(small.layout.partitions, 4))
    assert plan_partitions((10_000,), 100, memory) == 1


def test_the_command(shared):
    flags = {"buffer": 3, "dim": 16, "strategy": "beta", "out": "order"}
    summary = gemb("order", shared / "graph6", plot="plan.png", **flags)
    assert [summary[key] for key in ("partitions", "buffer", "swaps", "lower_bound")] == [
        6,
        3,
        7,
        6,
    ]
    assert summary["bytes_per_epoch"] == 7 * 2 * 200 * (16 + 16) * 4 // 6
    assert Path("plan.png").read_bytes().startswith(b"\x89PNG")
    assert gemb("order", shared / "graph6", out="order")["swaps"] == 0
    assert gemb("order", shared / "graph6", memory="128K", out="order")["buffer"] == 3
    assert "--buffer 2" in refusal("order", shared / "graph6", buffer=1, out="order")
    assert "--memory" in refusal("order", shared / "graph1", memory="16K", out="order")


def test_options_are_checked_and_an_idle_seed_is_named(shared):
    assert "--buffer is 0" in refusal("order", shared / "graph6", buffer=0, out="order")
    (warning,) = gemb("order", shared / "graph6", strategy="row", seed=1, out="order")["warnings"]
    assert warning == "--seed has no effect with a --strategy other than best"
    assert gemb("order", shared / "graph6", seed=1, out="order")["warnings"] == []
