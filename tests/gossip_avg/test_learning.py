import json
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.fitting import (
    classification,
    ending,
    forget_rows,
    logistic_objective,
    optimum,
    signal_rank,
    trace_of,
    weights_of,
    write_libsvm,
    write_parquet,
)
from tests.support import call, gemb, start


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("shape", [{"unscaled": True}, {"density": 0.1, "width": 50}])
def test_one_pass_over_a_sorted_file_comes_near_the_optimum(classes, shape):
    x, y = classification(rows=20_000, classes=classes, **shape)
    data = write_libsvm("a.svm", x, y) if "density" in shape else write_parquet("a.pq", x, y)
    once, best = gemb("gossip-avg", data, out="fit"), optimum(x, y)
    assert once["objective"] == pytest.approx(logistic_objective(x, y, *weights_of("fit")))
    assert best < once["objective"] < 1.01 * best and once["online_loss"] < 1.15 * best
    assert gemb("gossip-avg", data, epochs=5, out="fit")["objective"] < once["objective"]
    assert trace_of("fit")["rows"].iloc[-1] == 100_000


def test_a_row_is_scored_before_it_is_learned_from():
    """Each row has a feature of its own, so learning first would lower its loss."""
    labels = np.arange(400) % 2
    data = write_libsvm("a.svm", np.eye(400), labels)
    result = gemb("gossip-avg", data, no_intercept=True, epochs=3, l2=1e-6, out="fit")
    assert result["online_loss"] == pytest.approx(np.log(2)) and result["objective"] < 0.5


@pytest.mark.parametrize("hidden", [0, 16])
def test_regression_needs_no_tuning_either(hidden):
    x = np.random.default_rng(0).normal(size=(20_000, 3))
    y = 3e5 + 1e4 * (x[:, 0] * x[:, 1] if hidden else x[:, 0] - x[:, 1])
    data = write_parquet("a.pq", x * [1, 1e4, 1e-2] + 500, y)
    gemb("gossip-avg", data, loss="squared", hidden=hidden, epochs=1 + hidden // 4, out="fit")
    forget_rows("fit")
    assert gemb("evaluate", "fit", data=data)["r2"] > (0.9 if hidden else 0.999)


@pytest.mark.slow
def test_the_complete_graph_is_exact_averaging_and_a_ring_is_close():
    """Shards hold one class each, and differ in length, since some rows are short."""
    x, y = classification(rows=6000, unscaled=True)
    x[:1500, 4:] = 0
    flags = {"workers": 4, "epochs": 2, "batch_size": 120}
    exact = gemb("gossip-avg", write_libsvm("a.svm", x, y), rounds="exact", out="exact", **flags)
    gemb("gossip-avg", "a.svm", topology="complete", out="complete", **flags)
    np.testing.assert_allclose(weights_of("complete")[0], weights_of("exact")[0], rtol=1e-7)
    ring = gemb("gossip-avg", "a.svm", topology="Ring", out="ring", **flags)
    assert ring["lambda2"] == pytest.approx(1 / 3) and 0 < ring["disagreement"] < 0.05
    assert ring["online_loss"] == pytest.approx(exact["online_loss"], rel=0.02)
    assert ring["objective"] < 1.01 * optimum(x, y)
    last = trace_of("ring").iloc[-1]
    assert last["rows"] == 12_000 and last["messages"] == ring["batches"] * ring["rounds"] * 8


def test_memory_does_not_grow_with_the_rows():
    peaks = []
    for rows in (1000, 200_000, 800_000):
        data = write_parquet("a.pq", *classification(rows=rows, width=16))
        tracemalloc.start()
        gemb("gossip-avg", data, out="fit")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.slow
def test_a_lost_rank_ends_the_job_and_a_rerun_gives_the_unbroken_fit():
    data = write_parquet("a.pq", *classification(rows=3000))
    flags = {"workers": 3, "topology": "ring", "epochs": 30, "batch_size": 300, "timeout": "2s"}
    for number in (signal.SIGKILL, signal.SIGSTOP):
        Path("fit/checkpoint.json").unlink(missing_ok=True)
        process = start(
            "gossip-avg", data, checkpoint_every="0.001s", quiet=True, out="fit", **flags
        )
        signal_rank("fit", 2, number)
        code, _, err = ending(process)
        assert (code, err.count("\n")) == (1, 1) and "rank 2 " in err
    code, out, err = call("gossip-avg", data, json=True, out="fit", **flags)
    whole = gemb("gossip-avg", data, out="whole", **flags)
    assert "going on from" in err
    assert json.loads(out)["online_loss"] == pytest.approx(whole["online_loss"], rel=1e-12)
    assert np.array_equal(weights_of("fit")[0], weights_of("whole")[0])
