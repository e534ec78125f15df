"""Which labels train and which validate: a GRAPH's own splits, or else folds of its training."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.labels import stored_labels
from stages.core.graph.options import SPLITS
from stages.core.graph.target import Known, Target
from stages.core.runtime.arrays import places_in_runs
from stages.core.runtime.errors import InputError, clip
from stages.core.tables.classes import class_numbers

_LEAST_VALID, _ENOUGH_VALID, _MOST_VALID = 30, 1000, 20_000
_FOLDS = 5
# A sample of the training labels has so many of each class, where there are.
_RARE_NODES = 20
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
    def of(cls, graph: Graph, kind: str | None, seed: int) -> "Folds":
        if "labels" not in graph.artifact.files:
            raise InputError(f"{graph.path} has no labels: give `gemb partition` --labels")
        target = Target.of_training(path := graph.checked("labels"), graph.path, kind)
        train, valid = (target.read(path, split, graph.path) for split in SPLITS[:2])
        if target.kind == "classes":
            _refuse_lone_classes(graph, target, train)
            if len(valid.nodes) and valid.values.max() < 0:
                raise InputError(
                    f"no validation label of {graph.path} is a class of its training labels: spell "
                    "them alike"
                )
        if len(valid.nodes) >= _LEAST_VALID:
            return cls(target, train, [Fold(train, valid.at_most(_MOST_VALID))], True)
        parts = _deal(target, train, seed)
        count = min(_FOLDS, -(-_ENOUGH_VALID * _FOLDS // len(parts)))
        folds = [
            Fold(train.take(parts != part), train.take(parts == part).at_most(_MOST_VALID))
            for part in range(count)
        ]
        if not (folds := [each for each in (*folds, Fold(train, valid)) if len(each.valid.nodes)]):
            raise InputError(
                f"{graph.path} has too few training labels to validate: label more nodes"
            )
        return cls(target, train, folds, False)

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


def sample_of(target: Target, train: Known, most: int) -> Known:
    """About `most` of the labels, among which no class is missing."""
    if len(train.nodes) <= most:
        return train
    is_kept = np.diff(np.arange(len(train.nodes) + 1) * most // len(train.nodes)) > 0
    if target.kind == "classes":
        order = train.values.argsort(kind="stable")
        is_kept[order[places_in_runs(train.values[order]) < _RARE_NODES]] = True
    return train.take(is_kept)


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
