"""Plain graphs: `--model spectral` beside ProNE, Cleora and DeepWalk, by their nodes' labels."""

import gzip
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow.csv
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Bench, Figures, gemb, pick
from benchmarks.quality.common import (
    remembered,
    run_gemb,
    run_peer,
    trial_name,
    unit_rows,
    vectors_by_number,
)

# The share of nodes whose labels the classifier sees.
CHOSEN_ON = {"blogcatalog": 0.5, "dblp": 0.05, "facebook-pages": 0.2, "pubmed": 0.05}
# Their neighbours tend to differ in label.
UNLIKE_NEIGHBOURS = {"actor": 0.5, "chameleon-filtered": 0.5}
CHECKED_ON = {"cora": 0.2, "citeseer": 0.2, "tolokers": 0.2}
DRAWS = 4
PEERS: dict[str, list[Figures]] = {
    "prone": [
        {"step": 10, "mu": mu, "theta": theta}
        for mu, theta in [(0.2, 0.5), (0.0, 0.5), (0.2, 1.0), (0.4, 0.5)]
    ],
    "cleora": [{"num_iterations": count} for count in (16, 40, 80)],
    "deepwalk": [{"steps": 16_000_000, "length": 40, "window": window} for window in (10, 5)],
}


def edge_file(bench: Bench, name: str) -> Path:
    path = bench.work / f"{name}.tsv"
    if not path.exists():
        with gzip.open(next((bench.data / name).glob("edges.*")), "rt") as lines:
            path.write_text("".join(line.replace(",", "\t") for line in lines if line[0].isdigit()))
    return path


def read_labels(path: Path, nodes: int) -> np.ndarray:
    """True where a node has a label."""
    table = pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter="\t"))
    rows = table["node"].to_numpy()
    classes, columns = np.unique(table["label"].to_numpy(), return_inverse=True)
    labels = np.zeros((max(nodes, rows.max() + 1), len(classes)), bool)
    labels[rows, columns] = True
    return labels[:nodes]


def micro_f1(vectors: np.ndarray, labels_path: Path, share: float) -> Figures:
    """One logistic regression a label, on unit vectors. A node gets as many labels as it has.

    Of the nodes that a draw leaves unlabelled, a fixed half validates, and the other half tests.
    """
    vectors, labels = unit_rows(vectors), read_labels(labels_path, len(vectors))
    rng, has_label = np.random.default_rng(0), labels.any(axis=1)
    validates = rng.random(len(labels)) < 0.5
    draws: dict[str, list[float]] = {"valid": [], "test": []}
    for _ in range(DRAWS):
        seen = (rng.random(len(labels)) < share) & has_label
        scores = np.full(labels.shape, -np.inf)
        for label in np.flatnonzero(labels[seen].any(axis=0)):
            fit = LogisticRegression().fit(vectors[seen], labels[seen, label])
            scores[:, label] = fit.decision_function(vectors)
        given = (-scores).argsort(axis=1).argsort(axis=1) < labels.sum(axis=1, keepdims=True)
        for split, nodes in (("valid", validates & ~seen), ("test", ~validates & ~seen)):
            draws[split].append(100 * (given & labels)[nodes].sum() / labels[nodes].sum())
    return {split: mean(values) for split, values in draws.items()}


def tuned_peer(bench: Bench, name: str, share: float, peer: str) -> Figures:
    def measure(settings: Figures) -> Figures:
        out = bench.work / "vectors" / f"{trial_name(name, peer, settings=settings)}.npy"
        if not out.exists():
            out.parent.mkdir(exist_ok=True)
            run_peer(bench, peer, edge_file(bench, name), out, settings)
        return {**micro_f1(np.load(out), bench.data / name / "labels.tsv", share), **settings}

    trials = [
        remembered(bench, trial_name(name, peer, settings=settings), partial(measure, settings))
        for settings in PEERS[peer]
    ]
    return max(trials, key=lambda trial: trial["valid"])


def labels(
    shares: dict[str, float], peers: Collection[str] = tuple(PEERS)
) -> Callable[[Bench], Figures]:
    def part(bench: Bench) -> Figures:
        graphs = {}
        for name, share in shares.items():
            edges, kind = edge_file(bench, name), {"undirected": True}
            vectors = vectors_by_number(run_gemb(bench, edges, kind, model="spectral")[0])
            graphs[name] = {
                "spectral": micro_f1(vectors, bench.data / name / "labels.tsv", share),
                **{peer: tuned_peer(bench, name, share, peer) for peer in peers},
            }
        means = {
            method: mean(graph[method]["test"] for graph in graphs.values())
            for method in ("spectral", *peers)
        }
        return {**graphs, "mean": means}

    return part


def links(bench: Bench) -> Figures:
    """The same vectors on held-out edges, beside popularity."""
    figures = {}
    for name in CHOSEN_ON | CHECKED_ON:
        kind = {"undirected": True, "holdout": 0.05}
        model = run_gemb(bench, edge_file(bench, name), kind, model="spectral")[0]
        ranked = gemb("evaluate", model, graph=bench.work / "graph", quiet=True)
        keys = ("recall_at_20", "mrr", "auc")
        figures[name] = {**pick(ranked, *keys), "popularity": pick(ranked["popularity"], *keys)}
    return figures
