"""Which labels train and which validate: a GRAPH's own splits, or else folds of its training."""

from bisect import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.labels import stored_labels
from stages.core.graph.options import SPLITS
from stages.core.graph.seen import node_keys, seen_labels
from stages.core.graph.target import Known, Target
from stages.core.runtime.arrays import places_in_runs
from stages.core.runtime.errors import InputError, clip
from stages.core.tables.classes import class_numbers

_LEAST_VALID, _ENOUGH_VALID = 30, 1000
# `--memory` has so many bytes for each validation label, whose rows take about a tenth of that.
_VALID_BYTES, _VALID_BYTES_A_CLASS = 32_000, 1000
_FOLDS = 5
_NEVER = -1
# Among more classes than this, some that have one node are only the tail of the distribution.
_FEW_CLASSES = 10


class Fold(NamedTuple):
    train: Known
    valid: Known


@dataclass(frozen=True)
class Folds:
    """Unless the graph's own split `is_given`, the route is fitted once more, on all of `train`."""

    target: Target
    train: Known
    folds: list[Fold]
    is_given: bool

    @classmethod
    def of(cls, graph: Graph, kind: str | None, seed: int, memory: int) -> "Folds":
        if "labels" not in graph.artifact.files:
            raise InputError(f"{graph.path} has no labels: give `gemb partition` --labels")
        target = Target.of_training(path := graph.checked("labels"), graph.path, kind)
        train, valid = (target.read(path, split, graph.path) for split in SPLITS[:2])
        if target.kind == "classes":
            _refuse_lone_classes(graph, target, train)
        most = max(_ENOUGH_VALID, memory // (_VALID_BYTES + _VALID_BYTES_A_CLASS * target.width))
        if len(valid.nodes) >= _LEAST_VALID:
            return cls(target, train, [Fold(train, valid.at_most(most))], True)
        parts = _deal(target, train, seed)
        count = min(_FOLDS, -(-_ENOUGH_VALID * _FOLDS // len(parts)))
        folds = [
            Fold(train.take(parts != part), train.take(parts == part).at_most(most))
            for part in range(count)
        ]
        if not (folds := [each for each in (*folds, Fold(train, valid)) if len(each.valid.nodes)]):
            raise InputError(
                f"{graph.path} has too few training labels to validate: label more nodes"
            )
        return cls(target, train, folds, False)

    def check_unseen(self, graph: Graph) -> None:
        """Features that come from a MODEL may have learnt some labels."""
        if not len(seen := seen_labels(graph)):
            return
        nodes = np.concatenate([each.valid.nodes for each in self.folds])
        if count := int(np.isin(node_keys(graph, np.sort(nodes)), seen).sum()):
            raise InputError(
                f"the features of {graph.path} have learnt {count} of the labels that would "
                "validate: give those nodes the split `train`, and others the split `valid`"
            )

    @property
    def values(self) -> np.ndarray:
        """The validation labels, fold after fold."""
        return np.concatenate([each.valid.values for each in self.folds])

    @property
    def lone_classes(self) -> list[str]:
        """Those with one training node, from which little can be learnt."""
        counts = np.bincount(self.train.values) if self.target.kind == "classes" else np.zeros(0)
        return [self.target.classes[each] for each in np.flatnonzero(counts == 1)]

    @property
    def method(self) -> str:
        if self.is_given:
            return "split"
        return "cross-validation" if len(self.folds) > 1 else "holdout"


def sample_of(target: Target, train: Known, most: int) -> tuple[Known, np.ndarray]:
    """About `most` of the labels, and the share of each class that they have.

    Only the commonest classes are thinned, so a rare one keeps all of its nodes.
    """
    if target.kind != "classes" or len(train.nodes) <= most:
        return train.at_most(most), np.ones(target.width)
    counts = np.bincount(train.values, minlength=target.width)
    cap = bisect(range(1, most + 1), most, key=lambda cap: counts.clip(max=cap).sum())
    shares = max(1, cap) / counts.clip(max(1, cap))
    order = train.values.argsort(kind="stable")
    places, own = places_in_runs(train.values[order]), shares[train.values[order]]
    return train.take(np.sort(order[np.ceil((places + 1) * own) > np.ceil(places * own)])), shares


def _deal(target: Target, train: Known, seed: int) -> np.ndarray:
    """Each label's fold. Every fold leaves two classes or more to train on."""
    order = np.random.default_rng(seed).permutation(len(train.nodes))
    if target.kind == "classes":
        order = order[train.values[order].argsort(kind="stable")]
    parts = np.empty(len(order), np.int8)
    parts[order] = np.arange(len(order)) % _FOLDS
    if target.kind == "classes":
        parts[np.bincount(train.values)[train.values] == 1] = _NEVER
    elif target.kind == "lists":
        parts[np.unpackbits(train.values[:, :1], axis=1, count=2).argmax(axis=0)] = _NEVER
    return parts


def _refuse_lone_classes(graph: Graph, target: Target, train: Known) -> None:
    """Among few classes, one with one node is a slip. If most are so, they are no classes."""
    is_lone = np.bincount(train.values) == 1
    for split in SPLITS[1:] if is_lone.any() else ():
        for _, labels in stored_labels(graph.checked("labels"), split):
            numbers = class_numbers(labels.unique().to_pylist(), target.classes)
            is_lone[numbers[numbers >= 0]] = False
    if is_lone.any() and (target.width <= _FEW_CLASSES or is_lone.mean() > 0.5):
        others = f" (as for {is_lone.sum() - 1} more)" if is_lone.sum() > 1 else ""
        raise InputError(
            f"only one node of {graph.path} has the class {clip(target.classes[is_lone.argmax()])}"
            f"{others}: label another, merge the class or drop it, or for amounts give --numbers"
        )
