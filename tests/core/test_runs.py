"""The external sort against a sort in memory, and what it costs."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from stages.core.storage import runs as sorting
from stages.core.storage.runs import Runs
from stages.core.storage.spill import Scratch

ROWS, BUDGET = 500, 64_000


def named_runs(count):
    runs, rng = Runs(Scratch(Path("scratch"))), np.random.default_rng(0)
    blocks = np.sort(rng.integers(2**64, size=(count, ROWS), dtype=np.uint64))
    for keys in blocks:
        runs.add(runs.write(keys, [keys], pa.array(keys % 1000).cast(pa.string()), answered=True))
    return runs, blocks


def sort_and_count_reads(count, monkeypatch):
    runs, blocks = named_runs(count)
    calls, read, ordered = [], os.preadv, []
    with monkeypatch.context() as patch:
        patch.setattr(os, "preadv", lambda *words: calls.append(1) or read(*words))
        for group in runs.groups(BUDGET):
            keys = group.column(0)
            assert group.names().to_pylist() == list(map(str, keys % 1000))
            group.answer((keys % 999).astype(np.int32))
            ordered.append(np.sort(keys))
    assert np.array_equal(np.concatenate(ordered), np.sort(blocks.ravel()))
    assert np.array_equal([runs.scratch.get(run.answers) for run in runs.runs], blocks % 999)
    return len(calls)


def test_ten_times_the_rows_take_ten_times_the_reads(monkeypatch):
    small, large = (sort_and_count_reads(count, monkeypatch) for count in (20, 200))
    assert large <= 12 * small
    # Without the second level, five times the rows already take over twenty times the reads.
    monkeypatch.setattr(sorting, "SMALL_SLICE_BYTES", 0)
    assert sort_and_count_reads(100, monkeypatch) > 20 * small


def test_short_reads_and_writes_are_finished(monkeypatch):
    for name in ("preadv", "pwritev"):
        whole = getattr(os, name)
        monkeypatch.setattr(
            os, name, lambda file, views, at, call=whole: min(call(file, views, at), 1000)
        )
    sort_and_count_reads(40, monkeypatch)


@pytest.mark.parametrize("spread", [1, 3, 2**20, 2**64])
@pytest.mark.parametrize("distinct_weights", [1, 2, 10**6])
def test_crowded_keys_come_in_order_and_within_the_budget(spread, distinct_weights):
    rng, runs = np.random.default_rng(0), Runs(Scratch(Path("scratch")))
    keys = rng.integers(spread, size=(40, ROWS), dtype=np.uint64)
    keys[:, : ROWS // 2] = spread // 2
    keys.sort()
    weights = rng.integers(distinct_weights, size=keys.shape).astype(np.float32)
    for columns in zip(keys, weights, strict=True):
        runs.add(runs.write(columns[0], columns))
    found = []
    for group in runs.bounded_groups(BUDGET, (0, 1)):
        assert 0 < group.rows * 100 <= BUDGET
        found += sorted(zip(*(column.tolist() for column in group.columns()), strict=True))
    assert found == sorted(zip(keys.ravel().tolist(), weights.ravel().tolist(), strict=True))
