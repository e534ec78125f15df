"""Gowalla, beside implicit's iALS. One scorer, which shares no code with gemb, judges all."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import scipy.sparse

from benchmarks.harness import Bench, Figures, gemb
from benchmarks.quality.common import (
    remembered,
    run_gemb,
    run_peer,
    trial_name,
    vectors_by_number,
)

TOP = 20
VALIDATION_USERS = 6000
# A cheaper setting of the peer is preferred if its recall is this near the best.
NEAR_ENOUGH = 0.002
PENALTIES = [(10, 20), (30, 20), (30, 50), (100, 50), (100, 150)]
SIZES = [(64, 10), (128, 5), (128, 10), (128, 20), (256, 5), (256, 10)]


def top_k_metrics(vectors: np.ndarray, known: Path, held_out: Path, most_users: int = 0) -> Figures:
    """Recall and NDCG by user. `vectors` has the users of `known`, and then its items."""
    pairs = [np.loadtxt(path, np.int64) for path in (known, held_out)]
    users, items = pairs[0].max(axis=0) + 1
    shape = np.concatenate(pairs).max(axis=0) + 1
    seen, wanted = (scipy.sparse.csr_array((np.ones(len(p)), p.T), tuple(shape)) for p in pairs)
    asked = np.random.default_rng(0).permutation(np.flatnonzero(wanted[:users].sum(axis=1)))
    discounts, recalls, gains = 1 / np.log2(np.arange(TOP) + 2), [], []
    for batch in np.array_split(asked[: most_users or None], 32):
        scores = vectors[batch] @ vectors[users : users + items].T
        scores[seen[batch].nonzero()] = -np.inf
        best = np.argpartition(-scores, TOP, axis=1)[:, :TOP]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
        hits, counts = wanted[batch[:, None], best].toarray(), wanted[batch].sum(axis=1)
        recalls.append(hits.sum(axis=1) / counts)
        gains.append(hits @ discounts / discounts.cumsum()[counts.clip(1, TOP).astype(int) - 1])
    return {
        f"recall_at_{TOP}": np.concatenate(recalls).mean(),
        f"ndcg_at_{TOP}": np.concatenate(gains).mean(),
    }


def tuned_ials(bench: Bench) -> Figures:
    """Tune iALS on the validation edges: first its penalty and confidence, and then its size."""
    files, out = bench.splits("gowalla"), bench.work / "ials.npy"

    def settings(penalties: tuple[int, int], size: tuple[int, int]) -> Figures:
        keys = ("regularization", "alpha", "factors", "iterations")
        return dict(zip(keys, (*penalties, *size), strict=True))

    def measure(trial: Figures) -> Figures:
        run_peer(bench, "ials", files["train"], out, trial)
        return top_k_metrics(np.load(out), files["train"], files["valid"], VALIDATION_USERS)

    def recall(trial: Figures) -> float:
        name = trial_name("gowalla", "ials", settings=trial)
        return remembered(bench, name, partial(measure, trial))[f"recall_at_{TOP}"]

    penalties = max(PENALTIES, key=lambda each: recall(settings(each, (128, 10))))
    trials = [settings(penalties, size) for size in SIZES]
    enough = max(map(recall, trials)) - NEAR_ENOUGH
    good = (trial for trial in trials if recall(trial) >= enough)
    return min(good, key=lambda trial: trial["factors"] * trial["iterations"])


def train_and_valid(bench: Bench) -> Path:
    """The training and validation edges together, on which published models train."""
    files, path = bench.splits("gowalla"), bench.work / "gowalla-train-and-valid.tsv"
    path.write_text(files["train"].read_text() + files["valid"].read_text())
    return path


def gowalla(**flags: object) -> Callable[[Bench], Figures]:
    def part(bench: Bench) -> Figures:
        edges, test = train_and_valid(bench), bench.splits("gowalla")["test"]
        settings, out = tuned_ials(bench), bench.work / "ials.npy"
        theirs, ours = [], []
        for _ in range(3):
            theirs.append(run_peer(bench, "ials", edges, out, settings))
            model, summary = run_gemb(bench, edges, {"bipartite": True}, **flags)
            ours.append(summary["wall_seconds"])
        name = trial_name("gowalla-test", "ials", settings=settings)
        peer_metrics = remembered(bench, name, lambda: top_k_metrics(np.load(out), edges, test))
        metrics = top_k_metrics(vectors_by_number(model), edges, test)
        return {
            "ials": {"settings": settings, "seconds": theirs, **peer_metrics},
            "gemb": {"settings": summary["settings"], "seconds": ours, **metrics},
            "time_over_ials": median(ours) / median(theirs),
        }

    return part


def tuned(bench: Bench) -> Figures:
    """`gemb tune` on the validation edges. Its best settings then train on those edges too."""
    files, graph = bench.splits("gowalla"), bench.work / "gowalla-graph"
    gemb("partition", files["train"], valid=files["valid"], bipartite=True, out=graph, quiet=True)
    out = bench.work / "tuned-gowalla"
    best = gemb("tune", graph, max_time="4m", out=out, force=True, quiet=True)["best"]
    edges = train_and_valid(bench)
    model, summary = run_gemb(bench, edges, {"bipartite": True}, **best["settings"])
    metrics = top_k_metrics(vectors_by_number(model), edges, files["test"])
    return {"best": best, "training_seconds": summary["wall_seconds"], **metrics}
