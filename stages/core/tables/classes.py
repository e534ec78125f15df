"""Labels as classes: which spellings are one class, and in what order the classes stand."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError
from stages.core.tables.words import is_number

MAX_CLASSES = 10_000
_FEW_CLASSES = 20
_CODE = re.compile(r"0\d")


def _is_decimal(label: str) -> bool:
    return is_number(label) and "," not in label


def class_key(label: str) -> str:
    """`+1`, `1` and `1.0` are one class. `01` is another, since it may be a code."""
    if not _is_decimal(label):
        return label
    if label.lstrip("+-").isdecimal() or not float(label).is_integer():
        return label.removeprefix("+")
    return str(int(float(label)))


def too_many_classes(source: str) -> InputError:
    return InputError(
        f"{source} has too many distinct labels for classes (the limit is {MAX_CLASSES}): give "
        "--loss squared to fit them as numbers"
    )


def several_labels(source: str, remedy: str) -> InputError:
    return InputError(
        f"{source} has lists of labels: {remedy}; --exact-names takes each field whole"
    )


class Spellings:
    """Numbers the labels of one reader as it meets them, and raises `excess` past `limit`."""

    def __init__(self, excess: InputError, limit: int = MAX_CLASSES) -> None:
        self._excess, self._limit = excess, limit
        self._numbers: dict[str, int] = {}

    @property
    def seen(self) -> list[str]:
        return list(self._numbers)

    def number(self, labels: pa.Array) -> np.ndarray:
        encoded, known = labels.dictionary_encode(), self._numbers
        numbers = [known.setdefault(label, len(known)) for label in encoded.dictionary.to_pylist()]
        if len(known) > self._limit:
            raise self._excess
        return np.array(numbers, np.int32)[encoded.indices.to_numpy()]


def label_lists(labels: pa.Array, owners: np.ndarray, rows: int) -> pa.Array:
    """A list for each row, from labels and their ascending rows. Empty labels are left out."""
    given = pc.not_equal(labels, "").to_numpy(False)
    offsets = owners[given].searchsorted(np.arange(rows + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, labels.filter(given))


def order_classes(spellings: Iterable[str]) -> list[str]:
    """One spelling for each class: by value if all are numbers, and else by text."""
    classes = sorted({class_key(each): each for each in sorted(spellings, reverse=True)}.values())
    return sorted(classes, key=float) if all(map(_is_decimal, classes)) else classes


def class_numbers(spellings: Iterable[str], classes: list[str]) -> np.ndarray:
    """Each spelling's place among the classes, or -1."""
    places = {class_key(label): place for place, label in enumerate(classes)}
    return np.array([places.get(class_key(each), -1) for each in spellings], np.int64)


def look_like_measures(classes: list[str]) -> bool:
    """Whether labels are likelier amounts than names: fractions, or many that do not count up."""
    if len(classes) <= 2 or not all(is_number(each) and not _CODE.match(each) for each in classes):
        return False
    values = [float(each.replace(",", ".")) for each in classes]
    if not all(each.is_integer() for each in values):
        return True
    counts_up = min(values) in (-1, 0, 1) and max(values) < 2 * len(values)
    return len(values) > _FEW_CLASSES and not counts_up
