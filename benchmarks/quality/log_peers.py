"""The peers on a log: recent popularity and implicit's iALS, tuned on the validation rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.harness import Bench, Figures
from benchmarks.quality.common import remembered, run_peer, saved, trial_name
from benchmarks.quality.log_sets import Log, Task
from benchmarks.quality.scorer import top_k_metrics

VALIDATION_USERS = 6000
HALF_LIVES = (0.1, 0.3, 1, 3, 10, 30, 100, np.inf)
# Where times are compared, a cheaper setting is preferred if its recall is this near the best.
NEAR_ENOUGH = 0.002
# Smaller weights change nothing, and would be slow as denormal floats.
_SMALLEST_WEIGHT = 1e-6


def _choices(keys: str, *values: tuple[float, ...]) -> list[Figures]:
    return [dict(zip(keys.split(), each, strict=True)) for each in values]


_START = {"regularization": 30, "alpha": 50, "factors": 128, "iterations": 10}
_PENALTIES = _choices("regularization alpha", (10, 20), (30, 20), (30, 50), (100, 50), (100, 150))
_SIZES = _choices(
    "factors iterations", (64, 10), (128, 5), (128, 10), (128, 20), (256, 5), (256, 10)
)
_DECAYS = [{"half_life": each} for each in HALF_LIVES[2:]]
# Decay lowers every confidence, so higher ones are tried with it.
_DECAYED_PENALTIES = _PENALTIES + _choices("regularization alpha", (100, 500), (300, 500))
_FACTORS = [{"factors": each} for each in (4, 16, 64, 256)]


def tuned_chart(bench: Bench, log: Log) -> float:
    """The half-life of recent popularity."""

    def recall(half_life: float) -> float:
        metrics = top_k_metrics(log.valid, None, log.valid.chart(half_life), VALIDATION_USERS)
        return metrics[f"recall_at_{log.valid.top}"]

    def search() -> Figures:
        return {"half_life": max(HALF_LIVES, key=recall) if log.valid.has_times else np.inf}

    return remembered(bench, f"{log.name}-chart", search)["half_life"]


def run_ials(bench: Bench, task: Task, settings: Figures) -> tuple[np.ndarray, float]:
    """The vectors and the seconds. Under a `half_life`, a pair's confidence decays."""
    rows, own, out = task.known[:, :2], dict(settings), bench.work / "ials.npy"
    if half_life := own.pop("half_life", None):
        rows = np.column_stack([rows, task.weights(half_life).clip(_SMALLEST_WEIGHT)])
    seconds = run_peer(bench, "ials", saved(bench, "ials", rows), out, own)
    return np.load(out), seconds


def _ials_metrics(
    bench: Bench, log: Log, task: Task, settings: Figures, most_users: int | None = None
) -> Figures:
    vectors, _ = run_ials(bench, task, settings)
    return top_k_metrics(task, vectors, task.chart(tuned_chart(bench, log)), most_users)


def _best_change(
    recall: Callable[[Figures], float], settings: Figures, changes: list[Figures]
) -> Figures:
    return max((settings | change for change in changes), key=recall)


def _search_ials(bench: Bench, log: Log) -> Figures:
    """One group of settings at a time."""

    def recall(trial: Figures) -> float:
        measure = partial(_ials_metrics, bench, log, log.valid, trial, VALIDATION_USERS)
        name = trial_name(log.name, "ials", settings=trial)
        return remembered(bench, name, measure)[f"recall_at_{log.valid.top}"]

    if log.valid.has_times:
        settings = _START | {"factors": 64}
        for changes in (_DECAYS, _DECAYED_PENALTIES, _FACTORS):
            settings = _best_change(recall, settings, changes)
        return settings
    settings = _best_change(recall, _START, _PENALTIES)
    enough = recall(_best_change(recall, settings, _SIZES)) - NEAR_ENOUGH
    good = (settings | size for size in _SIZES if recall(settings | size) >= enough)
    return min(good, key=lambda trial: trial["factors"] * trial["iterations"])


def peer_figures(bench: Bench, log: Log) -> Figures:
    """On the test rows. A user whom iALS does not know gets the tuned chart."""

    def measure() -> Figures:
        settings = remembered(bench, f"{log.name}-ials", partial(_search_ials, bench, log))
        figures = {
            "popularity": top_k_metrics(log.test, None, log.test.chart()),
            "ials": {"settings": settings, **_ials_metrics(bench, log, log.test, settings)},
        }
        if log.test.has_times:
            half_life = tuned_chart(bench, log)
            metrics = top_k_metrics(log.test, None, log.test.chart(half_life))
            figures["recent_popularity"] = {"half_life": half_life, **metrics}
        return figures

    return remembered(bench, f"{log.name}-peers", measure)
