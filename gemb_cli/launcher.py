"""`--workers N`: run this same command again under mpiexec, and relay what rank 0 reports.

The result comes as a line of JSON, since mpiexec's exit code says little once a rank has died.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from gemb_cli.signals import on_stop_signals
from stages.core.runtime.errors import GembError, InputError, StoppedError, with_exit_code
from stages.core.runtime.job import Progress, Summary
from stages.core.runtime.mpi.launchers import local_environment
from stages.core.runtime.mpi.wire import NO_MPI
from stages.core.storage.disk import temporary_folder

RELAYED = "GEMB_RELAYED"
_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 3


def relay(kind: str, *values: Any) -> None:
    print(json.dumps({RELAYED: [kind, *values]}), flush=True)


class RelayedProgress(Progress):
    _sent_at = 0.0

    def show_warning(self, message: str) -> None:
        relay("warn", message)

    def note(self, message: str) -> None:
        relay("note", message)

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        if time.monotonic() - self._sent_at > 0.1:
            self._sent_at = time.monotonic()
            relay("advance", task, done, total, unit)


def _mpiexec(folder: str, workers: int) -> list[str]:
    """The one beside Python comes first, since mpi4py prefers that one's library."""
    beside = str(Path(sys.executable).parent)
    program = shutil.which("mpiexec", path=beside) or shutil.which("mpiexec")
    if not program:
        raise InputError(NO_MPI)
    version = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    if "(Open MPI)" not in version.stdout and "OpenRTE" not in version.stdout:
        return [program]
    words = [program, "--oversubscribe", "--bind-to", "none", "--allow-run-as-root"]
    words += ["--host", f"localhost:{workers}"]
    if "OpenRTE" in version.stdout:
        return words
    # Shared memory alone, so that no rank listens on the network; and not in a tiny /dev/shm.
    local = {"pml": "ob1", "btl": "self,sm", "btl_sm_backing_directory": folder}
    words += [word for name, value in local.items() for word in ("--mca", name, value)]
    return [*words, "--with-ft", "ulfm"]


def launch(workers: int, progress: Progress) -> Summary:
    prctl = ctypes.CDLL(None).prctl
    with (
        temporary_folder() as folder,
        tempfile.TemporaryFile("w+", errors="replace") as noise,
    ):
        ranks = ["-n", str(workers), sys.executable, "-P", "-m", "gemb_cli", *sys.argv[1:]]
        with subprocess.Popen(
            [*_mpiexec(folder, workers), *ranks],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=noise,
            text=True,
            errors="replace",
            env={**local_environment(), RELAYED: "1", "TMPDIR": folder},
            # Ctrl-C must reach rank 0 alone, for a checkpoint; and no rank may outlive us.
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        ) as process:
            try:
                assert process.stdout
                return _listen(process.stdout, noise, progress)
            finally:
                _wind_up(process)


def _listen(lines: IO[str], noise: IO[str], progress: Progress) -> Summary:
    leader: list[int] = []

    def forward(number: int) -> None:
        if not leader:
            raise StoppedError(number)
        with suppress(ProcessLookupError):
            os.kill(leader[0], number)

    with on_stop_signals(forward):
        for line in lines:
            if not line.startswith(f'{{"{RELAYED}"'):
                continue
            kind, *values = json.loads(line)[RELAYED]
            if kind == "result":
                return values[0]
            if kind == "failure":
                raise with_exit_code(*values)
            if kind == "leader":
                leader += values
            else:
                getattr(progress, kind)(*values)
    noise.seek(0)
    said = " ".join(line.strip() for line in noise if line.strip("-\n "))
    raise GembError(
        "the ranks ended with no result: run the same command again to go on"
        + (f" (mpiexec: {said[-300:]})" if said else "")
    )


def _wind_up(process: subprocess.Popen[str]) -> None:
    for end in (process.terminate, process.kill):
        try:
            process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            end()
