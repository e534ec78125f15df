"""Recall and NDCG by user. This scorer shares no code with gemb, and judges it and its peers."""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from benchmarks.harness import Figures
from benchmarks.quality.log_sets import Task

_BATCH_USERS = 512


def _matrices(task: Task) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array]:
    """The known pairs, and the held-out ones that are new."""
    pairs = [rows[:, :2] for rows in (task.known, task.held_out)]
    shape = tuple(np.concatenate(pairs).max(axis=0) + 1)
    seen, held_out = (scipy.sparse.csr_array((np.ones(len(p), bool), p.T), shape) for p in pairs)
    return seen, held_out > seen


def list_metrics(
    task: Task, lists_of: Callable[[np.ndarray], np.ndarray], most_users: int | None = None
) -> Figures:
    """Every user with a new held-out pair counts, known or not. An unknown item is a miss."""
    _, wanted = _matrices(task)
    asked = np.random.default_rng(0).permutation(np.flatnonzero(wanted.sum(axis=1)))[:most_users]
    batches = np.array_split(asked, -(-len(asked) // _BATCH_USERS))
    hits = wanted[asked[:, None], np.concatenate(list(map(lists_of, batches)))].toarray()
    counts, discounts = wanted[asked].sum(axis=1), 1 / np.log2(np.arange(task.top) + 2)
    return {
        f"recall_at_{task.top}": (hits.sum(axis=1) / counts).mean(),
        f"ndcg_at_{task.top}": (
            hits @ discounts / discounts.cumsum()[counts.clip(1, task.top) - 1]
        ).mean(),
    }


def top_k_metrics(
    task: Task, vectors: np.ndarray | None, chart: np.ndarray, most_users: int | None = None
) -> Figures:
    """`vectors` has the known users and then the items. Any other user has the scores `chart`."""
    seen, _ = _matrices(task)
    users, _ = task.shape

    def lists_of(batch: np.ndarray) -> np.ndarray:
        scores = np.tile(chart.astype(np.float32), (len(batch), 1))
        if vectors is not None:
            scores[batch < users] = vectors[batch[batch < users]] @ vectors[users:].T
        scores[seen[batch].nonzero()] = -np.inf
        best = np.argpartition(-scores, task.top, axis=1)[:, : task.top]
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)

    return list_metrics(task, lists_of, most_users)
