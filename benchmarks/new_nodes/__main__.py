"""`make bench-new-nodes`: how good and how quick the vectors of `gemb embed` are."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import Bench, Figures, gemb, main, pick
from benchmarks.page_cache import evict
from benchmarks.quality.common import saved, vectors_by_number
from benchmarks.quality.log_sets import Log
from benchmarks.quality.scorer import top_k_metrics
from gemb import load
from stages.core.graph.model import Model

LEFT_OUT = 0.1
USERS = ITEMS = 5_000_000
NEW_USER_EDGES = 20
CALLS = 9
SEEDS = range(3)


def _trained(bench: Bench, edges: Path, name: str, **flags: object) -> Path:
    graph, model = bench.work / f"{edges.stem}-graph", bench.work / f"{edges.stem}-{name}"
    gemb("partition", edges, bipartite=True, out=graph, quiet=True)
    gemb("train-embeddings", graph, model=name, out=model, quiet=True, **flags)
    return model


def _padded(model: Path, shape: np.ndarray) -> np.ndarray:
    """Users and then items by their numbers, with zeros for those that the model lacks."""
    opened, table = Model.open(model), vectors_by_number(model)
    users = opened.names.take(np.arange(opened.layout.sizes[0])).cast(pa.int64()).to_numpy()
    sides = np.split(table, [users.max() + 1])
    return np.vstack(
        [
            np.pad(rows, ((0, size - len(rows)), (0, 0)))
            for rows, size in zip(sides, shape, strict=True)
        ]
    )


def gowalla(name: str) -> Callable[[Bench], Figures]:
    """The same users' test recall: when they were trained, and when embedded from those edges."""

    def part(bench: Bench) -> Figures:
        task = Log.read(bench, "gowalla").test
        pairs, test, shape = task.known, task.held_out, task.shape
        is_new = np.random.default_rng(0).random(shape[0]) < LEFT_OUT
        new, task = pairs[is_new[pairs[:, 0]]], replace(task, held_out=test[is_new[test[:, 0]]])
        model = _trained(bench, saved(bench, "rest", pairs[~is_new[pairs[:, 0]]]), name)
        out = bench.work / "new.parquet"
        run = gemb("embed", model, edges=saved(bench, "new", new), to=out, quiet=True)

        table, means = _padded(model, shape), _padded(model, shape)
        for row in pq.read_table(out).to_pylist():
            if row["side"] == "head":
                table[int(row["node"])] = row["embedding"]
        np.add.at(means, new[:, 0], means[shape[0] + new[:, 1]])
        tables = {
            "trained": _padded(_trained(bench, saved(bench, "known", pairs), name), shape),
            "embedded": table,
            "mean_of_items": means,
        }
        metrics = {key: top_k_metrics(task, each, task.chart()) for key, each in tables.items()}
        share = metrics["embedded"]["recall_at_20"] / metrics["trained"]["recall_at_20"]
        return {"users": int(is_new.sum()), **metrics, "share": share, **pick(run, "wall_seconds")}

    return part


def cora(bench: Bench) -> Figures:
    """GraphSAGE on the test nodes: when they were in its graph, and when they come afterwards."""
    folder, work = bench.data / "cora", bench.work
    tabs = pyarrow.csv.ParseOptions(delimiter="\t")
    labels = pyarrow.csv.read_csv(folder / "labels.tsv", parse_options=tabs)
    test = labels.filter(pc.field("split") == "test")
    pairs = np.loadtxt(folder / "edges.tsv.gz", np.int64)
    features = pq.read_table(folder / "features.parquet")
    has_new_end = np.isin(pairs, test["node"]).any(axis=1)
    is_new = np.isin(features["node"].cast(pa.int64()), test["node"])
    pq.write_table(features.filter(is_new), work / "new-features.parquet")
    pq.write_table(features.filter(~is_new), work / "old-features.parquet")
    pq.write_table(labels.filter(pc.field("split") == "train"), work / "labels.parquet")

    def accuracy(edges: Path, features: Path, seed: int, /, **new: Path) -> float:
        graph, model, out = work / "cora", work / "cora-model", work / "classes.parquet"
        flags = {"features": features, "labels": work / "labels.parquet", "undirected": True}
        gemb("partition", edges, out=graph, quiet=True, **flags)
        gemb("train-embeddings", graph, model="sage", seed=seed, out=model, quiet=True)
        gemb("embed", model, graph=graph, classes=True, to=out, quiet=True, **new)
        found = {row["node"]: row["prediction"] for row in pq.read_table(out).to_pylist()}
        return fmean(found[str(row["node"])] == str(row["label"]) for row in test.to_pylist())

    whole = folder / "edges.tsv.gz", folder / "features.parquet"
    old = saved(bench, "old-edges", pairs[~has_new_end]), work / "old-features.parquet"
    new = saved(bench, "new-edges", pairs[has_new_end]), work / "new-features.parquet"
    return {
        "in_the_graph": [accuracy(*whole, seed) for seed in SEEDS],
        "afterwards": [accuracy(*old, seed, edges=new[0], features=new[1]) for seed in SEEDS],
    }


def _large_log(bench: Bench) -> Path:
    """Each node has an edge, and as many again go to popular items."""
    if not (path := bench.work / "large.parquet").exists():
        rng = np.random.default_rng(0)
        popular = (ITEMS * rng.random(USERS) ** 4).astype(np.int64)
        items = np.concatenate([rng.permutation(ITEMS), popular])
        pq.write_table(pa.table({"user": np.tile(np.arange(USERS), 2), "item": items}), path)
    return path


def _large_model(bench: Bench) -> Path:
    """A model of 10 million nodes. One epoch will do, since its values do not change the time."""
    return _trained(bench, _large_log(bench), "dot", epochs=1)


def _new_user(rng: np.random.Generator) -> np.ndarray:
    items = rng.integers(ITEMS, size=NEW_USER_EDGES)
    return np.column_stack([np.full_like(items, USERS), items])


def one_user(bench: Bench) -> Figures:
    model, rng = _large_model(bench), np.random.default_rng(1)

    def from_shell(cold: bool) -> Figures:
        for path in model.iterdir() if cold else ():
            evict(path)
        edges = saved(bench, "user", _new_user(rng))
        return gemb("embed", model, edges=edges, to=bench.work / "user.npy", quiet=True)

    cold_runs = [from_shell(cold=True) for _ in range(3)]
    runs = [from_shell(cold=False) for _ in range(CALLS)]
    return {
        "seconds": median(run["wall_seconds"] for run in runs),
        "cold_seconds": median(run["wall_seconds"] for run in cold_runs),
        "peak_mib": max(run["peak_mib"] for run in runs),
    }


def one_user_loaded(bench: Bench) -> Figures:
    model, rng, seconds = load(_large_model(bench)), np.random.default_rng(2), []
    for _ in range(1 + 3 * CALLS):
        edges, started = pa.table(list(_new_user(rng).T), ["user", "item"]), time.perf_counter()
        assert model.embed(edges)["trained"].to_pylist() == [True]
        seconds.append(time.perf_counter() - started)
    first, *later = seconds
    return {"first_seconds": first, "seconds": median(later), "slowest_seconds": max(later)}


if __name__ == "__main__":
    main(
        {
            **{f"gowalla-{name}": gowalla(name) for name in ("blend", "dot", "spectral")},
            "cora": cora,
            "one-user": one_user,
            "one-user-loaded": one_user_loaded,
        }
    )
