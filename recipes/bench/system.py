"""`make bench-system`: the recipes as a whole: their time, two hosts, a wheel, and warm starts."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from recipes.bench.harness import Bench, Figures, gemb, main, pick
from recipes.bench.hosts import REMOTE_SHELL, mpiexec_across, two_hosts

SAMPLE = Path("sample_data").resolve()
VARIABLES = {
    "EDGES": SAMPLE / "edges.tsv",
    "FEATURES": SAMPLE / "features.parquet",
    "LABELS": SAMPLE / "labels.tsv",
    "DIM": 32,
    "FIT_FLAGS": "--l2 0.001",
}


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
        launcher = " ".join([*mpiexec_across([here, there]), "-n", "2"])
        remote = {
            "SSH": REMOTE_SHELL,
            "SAMPLER_HOST": there.address,
            "SAMPLER_GEMB": Path(sys.executable).with_name("gemb"),
            "SAMPLER_GRAPH": graph,
            "SAMPLER_FLAGS": f"--tls-cert {cert} --tls-key {key}",
            "SAGE_FLAGS": f"--tls-ca {cert}",
        }
        figures: Figures = {
            "mpi": _seconds(
                [*make, "recipes/mpi.mk"], None, OUT=out, MPIEXEC=launcher, **VARIABLES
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


def warm_start(bench: Bench) -> Figures:
    """Yesterday lacks 1% of the sample's edges. The holdout is by hash, so neither night saw it."""
    header, *lines = (SAMPLE / "edges.tsv").read_text().splitlines(keepends=True)
    old = np.random.default_rng(0).random(len(lines)) >= 0.01
    (earlier := bench.work / "yesterday.tsv").write_text(header + "".join(np.array(lines)[old]))
    graph, model, out = (bench.work / name for name in ("graph", "yesterday", "today"))
    gemb("partition", earlier, holdout=0.05, out=graph, quiet=True)
    gemb("train-embeddings", graph, out=model, quiet=True)
    gemb("partition", SAMPLE / "edges.tsv", holdout=0.05, out=graph, quiet=True)

    def trained(**flags: object) -> Figures:
        epochs = gemb("train-embeddings", graph, out=out, force=True, quiet=True, **flags)["epochs"]
        scores = (
            gemb("evaluate", out, graph=graph, split=each, quiet=True) for each in ("valid", "test")
        )
        return {"epochs": epochs, **{each["split"]: each["mrr"] for each in scores}}

    return {
        "cold": trained(),
        "warm": [trained(init=model, epochs=count) for count in (0, 1, 3, 4)],
    }


if __name__ == "__main__":
    main({"whole": whole, "hosts": hosts, "wheel": wheel, "warm-start": warm_start})
