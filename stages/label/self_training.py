"""Self-training: where labels are few, a model's surer guesses join them for a second fit."""

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.target import Known, log_softmax
from stages.core.runtime.arrays import places_in_runs
from stages.core.sampling.requests import FEW_LABELS
from stages.label.folds import Folds

# All guesses together weigh this many times as much as the true labels.
GUESS_WEIGHT = 3
_SURER_SHARE = 0.8
_MOST_NODES = 8000
# A commoner class would get nearly all the guesses, and the others would seem rarer than they are.
_MOST_COMMON = 0.6


def nodes_to_guess(graph: Graph, folds: Folds) -> np.ndarray | None:
    """A sample of the labelled types' nodes with no training label, if those are the most."""
    labelled = folds.train.nodes
    if folds.target.kind != "classes" or len(labelled) >= FEW_LABELS:
        return None
    if folds.target.mean_row(folds.train.values).max() > _MOST_COMMON:
        return None
    spans = [graph.layout.type_range(each) for each in np.unique(graph.layout.type_of(labelled))]
    step = -(-sum(stop - start for start, stop in spans) // _MOST_NODES)
    nodes = np.setdiff1d(np.concatenate([np.arange(*span, step) for span in spans]), labelled)
    return nodes if len(nodes) >= GUESS_WEIGHT * len(labelled) else None


def with_guesses(train: Known, nodes: np.ndarray, scores: np.ndarray) -> Known:
    """Each class gives the same share of its guesses. True labels are repeated, to keep weight."""
    guesses = scores.argmax(axis=1)
    order = np.lexsort((-log_softmax(scores).max(axis=1), guesses))
    ordered = guesses[order]
    kept = order[places_in_runs(ordered) < _SURER_SHARE * np.bincount(ordered)[ordered]]
    repeats = max(1, round(len(kept) / (GUESS_WEIGHT * len(train.nodes))))
    both = Known(
        np.append(train.nodes.repeat(repeats), nodes[kept]),
        np.append(train.values.repeat(repeats), guesses[kept].astype(train.values.dtype)),
    )
    return both.take(both.nodes.argsort(kind="stable"))
