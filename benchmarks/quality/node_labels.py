"""`gemb label` and GraphSAGE on graphs with labels, beside PyTorch Geometric's GraphSAGE."""

from pathlib import Path
from statistics import mean, median

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Bench, Figures, gemb, pick, run
from benchmarks.planted import planted_edges

CHOSEN_ON = ("cora", "citeseer", "facebook-pages", "chameleon-filtered", "tolokers", "minesweeper")
# These had no part in choosing. PubMed has no features here, so no network runs on it.
CHECKED_ON = ("actor", "pubmed")
SEEDS = 3
_COMMUNITY, _CLASSES, _FEATURES, _LABELLED = 50, 8, 128, 0.5


def _partition(bench: Bench, name: str) -> tuple[Path, float]:
    folder, graph = bench.data / name, bench.work / f"labelled-{name}"
    files = {path.stem: path for path in folder.iterdir() if path.stem in ("features", "labels")}
    edges = next(folder.glob("edges.*"))
    made = gemb("partition", edges, undirected=True, out=graph, force=True, quiet=True, **files)
    return graph, made["wall_seconds"]


def _test_figure(labels: pd.DataFrame, probabilities: np.ndarray) -> float:
    """AUC for two classes, and else accuracy. Row i is node i's, and the classes are sorted."""
    truth = np.unique(labels["label"], return_inverse=True)[1][labels["split"] == "test"]
    rows = probabilities[labels["node"][labels["split"] == "test"]]
    return (
        roc_auc_score(truth, rows[:, 1]) if rows.shape[1] == 2 else (rows.argmax(1) == truth).mean()
    )


def _written(path: Path) -> np.ndarray:
    table = pd.read_csv(path).sort_values("node")
    return table[sorted(table.filter(like="probability_"))].to_numpy()


def _means(runs: list[Figures]) -> Figures:
    seconds = median(each["seconds"] for each in runs)
    return {"test": mean(each["test"] for each in runs), "seconds": seconds, "runs": runs}


def race(name: str, bench: Bench) -> Figures:
    """The runs alternate. Each one's time is from the data set's files to every node's scores."""
    folder, model, to = bench.data / name, bench.work / "labeller", bench.work / "labels.csv"
    labels = pd.read_csv(folder / "labels.tsv", sep="\t")
    runs: dict[str, list[Figures]] = {"label": []}
    for seed in range(SEEDS):
        graph, reading = _partition(bench, name)
        flags = {"seed": seed, "out": model, "force": True, "quiet": True}
        found = gemb("label", graph, to=to, **flags)
        figures = {"test": _test_figure(labels, _written(to)), **pick(found, "route", "members")}
        runs["label"].append(figures | {"seconds": reading + found["wall_seconds"]})
        if not (folder / "features.parquet").exists():
            continue
        trained = gemb("train-embeddings", graph, model="sage", **flags)
        gemb("predict", model, classes=True, to=to, quiet=True)
        figures = {"test": _test_figure(labels, _written(to)), **pick(trained, "bytes_received")}
        runs.setdefault("sage", []).append(figures | {"seconds": reading + trained["wall_seconds"]})
        out = bench.work / "peer.npy"
        peer = run(
            bench.peer_command("quality/pyg_runner.py", folder, seed, out, environment="pyg")
        )
        figures = {"test": _test_figure(labels, np.load(out)), "seconds": peer["wall_seconds"]}
        runs.setdefault("pyg", []).append(figures)
    counts = labels["label"][labels["split"] == "test"].value_counts()
    commonest = 0.5 if len(counts) == 2 else counts.max() / counts.sum()
    return {"commonest_class": commonest} | {key: _means(each) for key, each in runs.items()}


def _planted(bench: Bench, nodes: int) -> Path:
    """Communities share a class, of which a node's own features tell little."""
    folder, rng = bench.work / f"planted-{nodes}", np.random.default_rng(0)
    if not (folder / "graph/manifest.json").exists():
        folder.mkdir(exist_ok=True)
        heads, tails = np.hstack(list(planted_edges(nodes, 10 * nodes, _COMMUNITY)))
        pq.write_table(pa.table({"head": heads, "tail": tails}), folder / "edges.parquet")
        classes = rng.integers(_CLASSES, size=nodes // _COMMUNITY)[
            np.arange(nodes) % (nodes // _COMMUNITY)
        ]
        features = rng.standard_normal((nodes, _FEATURES), np.float32)
        features += rng.standard_normal((_CLASSES, _FEATURES), np.float32)[classes] / 20
        np.save(folder / "features.npy", features)
        noisy = np.where(rng.random(nodes) < 0.2, rng.integers(_CLASSES, size=nodes), classes)
        known = np.flatnonzero(rng.random(nodes) < _LABELLED)
        pq.write_table(pa.table({"node": known, "label": noisy[known]}), folder / "labels.parquet")
        files = {"features": folder / "features.npy", "labels": folder / "labels.parquet"}
        flags = {"undirected": True, "holdout_labels": 0.1, "memory": "1G", "quiet": True}
        gemb("partition", folder / "edges.parquet", out=folder / "graph", **files, **flags)
    return folder / "graph"


def growth(bench: Bench) -> Figures:
    """A fifth of the labels are random, so no accuracy can pass 0.825."""
    figures, model = {}, bench.work / "labeller"
    for nodes in (100_000, 1_000_000):
        flags = {"memory": "1G", "to": bench.work / "labels.parquet", "force": True, "quiet": True}
        found = gemb("label", _planted(bench, nodes), out=model, **flags)
        figures[str(nodes)] = {
            **pick(found, "wall_seconds", "peak_mib", "in_memory", "route", "routes", "labels"),
            **pick(gemb("evaluate", model, quiet=True), "accuracy"),
        }
    small, large = (each["wall_seconds"] for each in figures.values())
    return {**figures, "time_ratio": large / small}
