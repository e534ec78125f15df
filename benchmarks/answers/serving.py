"""Lists a second from a loaded model of 100,000 items, beside numpy's plain product."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench, Figures, gemb
from gemb import load

USERS, ITEMS, EVENTS, TASTES = 50_000, 100_000, 1_000_000, 200
TOP, LISTS, BATCH, THREADS = 10, 2000, 1000, 4


def write_log(path: Path, user_count: int, item_count: int, events: int) -> np.ndarray:
    """Popularity follows Zipf's law, every item has an event, and a user keeps to one taste."""
    rng, shelf = np.random.default_rng(0), item_count // TASTES
    users = rng.integers(user_count, size=events)
    tastes = np.where(rng.random(events) < 0.8, users % TASTES, rng.integers(TASTES, size=events))
    items = (shelf ** rng.random(events) - 1).astype(int) * TASTES + tastes
    items[:item_count] = np.arange(item_count)
    times = 1_700_000_000 + rng.permutation(events)
    pq.write_table(pa.table({"user": users, "item": items, "time": times}), path)
    return np.column_stack([users, items, times])


def _rate(ask: Callable[[list[int]], object], size: int, threads: int, count: int) -> int:
    calls = np.random.default_rng(1).permutation(USERS)[:count].reshape(-1, size).tolist()
    started = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(ask, calls))
    return round(count / (time.perf_counter() - started))


def _rates(ask: Callable[[list[int]], object], single_lists: int) -> Figures:
    return {
        "one_at_a_time": _rate(ask, 1, 1, single_lists),
        f"from_{THREADS}_threads": _rate(ask, 1, THREADS, single_lists),
        "batches_of_20": _rate(ask, 20, 1, LISTS),
        f"batches_of_{BATCH}": _rate(ask, BATCH, 1, 5 * BATCH),
    }


def serving(name: str, **flags: object) -> Callable[[Bench], Figures]:
    """numpy has the easier task: it leaves out no known item, and looks up no name."""

    def part(bench: Bench) -> Figures:
        log, graph, folder = (bench.work / each for each in ("shop.parquet", "shop-graph", name))
        if not log.exists():
            write_log(log, USERS, ITEMS, EVENTS)
        gemb("partition", log, bipartite=True, out=graph, quiet=True)
        gemb("train-embeddings", graph, out=folder, quiet=True, **flags)
        model, started = load(folder), time.perf_counter()
        model.predict(head=0, top=TOP)
        first_call = time.perf_counter() - started
        model.predict(head=range(BATCH), top=TOP)
        users, items = model.vectors(range(USERS), type="head"), model.vectors(type="tail")

        def plain(heads: list[int]) -> np.ndarray:
            return (users[heads] @ items.T).argpartition(-TOP)[:, -TOP:]

        return {
            "dim": model.dim,
            "first_call_seconds": first_call,
            "gemb": _rates(lambda heads: model.predict(head=heads, top=TOP), LISTS),
            "numpy": _rates(plain, LISTS // 10),
        }

    return part
