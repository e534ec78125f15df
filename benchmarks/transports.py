"""The parts of `make bench-sampling` that train over each transport."""

import json
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import Bench, Figures, gemb, gemb_command, mpiexec, pick, wait_for_file
from benchmarks.hosts import HERE, Host, mpiexec_across, two_hosts
from benchmarks.reddit_like import reddit_like
from stages.core.sampling.options import DTYPES

FORMS = {
    "whole fp32": {"fanout": "all,all", "dtype": "fp32"},
    **{f"sampled {dtype}": {"fanout": "25,10", "dtype": dtype} for dtype in DTYPES},
}
LINK_RATE = "2gbit"
_ADDRESS_FILE = "address"


def _trainer(bench: Bench, source: object, epochs: int = 1) -> list[str]:
    flags = {"model": "sage", "dim": 256, "epochs": epochs, "force": True, "quiet": True}
    return gemb_command("train-embeddings", batches=source, out=bench.work / "model", **flags)


def _train(line: list[str]) -> Figures:
    """The trainer's result, which is the last line of all that ran."""
    lines = subprocess.check_output(line, text=True, env=_with_token()).splitlines()
    result = next(each for each in map(json.loads, lines) if "train_seconds" in each)
    return pick(result, "training_bytes", "train_seconds", "io_wait_seconds")


def _with_token() -> dict[str, str]:
    return {**os.environ, "GEMB_TOKEN": "benchmark"}


def _peak_own_mib(pid: int) -> float:
    """Until the process ends, and less the pages of its mapped files."""
    peak, status = 0, Path(f"/proc/{pid}/status")
    with suppress(OSError):
        while own := re.search(r"RssAnon:\s+(\d+)", status.read_text()):
            peak = max(peak, int(own[1]))
            time.sleep(0.02)
    return peak / 1024


def _serve(bench: Bench, host: Host, flags: Figures) -> subprocess.Popen[bytes]:
    """Leaving its `with` closes the server's standard input, which stops it."""
    (ready := bench.work / _ADDRESS_FILE).unlink(missing_ok=True)
    flags = {**flags, "address_file": ready, "insecure": True, "watch_stdin": True, "quiet": True}
    words = gemb_command(
        "sample-quantize", reddit_like(bench), serve=f"grpc://{host.address}:0", **flags
    )
    return subprocess.Popen(
        [*host.prefix, *words], env=_with_token(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )


def _address(bench: Bench, server: subprocess.Popen[bytes]) -> str:
    wait_for_file(ready := bench.work / _ADDRESS_FILE, server)
    return ready.read_text().strip()


def _over_links(bench: Bench, hosts: list[Host], flags: Figures) -> Figures:
    with _serve(bench, hosts[1], flags) as server:
        figures = {"sockets": _train([*hosts[0].prefix, *_trainer(bench, _address(bench, server))])}
    launcher = mpiexec() if hosts[0] == HERE else [*hosts[0].prefix, *mpiexec_across(hosts)]
    sampler = gemb_command(
        "sample-quantize", reddit_like(bench), serve="mpi://", quiet=True, **flags
    )
    here, there = (["--host", host.address, "-n", "1"] for host in hosts)
    line = [*launcher, *here, *_trainer(bench, "mpi://"), ":", *there, *sampler]
    return {**figures, "memory": _train(line)}


def loopback(bench: Bench) -> Figures:
    figures, stored = {}, bench.work / "batches"
    for name, flags in FORMS.items():
        gemb("sample-quantize", reddit_like(bench), epochs=1, out=stored, quiet=True, **flags)
        figures[name] = {"files": _train(_trainer(bench, stored))}
        shutil.rmtree(stored)
        figures[name] |= _over_links(bench, [HERE, HERE], flags)
    return figures


def throttled(bench: Bench) -> Figures:
    with two_hosts(LINK_RATE) as hosts:
        return {name: _over_links(bench, hosts, flags) for name, flags in FORMS.items()}


def steady(bench: Bench) -> Figures:
    """100 batches in int8 over sockets: the trainer's wait, and the server's own memory."""
    with ThreadPoolExecutor(1) as pool, _serve(bench, HERE, FORMS["sampled int8"]) as server:
        peak = pool.submit(_peak_own_mib, server.pid)
        result = _train(_trainer(bench, _address(bench, server), 20))
    return {
        "seconds_a_batch": result["train_seconds"] / 100,
        "wait_share": result["io_wait_seconds"] / result["train_seconds"],
        "server_mib": peak.result(),
        "accuracy": gemb("evaluate", bench.work / "model", quiet=True)["accuracy"],
    }
