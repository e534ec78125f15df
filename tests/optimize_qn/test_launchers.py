"""What launchers and clusters really do. Slurm is only its environment here."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fitting import (
    MPIEXEC,
    classification,
    ending,
    rank_processes,
    wait_until,
    write_libsvm,
)
from tests.support import command, gemb, refusal

ALLOCATION = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOBID": "7",
    "SLURM_NODELIST": "localhost",
    "SLURM_TASKS_PER_NODE": "4",
    "SLURM_NTASKS": "4",
    "SLURM_PROCID": "0",
}
BROKEN_LINK = """
from gemb_cli.main import main
from stages.core.runtime.mpi.wire import Wire

name, calls = "start_{call}", []
working = getattr(Wire, name)

def lossy(wire, *arguments):
    calls.append(name)
    if wire.rank == 2 and len(calls) > 3:
        return [wire.world.Irecv(bytearray(8), 1, 99)] * 4
    return working(wire, *arguments)

setattr(Wire, name, lossy)
main()
"""
ONE_THREAD = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
from gemb_cli.main import main

start = MPI.Init_thread
MPI.Init_thread = lambda _: start(MPI.THREAD_SINGLE)
main()
"""
STOPPED_IN_START = """
import os, signal
from gemb_cli.main import main
from stages.core.runtime.mpi.wire import Wire

count = Wire._count_neighbours

def stopped(wire):
    os.kill(os.getpid(), signal.SIGTERM)
    return count(wire)

Wire._count_neighbours = stopped
main()
"""


@pytest.fixture
def data():
    return write_libsvm("a.svm", *classification())


def run(*words):
    return subprocess.run([*MPIEXEC, *words], capture_output=True, text=True, timeout=120)


def the_one_error(done):
    assert "Traceback" not in done.stderr and done.stderr.count("gemb: error") == 1, done.stderr
    return next(line for line in done.stderr.splitlines() if "gemb: error" in line)


@pytest.mark.slow
def test_a_stale_copy_on_one_rank_stops_the_fit_and_a_true_one_does_not(data):
    fit = command("optimize-qn", data, json=True, quiet=True, out="fit")
    ranks = ["-n", "1", *fit, ":", "-n", "1", "-wdir", str(Path("host").resolve()), *fit]
    Path("host").mkdir()
    Path("host/a.svm").write_text(Path(data).read_text().replace("1", "2", 1))
    shutil.copystat(data, "host/a.svm")
    assert "a.svm on rank(s) 1 differs" in the_one_error(run(*ranks))
    shutil.copyfile(data, "host/a.svm")
    assert json.loads(run(*ranks).stdout)["converged"]


@pytest.mark.parametrize(
    "step", [{"SLURM_STEP_NUM_TASKS": "4"}, {"SLURM_STEP_ID": "0"}, {"SLURM_PROCID": "3"}]
)
def test_lone_processes_of_srun_are_refused(data, monkeypatch, step):
    for name, value in (ALLOCATION | step).items():
        monkeypatch.setenv(name, value)
    assert "started 4 processes" in refusal("optimize-qn", data, out="fit")
    assert gemb("optimize-qn", data, workers=1, out="fit")["converged"]


def test_a_launcher_that_mpi_does_not_understand_is_refused(data):
    environment = os.environ | {"PMI_RANK": "0", "PMI_SIZE": "2", "OMPI_MCA_pml": "ob1"}
    line = command("gossip-avg", data, out="fit")
    done = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "MPI joins 1" in the_one_error(done)


def test_a_batch_script_fits_alone_or_on_its_own_host(data, monkeypatch):
    for name, value in ALLOCATION.items():
        monkeypatch.setenv(name, value)
    assert gemb("optimize-qn", data, out="fit")["workers"] == 1
    # This mpiexec only reports how it was called.
    Path("mpiexec").write_text(
        '#!/bin/sh\necho "(Open MPI)"; echo "$@" > call; env | grep ^SLURM >> call\n'
    )
    Path("mpiexec").chmod(0o755)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4096")
    monkeypatch.setattr(sys, "executable", str(Path("python").resolve()))
    refusal("optimize-qn", data, workers=3, out="fit", code=1)
    words, *environment = Path("call").read_text().splitlines()
    assert "--host localhost:3" in words
    assert environment == ["SLURM_MEM_PER_NODE=4096"]


def test_a_script_under_a_launcher_fits_again_and_again(data, monkeypatch):
    fits = [command("optimize-qn", data, workers=count, json=True, out="fit") for count in (1, 2)]
    done = run("-n", "1", "sh", "-c", " && ".join(map(shlex.join, fits)))
    assert [json.loads(line)["workers"] for line in done.stdout.splitlines()] == [1, 2]
    # As MPICH leaves them, once a first command has closed the connection.
    for name, value in {"PMI_RANK": "0", "PMI_SIZE": "1", "PMI_FD": "99"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert gemb("gossip-avg", data, out="other")["workers"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("call", "rounds"), [("exchange", 1), ("sum", "exact")])
def test_a_broken_link_between_two_other_ranks_ends_the_job(data, call, rounds):
    words = command("gossip-avg", data, rounds=rounds, timeout="2s", quiet=True, out="fit")[3:]
    done = run("-n", "3", sys.executable, "-c", BROKEN_LINK.format(call=call), *words)
    assert done.returncode == 1 and "a link between two is broken" in the_one_error(done)
    wait_until(lambda: not rank_processes(), 10)


def test_an_mpi_without_threads_is_refused(data):
    done = run("-n", "2", sys.executable, "-c", ONE_THREAD, "optimize-qn", data, "--out=fit")
    assert done.returncode == 2 and "MPI_THREAD_SERIALIZED" in done.stderr
    assert "Traceback" not in done.stderr


def test_sigterm_while_mpi_starts(data):
    done = run("-n", "2", sys.executable, "-c", STOPPED_IN_START, "optimize-qn", data, "--out=fit")
    assert done.returncode == 143 and "stopped by SIGTERM" in the_one_error(done)


@pytest.mark.slow
def test_sigterm_to_every_rank_makes_a_checkpoint(data):
    fit = command("gossip-avg", data, epochs=10**6, checkpoint_every="0.1s", quiet=True, out="fit")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen([*MPIEXEC, "-n", "2", *fit], **pipes)
    wait_until(Path("fit/checkpoint.json").exists)
    for rank in rank_processes().values():
        os.kill(rank, signal.SIGTERM)
    code, _, err = ending(process)
    assert code == 143 and "Traceback" not in err and err.count("stopped after a checkpoint") == 1
