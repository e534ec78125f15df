"""`make bench-system`: the recipes as a whole: their time, two hosts, a wheel, and warm starts."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from benchmarks.checking import checking
from benchmarks.harness import Bench, Figures, gemb, main, pick
from benchmarks.hosts import mpiexec_across, two_hosts

SAMPLE = Path("sample_data").resolve()
VARIABLES = {
    "EDGES": SAMPLE / "edges.tsv",
    "FEATURES": SAMPLE / "features.parquet",
    "LABELS": SAMPLE / "labels.tsv",
    "DIM": 16,
    "FIT_FLAGS": "--l2 0.001",
}
# As the nightly recipe has it.
WARM_EPOCHS = 3


def _seconds(line: list[object], cwd: Path | None = None, **variables: object) -> float:
    started, words = time.perf_counter(), [f"{name}={value}" for name, value in variables.items()]
    subprocess.run([*map(str, line), *words], check=True, cwd=cwd, stdin=subprocess.DEVNULL)
    return time.perf_counter() - started


def _fresh(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    return path


def whole(bench: Bench) -> Figures:
    """The first run has an empty cache of kernels."""
    out, cache = _fresh(bench.work / "whole"), _fresh(bench.work / "kernels")
    line: list[object] = ["env", f"NUMBA_CACHE_DIR={cache}", "make", "-s", "whole-system"]
    return {"first": _seconds(line, OUT=out), "again": _seconds(line, OUT=out)}


def hosts(bench: Bench) -> Figures:
    """`mpi` with a rank on each of two hosts, and `dpu` with the sampler on the other, by TLS."""
    out, graph = _fresh(bench.work / "hosts"), bench.work.resolve() / "remote-graph"
    files = {"features": VARIABLES["FEATURES"], "labels": VARIABLES["LABELS"]}
    gemb("partition", VARIABLES["EDGES"], out=graph, quiet=True, **files)
    cert, key = (bench.work.resolve() / name for name in ("cert.pem", "key.pem"))
    with two_hosts("1gbit") as (here, there):
        subject = ["-subj", "/CN=sampler", "-addext", f"subjectAltName=IP:{there.address}"]
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
        subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
        make: list[object] = [*here.prefix, "make", "-s", "-f"]
        places = ["--host", f"{here.address}:1,{there.address}:1", "-n", "2"]
        launcher = [*mpiexec_across([here, there]), *places]
        names = subprocess.check_output([*here.prefix, *launcher, "hostname"], text=True).split()
        remote = {
            "SSH": there.ssh,
            "SAMPLER_HOST": there.address,
            "SAMPLER_GEMB": Path(sys.executable).with_name("gemb"),
            "SAMPLER_GRAPH": graph,
            "SAMPLER_FLAGS": f"--tls-cert {cert} --tls-key {key}",
            "SAGE_FLAGS": f"--tls-ca {cert}",
        }
        figures: Figures = {
            "hosts_of_ranks": names,
            "mpi": _seconds(
                [*make, "recipes/mpi.mk"], None, OUT=out, MPIEXEC=" ".join(launcher), **VARIABLES
            ),
            "dpu": _seconds([*make, "recipes/dpu.mk"], None, OUT=out, **remote),
        }
    for name in ("lbfgs", "dave", "gossip"):
        figures[name] = pick(gemb("info", out / name), "workers", "objective")
    return {**figures, "sage": gemb("info", out / "sage-scores")["accuracy"]}


def wheel(_bench: Bench) -> Figures:
    """Every recipe from an installed wheel, as cron would run it, in a folder of its own."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pip = [folder / "env/bin/pip", "--quiet", "--disable-pip-version-check"]
        _seconds(["git", "clone", "--quiet", ".", folder / "source"])
        _seconds([sys.executable, "-m", "venv", folder / "env"])
        _seconds([*pip, "wheel", "--no-deps", "--wheel-dir", folder, folder / "source"])
        shutil.rmtree(folder / "source")
        _seconds([*pip, "install", f"torch=={torch.__version__.split('+')[0]}"])
        _seconds([*pip, "install", f"{next(folder.glob('*.whl'))}[mpi]"])
        _seconds([folder / "env/bin/gemb", "recipes", "--to", "mk", "--quiet"], folder)
        cron: list[object] = [
            "env",
            "-i",
            "PATH=/usr/bin:/bin",
            "HOME=/dev/null",
            f"TMPDIR={folder}",
        ]
        # They share one OUT, so each does only the steps that it adds.
        return {
            recipe: _seconds(
                [*cron, "make", "-s", "-f", f"mk/{recipe}.mk"], folder, OUT="o", **VARIABLES
            )
            for recipe in ("embed", "mpi", "dpu", "whole-system", "nightly")
        }


def _after_nights(bench: Bench, seed: int, nights: int) -> Figures:
    """Each night brings 1% of the sample's edges. The holdout is by hash, so no night saw it."""
    header, *lines = (SAMPLE / "edges.tsv").read_text().splitlines(keepends=True)
    ages = np.random.default_rng(seed).integers(100, size=len(lines))
    edges, graph = bench.work / "edges.tsv", bench.work / "graph"
    flags: Figures = {"seed": seed, "force": True, "quiet": True}
    start: Figures = {}
    for age in range(nights, -1, -1):
        edges.write_text(header + "".join(np.array(lines)[ages >= age]))
        gemb("partition", edges, holdout=0.05, out=graph, **flags)
        warm = bench.work / f"warm-{age % 2}"
        gemb("train-embeddings", graph, out=warm, **start, **flags)
        start = {"init": warm, "epochs": WARM_EPOCHS}
    epochs = gemb("train-embeddings", graph, out=bench.work / "cold", **flags)["epochs"]
    return {"cold epochs": epochs} | {
        f"{name} {split}": gemb("evaluate", model, graph=graph, split=split, quiet=True)["mrr"]
        for name, model in (("cold", bench.work / "cold"), ("warm", warm))
        for split in ("valid", "test")
    }


def warm_start(bench: Bench) -> Figures:
    """MRR after warm nights beside that of a cold run on the last night's edges, by seed."""
    figures = {}
    for nights, seeds in ((1, range(10, 20)), (10, range(10, 13))):
        runs = [_after_nights(bench, seed, nights) for seed in seeds]
        means = {key: mean(run[key] for run in runs) for key in runs[0]}
        figures[f"{nights} night(s)"] = {**means, "runs": runs}
    return figures


if __name__ == "__main__":
    main(
        {
            "whole": whole,
            "hosts": hosts,
            "wheel": wheel,
            "warm-start": warm_start,
            "checking": checking,
        }
    )
