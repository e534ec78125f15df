"""Real MPI ranks that are slow, stopped or killed."""

import fcntl
import json
import os
import signal
import time
from pathlib import Path

import pytest

from tests.fitting import (
    classification,
    ending,
    optimum,
    rank_processes,
    signal_rank,
    trace_of,
    under_mpiexec,
    wait_until,
    write_libsvm,
    write_parquet,
)
from tests.support import call, gemb, refusal, start

# A checkpoint at every iteration makes a small fit slow enough to interrupt.
SLOWLY = {"workers": 3, "checkpoint_every": "0.0001s", "out": "fit"}


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    x, y = classification(rows=9000, width=20, classes=12, unscaled=True)
    path = write_parquet(tmp_path_factory.mktemp("hard") / "a.parquet", x, y)
    return path, pytest.approx(optimum(x, y), rel=1e-8)


def test_mpiexec_works_as_well_and_prints_once():
    x, y = classification()
    done = under_mpiexec(2, "optimize-qn", write_libsvm("a", x, y), json=True, quiet=True, out="f")
    result = json.loads(done.stdout)
    assert (done.returncode, done.stderr, result["workers"]) == (0, "", 2)
    assert result["objective"] == pytest.approx(optimum(x, y), rel=1e-8)
    assert gemb("optimize-qn", "a", workers=2, out="f")["reused"]


def test_an_error_on_one_rank_ends_all_with_one_message():
    Path("a.svm").write_text("1 1:1\n0 2:1\n" * 50 + "1 2:nan\n")
    assert "a.svm, line 101: " in refusal("optimize-qn", "a.svm", workers=2, out="fit")
    done = under_mpiexec(2, "optimize-qn", "a.svm", out="fit")
    assert done.returncode == 2 and done.stderr.count("gemb: error: a.svm, line 101") == 1
    assert "Traceback" not in done.stderr and not rank_processes()


@pytest.mark.slow
def test_more_workers_than_rows():
    Path("a.svm").write_text("1 1:1\n0 2:1\n")
    assert "3 workers for the 2 rows" in refusal("optimize-qn", "a.svm", workers=3, out="fit")


@pytest.mark.parametrize(
    ("method", "number"),
    [pytest.param("lbfgs", signal.SIGSTOP, marks=pytest.mark.slow), ("dave", signal.SIGKILL)],
)
def test_a_fit_outlives_a_rank_and_the_same_command_finishes_it(hard, method, number):
    flags = {"method": method, "timeout": "2s", **SLOWLY}
    process = start("optimize-qn", hard[0], json=True, **flags)
    signal_rank("fit", 1, number)
    code, result, err = ending(process)
    assert (code, result["converged"], result["lost_shards"]) == (1, False, [1])
    assert "lacks 3000 rows" in err and result["objective"] != hard[1]
    result = gemb("optimize-qn", hard[0], **{**flags, "checkpoint_every": "1m"})
    assert result["converged"] and result["objective"] == hard[1]


@pytest.mark.slow
def test_a_slow_rank_is_left_behind_and_then_waited_for(hard):
    process = start("optimize-qn", hard[0], json=True, deadline="0.3s", **SLOWLY)
    signal_rank("fit", 2, signal.SIGSTOP)
    ranks = rank_processes()

    def cpu_seconds():
        fields = Path(f"/proc/{ranks[1]}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def rests():
        before = cpu_seconds()
        time.sleep(1)
        return cpu_seconds() - before < 0.1

    # The others run out of work, and then must not spin.
    wait_until(rests, 25)
    os.kill(ranks[2], signal.SIGCONT)
    code, result, _ = ending(process)
    assert (code, result["converged"], result["objective"]) == (0, True, hard[1])
    assert result["late_answers"] > 0 and trace_of("fit")["responders"].min() < 3


@pytest.mark.parametrize(
    "victim", ["rank 0", pytest.param("launcher", marks=pytest.mark.slow), "SIGTERM"]
)
def test_a_job_that_ends_resumes_from_its_checkpoint(hard, victim):
    process = start("optimize-qn", hard[0], quiet=True, **{**SLOWLY, "workers": 2})
    if victim == "rank 0":
        signal_rank("fit", 0, signal.SIGKILL)
    else:
        wait_until(Path("fit/checkpoint.json").exists)
        process.send_signal(signal.SIGKILL if victim == "launcher" else signal.SIGTERM)
    code, _, err = ending(process)
    assert (code, err.count("\n")) == {"rank 0": (1, 1), "launcher": (-9, 0)}.get(victim, (143, 1))
    # A dying rank leaves the list of processes a moment before it lets go of its lock.
    with Path("fit/.gemb-lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    code, out, err = call("optimize-qn", hard[0], json=True, out="fit")
    assert "going on from" in err and json.loads(out)["objective"] == hard[1]
