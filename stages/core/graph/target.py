"""What a GRAPH's labels are to a model: one class a node, several, or a number."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.labels import stored_labels
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.memory import block_rows, blocks
from stages.core.tables.block import as_floats, is_list
from stages.core.tables.classes import MAX_CLASSES, class_numbers, look_like_measures, order_classes
from stages.core.tables.words import is_number

# So many distinct labels tell whether they are amounts.
_TELLING_LABELS = 2 * MAX_CLASSES
_MAX_AMOUNT = 1e100
_LEAST_CHANCE = 1e-7


def log_softmax(scores: np.ndarray) -> np.ndarray:
    behind = scores - scores.max(axis=1, keepdims=True)
    return behind - np.log(np.exp(behind).sum(axis=1, keepdims=True))


class Known(NamedTuple):
    """Sorted nodes, and a value for each, in the form that `Target.read` describes."""

    nodes: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Known":
        return Known(self.nodes[rows], self.values[rows])

    def at_most(self, count: int) -> "Known":
        """A fair sample, since each type's nodes are in random order."""
        return self.take(slice(None, None, max(1, -(-len(self.nodes) // count))))


@dataclass(frozen=True)
class Target:
    """`kind` is "classes", "lists" or "numbers". A model gives numbers in standard units."""

    kind: str
    classes: list[str]
    mean: float = 0.0
    spread: float = 1.0

    @classmethod
    def of_training(cls, path: Path, source: object, kind: str | None = None) -> "Target":
        """The target of a GRAPH's file of labels. Only the training labels have a say."""
        spellings: set[str] = set()
        in_lists = False
        for _, labels in stored_labels(path, "train"):
            in_lists = is_list(labels.type)
            spellings.update((labels.flatten() if in_lists else labels).unique().to_pylist())
            if len(spellings) > _TELLING_LABELS:
                break
        classes = order_classes(spellings)
        if not classes:
            raise InputError(f"{source} has no training labels: give some the split `train`")
        if len(classes) == 1:
            raise InputError(
                f"every training label of {source} is {clip(classes[0])}: label nodes of a second "
                "class too"
            )
        if kind == "numbers" or (kind is None and _are_amounts(classes)):
            if in_lists:
                raise InputError(
                    f"{source} has several numbers for a node: keep one or, if they name classes, "
                    "give --classes"
                )
            return cls._of_amounts(path, source)
        if len(classes) > MAX_CLASSES:
            raise InputError(f"{source} has more than {MAX_CLASSES} classes, the limit: merge some")
        return cls("lists" if in_lists else "classes", classes)

    @classmethod
    def _of_amounts(cls, path: Path, source: object) -> "Target":
        parts = [amounts(labels, source) for _, labels in stored_labels(path, "train")]
        values = np.concatenate(parts)
        return cls("numbers", [], float(values.mean()), float(values.std()) or 1.0)

    @classmethod
    def stored_in(cls, meta: dict[str, Any]) -> "Target | None":
        if "target" in meta:
            return cls(classes=meta["classes"], **meta["target"])
        return cls("classes", meta["classes"]) if meta.get("classes") else None

    @property
    def meta(self) -> dict[str, Any]:
        own = {"kind": self.kind, "mean": self.mean, "spread": self.spread}
        return {"classes": self.classes, "target": own}

    @property
    def width(self) -> int:
        """How many scores a model gives a node."""
        return len(self.classes) or 1

    def read(self, path: Path, split: str, source: object) -> Known:
        """A value is a class's number (-1 if unknown), packed bits, or a standardised amount."""
        parts = [(nodes, self._values(each, source)) for nodes, each in stored_labels(path, split)]
        if not parts:
            kind = pa.list_(pa.string()) if self.kind == "lists" else pa.string()
            return Known(np.zeros(0, np.int32), self._values(pa.array([], kind), source))
        return Known(*map(np.concatenate, zip(*parts, strict=True)))

    def _values(self, labels: pa.Array, source: object) -> np.ndarray:
        if self.kind == "numbers":
            return ((amounts(labels, source) - self.mean) / self.spread).astype(np.float32)
        encoded = (labels.flatten() if self.kind == "lists" else labels).dictionary_encode()
        numbers = class_numbers(encoded.dictionary.to_pylist(), self.classes).astype(np.int32)
        numbers = numbers[encoded.indices.to_numpy()]
        if self.kind == "classes":
            return numbers
        # The last column takes the labels that no training node has.
        bits = np.zeros((len(labels), self.width + 1), bool)
        bits[np.repeat(np.arange(len(labels)), labels.value_lengths()), numbers] = True
        return np.packbits(bits[:, :-1], axis=1)

    def rows(self, values: np.ndarray) -> np.ndarray:
        """What a perfect model would expect: a 1 for each of a node's classes, or its amount."""
        if self.kind == "classes":
            return (values[:, None] == np.arange(self.width)).astype(np.float32)
        if self.kind == "lists":
            return np.unpackbits(values, axis=1, count=self.width).astype(np.float32)
        return values[:, None]

    def mean_row(self, values: np.ndarray) -> np.ndarray:
        """Each class's share of these labels, or their mean."""
        spans = blocks(0, len(values), block_rows(4 * self.width))
        sums = [self.rows(values[slice(*span)]).sum(axis=0, dtype=np.float64) for span in spans]
        return np.sum(sums, axis=0) / len(values)

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Log-probabilities by class, or one column of numbers in the labels' own units."""
        scores = scores.astype(np.float64, copy=False)
        if self.kind == "numbers":
            return scores * self.spread + self.mean
        return log_softmax(scores) if self.kind == "classes" else -np.logaddexp(0, -scores)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        """Scores in the form of `rows`, in which they can be averaged."""
        return (scores if self.kind == "numbers" else np.exp(self.outputs(scores))).astype("f")

    def scores(self, expected: np.ndarray) -> np.ndarray:
        """The inverse of `expected`."""
        if self.kind == "numbers":
            return expected
        chances = expected.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return np.log(chances) - (np.log1p(-chances) if self.kind == "lists" else 0)


def _are_amounts(spellings: list[str]) -> bool:
    """They may be written like `1,000.5`. A few that are no number are slips, and no classes."""
    values = as_floats(pa.array(spellings), np.float64, None).tolist()
    pairs = zip(spellings, values, strict=True)
    plain = [text if is_number(text) else str(value) for text, value in pairs]
    numbers = list(filter(is_number, plain))
    return 2 * len(numbers) > len(spellings) and look_like_measures(numbers)


def amounts(labels: pa.Array, source: object) -> np.ndarray:
    values = as_floats(labels, np.float64, None)
    if not (is_sound := np.abs(values) <= _MAX_AMOUNT).all():
        others = clip_all(pc.unique(labels.filter(~is_sound))[:4].to_pylist(), 3)
        raise InputError(
            f"{source} has labels that are numbers, and also {others}: leave those labels empty "
            "or, if all name classes, give --classes"
        )
    return values
