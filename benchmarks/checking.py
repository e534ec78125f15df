"""The share of a command's time that goes to checking what it reads."""

import sys
import threading
import time
from statistics import median
from typing import Any

from benchmarks.harness import Bench, Figures, gemb, run
from gemb_cli.main import main
from stages.core.storage.checksums import FileCheck

NODES, EDGES, RUNS = 1_000_000, 5_000_000, 3


def checking(bench: Bench) -> Figures:
    """Medians, on a model of 400 MB in the page cache."""
    # Not at the top, since numpy must not be loaded before `main` has set its threads.
    from benchmarks.planted import write_planted_graph

    edges, graph, model, out = (bench.work / name for name in ("e.tsv", "graph", "model", "out"))
    if not edges.exists():
        write_planted_graph(edges, NODES, EDGES)
    gemb("partition", edges, holdout=0.0005, partitions=4, out=graph, quiet=True)
    gemb("train-embeddings", graph, dim=100, epochs=0, out=model, quiet=True)
    train = ["train-embeddings", graph, "--force", "--out", out]
    commands: dict[str, list[object]] = {
        "export .npy": ["export", model, "--to", bench.work / "v.npy"],
        "export .parquet": ["export", model, "--to", bench.work / "v.parquet"],
        "predict --near": ["predict", model, "--near", "node_0"],
        "evaluate": ["evaluate", model, "--graph", graph],
        "--init, no epoch": [*train, "--init", model, "--epochs", 0],
        "one epoch": [*train, "--dim", 100, "--epochs", 1],
    }
    return {name: _share(words) for name, words in commands.items()}


def _share(words: list[object]) -> Figures:
    line = [sys.executable, "-m", __name__, *map(str, words), "--quiet"]
    runs = [run(line) for _ in range(RUNS)]
    return {
        "wall_seconds": median(each["wall_seconds"] for each in runs),
        "share": median(float(each["stdout"]) / each["wall_seconds"] for each in runs),
    }


def _run_and_print_seconds_of_checks() -> None:
    """CPU seconds, on whichever thread."""
    spent, inside = [], set()

    def clocked(method: Any) -> Any:
        def call(*arguments: Any) -> Any:
            if (thread := threading.get_ident()) in inside:
                return method(*arguments)
            inside.add(thread)
            started = time.thread_time()
            try:
                return method(*arguments)
            finally:
                spent.append(time.thread_time() - started)
                inside.remove(thread)

        return call

    for name in ("saw", "finish"):
        setattr(FileCheck, name, clocked(getattr(FileCheck, name)))
    try:
        main()
    finally:
        print(sum(spent))


if __name__ == "__main__":
    _run_and_print_seconds_of_checks()
