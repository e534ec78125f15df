"""The top 20 of 100,000 users among 500,000 trained items, beside implicit, with no bf16."""

import os
from statistics import median

import numpy as np
import pyarrow.parquet as pq
from llvmlite.binding import get_host_cpu_features

from benchmarks.answers.serving import write_log
from benchmarks.harness import Bench, Figures, gemb, run
from benchmarks.quality.common import vectors_by_number

USERS, ITEMS, EVENTS, DIM, TOP = 100_000, 500_000, 4_000_000, 64, 20


def half_million(bench: Bench) -> Figures:
    log, graph, model = (bench.work / f"half-million{end}" for end in (".parquet", "-graph", ""))
    vectors, seen, theirs = (bench.work / f"{name}.npy" for name in ("vectors", "seen", "theirs"))
    np.save(seen, write_log(log, USERS, ITEMS, EVENTS)[:, :2])
    gemb("partition", log, bipartite=True, out=graph, quiet=True)
    gemb("train-embeddings", graph, model="dot", dim=DIM, out=model, quiet=True)
    np.save(vectors, vectors_by_number(model))
    peer = bench.peer_command("answers/implicit_runner.py", vectors, seen, TOP, theirs)
    ours, seconds = (
        bench.work / "half-million-top.parquet",
        dict[str, list[float]](gemb=[], implicit=[]),
    )
    os.environ["NUMBA_CPU_FEATURES"] = _without_bf16()
    gemb("predict", model, all=True, top=TOP, to=ours, quiet=True)
    for _ in range(3):
        seconds["implicit"].append(float(run(peer)["stdout"]))
        seconds["gemb"].append(
            gemb("predict", model, all=True, top=TOP, to=ours, quiet=True)["wall_seconds"]
        )
    del os.environ["NUMBA_CPU_FEATURES"]
    heads, nodes = (
        each.cast("int64").to_numpy() for each in pq.read_table(ours, columns=["head", "node"])
    )
    return {
        **seconds,
        "time_over_implicit": median(seconds["gemb"]) / median(seconds["implicit"]),
        "same_answers": (np.load(theirs)[heads] == nodes[:, None]).any(axis=1).mean(),
    }


def _without_bf16() -> str:
    return get_host_cpu_features().flatten().replace("+avx512bf16", "-avx512bf16")
