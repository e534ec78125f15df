"""One whole run on a billion edges, and `partition` beside DuckDB on a tenth of them."""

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

import numpy as np

from benchmarks.harness import Bench, Figures, gemb, gemb_command, pick, run
from benchmarks.planted import write_planted_numbers
from stages.core.graph.model import Model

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
