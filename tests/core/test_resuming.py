"""The rule for earlier work, on artifacts that hold only how far they have come."""

from pathlib import Path

import pytest

from stages.core.runtime.job import Job
from stages.core.storage.artifact import CHECKPOINT, MANIFEST
from stages.core.storage.fields import Identity
from stages.core.storage.resuming import Goal, not_worth_keeping
from stages.core.storage.store import open_output


def opened(seed=0, force=False):
    return open_output(Path("out"), "sample", Identity({"seed": seed}), {}, Job(force=force))


def commit(record, steps, seed=0):
    with opened(seed) as output:
        output.commit({}, {"steps": steps}, {}, record)


def resumed(target, **run):
    with opened(**run) as output:
        earlier = output.resume(Goal(target, "steps", lambda each: each.meta["steps"]))
        return earlier and earlier.meta["steps"]


@pytest.mark.parametrize(("target", "start"), [(2, None), (3, None), (4, 3), (5, 5), (9, 5)])
def test_a_run_goes_on_from_the_work_that_is_on_its_way(target, start):
    commit(MANIFEST, 3)
    commit(CHECKPOINT, 5)
    assert resumed(target) == start
    assert resumed(target, seed=1) is None and resumed(target, force=True) is None


def test_each_command_finds_its_own_checkpoint_again():
    commit(CHECKPOINT, 5)
    commit(CHECKPOINT, 2, seed=1)
    assert (resumed(9), resumed(9, seed=1)) == (5, 2)


def test_the_newest_work_stays_and_so_does_any_of_ten_minutes():
    assert not_worth_keeping([1, 599, 600, 2], float) == [599, 2]
