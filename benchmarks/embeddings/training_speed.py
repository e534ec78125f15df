"""The CPU's step against the machine's own limits: its best product, and its second core."""

import time
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

from threadpoolctl import threadpool_info

from benchmarks.embeddings.roofline import best_method, gemm_rate, one_core_rate
from benchmarks.harness import Bench, Figures
from stages.core.runtime.job import Job
from stages.core.runtime.machine import machine_threads
from stages.families.common import hardware
from stages.families.table.cpu import engine
from stages.families.table.options import TableOptions
from stages.train_embeddings.stage import train_embeddings

_ROUNDS = 3


class Shape(NamedTuple):
    data: str
    dim: int
    negatives: int
    epochs: int

    def __str__(self) -> str:
        return f"{self.data}, {self.dim} floats, {self.negatives} negatives"


SMALL, MEDIUM = Shape("gowalla", 100, 128, 3), Shape("fb15k-237", 200, 512, 1)
LARGE = Shape("fb15k-237", 400, 1000, 1)


def _train(bench: Bench, shape: Shape, precision: str, threads: int) -> Figures:
    """Train in this process, to spare the start-up that the rate leaves out anyway."""
    graph, out = bench.work / f"{shape.data}-1", bench.work / "model"
    if not graph.exists():
        bench.partition(shape.data, bipartite=shape.data == "gowalla")
    sizes: Figures = {"dim": shape.dim, "negatives": shape.negatives, "epochs": shape.epochs}
    options = TableOptions(n3=0.05, smooth=0, device="cpu", precision=precision, **sizes)
    return train_embeddings(graph, out, options, Job(threads, force=True))


def _rate(bench: Bench, shape: Shape, precision: str = "fp32", threads: int = 0) -> float:
    return _train(bench, shape, precision, threads or machine_threads())["edges_per_second"]


def roofline(bench: Bench) -> Figures:
    """Training alternates with bare products, since a shared machine's speed drifts."""
    method = best_method()
    kernels = [pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"]
    figures: Figures = {"method": method._asdict(), "blas_kernels": kernels}
    for shape in (SMALL, MEDIUM, LARGE):
        rounds = [(gemm_rate(method, 1), _rate(bench, shape)) for _ in range(_ROUNDS)]
        flops, rates = zip(*rounds, strict=True)
        figures[str(shape)] = {
            "gflops": [each / 1e9 for each in flops],
            "edges_per_second": rates,
            "share": median(rates) * 12 * shape.dim * shape.negatives / median(flops),
        }
    return figures


def _serial_share(bench: Bench, shape: Shape) -> float:
    """On one thread, the share of training's time outside the tasks that threads share out."""
    run_tasks, seconds = engine.run_tasks, []

    def timed(*arguments: Any) -> None:
        started = time.monotonic()
        run_tasks(*arguments)
        seconds.append(time.monotonic() - started)

    with mock.patch.object(engine, "run_tasks", timed):
        summary = _train(bench, shape, "fp32", 1)
    # The first call only loads the kernels, before training's clock starts.
    return 1 - sum(seconds[1:]) / summary["train_seconds"]


def threads(bench: Bench) -> Figures:
    """Two threads against one, for training and for bare products."""
    figures = {}
    for shape in (SMALL, MEDIUM):
        rounds = [
            (
                one_core_rate(2, 0.5) / one_core_rate(1, 0.5),
                _rate(bench, shape, threads=2) / _rate(bench, shape, threads=1),
            )
            for _ in range(_ROUNDS)
        ]
        products, training = zip(*rounds, strict=True)
        serial = _serial_share(bench, shape)
        figures[str(shape)] = {
            "products": median(products),
            "training": median(training),
            "serial_share": serial,
            "allows_on_32_cores": 1 / (serial + (1 - serial) / 32),
        }
    return figures


def precision(bench: Bench) -> Figures:
    """bf16's rate over fp32's, and what `auto` chooses, from tiny shapes up."""
    figures = {}
    sizes = (16, 16), (32, 32), (32, 64), (64, 64), (128, 64)
    for shape in (
        *(Shape("gowalla", *size, 1) for size in sizes),
        SMALL._replace(epochs=1),
        MEDIUM,
    ):
        ratio = median(
            _rate(bench, shape, "bf16") / _rate(bench, shape, "fp32") for _ in range(_ROUNDS)
        )
        chosen = hardware.choose_precision("auto", "cpu", shape.dim * shape.negatives)
        figures[str(shape)] = {
            "bf16_over_fp32": ratio,
            "auto": chosen,
            "auto_over_best": (ratio if chosen == "bf16" else 1) / max(ratio, 1),
        }
    return figures
