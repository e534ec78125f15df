"""One whole run on a billion edges, and on fewer of them the readers and a race with DuckDB."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.harness import Bench, Figures, gemb, gemb_command, pick, run
from benchmarks.planted import write_planted_numbers
from stages.core.graph.model import Model
from stages.core.runtime.job import Job
from stages.core.runtime.machine import machine_threads
from stages.core.runtime.units import parse_size
from stages.core.scores import ranking
from stages.core.scores.scorer import ModelVectors, Scorer
from stages.evaluate.options import EvaluateOptions
from stages.evaluate.stage import evaluate

NODES, DIM, QUERIES = 40_000_000, 64, 10_000
BUDGET = {"memory": "4G"}
COST = ("wall_seconds", "peak_mib")


def _edges(bench: Bench, edges: int) -> Path:
    if not (path := bench.work / f"numbers-{edges}.parquet").exists():
        write_planted_numbers(path, NODES, edges)
    return path


def _partition(edges: Path, out: Path) -> Figures:
    return gemb("partition", edges, holdout=0.001, dim=DIM, out=out, force=True, **BUDGET)


def beside_duckdb(bench: Bench) -> Figures:
    edges, out, folder = _edges(bench, 10**8), bench.work / "numbers", bench.work / "duckdb"
    folder.mkdir(exist_ok=True)
    seconds: dict[str, list[float]] = {"gemb": [], "duckdb": []}
    for _ in range(3):
        ours = _partition(edges, out)
        words = edges, ours["partitions"], BUDGET["memory"], folder
        theirs = run(bench.peer_command("scale/duckdb_runner.py", *words))
        seconds["gemb"].append(ours["wall_seconds"])
        seconds["duckdb"].append(theirs["wall_seconds"])
    for each in (out, folder):
        shutil.rmtree(each)
    return {**seconds, "time_over_duckdb": median(seconds["gemb"]) / median(seconds["duckdb"])}


def _plain_read(model: Model) -> float:
    """The seconds that one thread takes to read the vectors, a megabyte at a time."""
    started, block = time.monotonic(), bytearray(1 << 20)
    for shard in model.layout.all_shards:
        with model.path_of(shard.key("vectors")).open("rb", buffering=0) as file:
            while file.readinto(block):
                pass
    return time.monotonic() - started


def _evaluate_timed(model: Path) -> Figures:
    """In this process, to time the model's scans: its products, and the reads that they hide."""
    scan, seconds = ranking.scan, []

    def timed(scorer: Scorer, *rest: Any) -> None:
        started = time.monotonic()
        scan(scorer, *rest)
        seconds.append((time.monotonic() - started) * isinstance(scorer, ModelVectors))

    job, started = Job(machine_threads(), parse_size(BUDGET["memory"])), time.monotonic()
    with mock.patch.object(ranking, "scan", timed):
        evaluate(model, None, None, None, None, EvaluateOptions(), job)
    return {"in_scans": sum(seconds), "outside": time.monotonic() - started - sum(seconds)}


def readers(bench: Bench) -> Figures:
    """400 million edges. Few negatives shorten the training, and change nothing for a reader."""
    graph, path = bench.work / "readers", bench.work / "readers-model"
    gemb("partition", _edges(bench, 4 * 10**8), holdout=0.001, dim=DIM, out=graph, **BUDGET)
    gemb("train-embeddings", graph, dim=DIM, epochs=1, negatives=16, out=path, **BUDGET)
    model = Model.open(path)
    head = model.names.take(np.array([NODES // 2]))[0].as_py()
    # The first round builds the adjacency, and fills the page cache.
    rounds = [
        (gemb("predict", path, head=head, **BUDGET)["wall_seconds"], _plain_read(model))
        for _ in range(4)
    ]
    answer, read = np.median(rounds[1:], axis=0).tolist()
    return {"predict_seconds": answer, "read_seconds": read, "evaluate": _evaluate_timed(path)}


@contextmanager
def _disk_watched(folder: Path, figures: Figures) -> Iterator[None]:
    """Scratch files have no names, so this goes by the file system's free space."""
    done, used = threading.Event(), [shutil.disk_usage(folder).used]

    def watch() -> None:
        while not done.wait(0.5):
            used.append(shutil.disk_usage(folder).used)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    figures |= {"more_disk_at_most": max(used) - used[0], "more_disk_after": used[-1] - used[0]}


def _train_with_a_kill(graph: Path, model: Path) -> Figures:
    """The kill comes ten seconds after the first checkpoint."""
    flags = {"dim": DIM, "epochs": 1, "out": model, **BUDGET}
    shutil.rmtree(model, ignore_errors=True)
    started = time.monotonic()
    with subprocess.Popen(gemb_command("train-embeddings", graph, **flags)) as first:
        while not (model / "checkpoint.json").exists():
            if first.poll() is not None:
                sys.exit("training ended before its first checkpoint")
            time.sleep(1)
        time.sleep(10)
        os.kill(first.pid, signal.SIGKILL)
    killed_after = time.monotonic() - started
    trained = gemb("train-embeddings", graph, **flags)
    return {
        "killed_after_seconds": killed_after,
        "wait_share": trained["io_wait_seconds"] / trained["train_seconds"],
        **pick(trained, "train_seconds", "edges_per_second", "buffer", "hubs", *COST),
    }


def billion(bench: Bench) -> Figures:
    edges, graph, model = _edges(bench, 10**9), bench.work / "billion", bench.work / "billion-model"
    asked, answers = bench.work / "asked.tsv", bench.work / "answers.parquet"

    def predict() -> Figures:
        nodes = np.random.default_rng(0).choice(NODES, QUERIES, replace=False)
        asked.write_text("\n".join(["head", *Model.open(model).names.take(nodes).to_pylist(), ""]))
        return pick(gemb("predict", model, queries=asked, top=20, to=answers, **BUDGET), *COST)

    steps = {
        "partition": lambda: pick(_partition(edges, graph), "partitions", *COST),
        "train": lambda: _train_with_a_kill(graph, model),
        "evaluate": lambda: pick(gemb("evaluate", model, **BUDGET), "mrr", "edges", *COST),
        "predict": predict,
    }
    figures: Figures = {"input_bytes": edges.stat().st_size}
    for name, step in steps.items():
        disk: Figures = {}
        with _disk_watched(bench.work, disk):
            figures[name] = step()
        figures[name] |= disk
        print(name, json.dumps(figures[name]), file=sys.stderr, flush=True)
    return figures
