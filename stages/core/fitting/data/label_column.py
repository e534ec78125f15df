"""A block's labels: numbers, classes, or lists of classes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.tables.block import Block, is_list
from stages.core.tables.classes import label_lists, several_labels

# Beyond this, a sum of squares could overflow.
MAX_MAGNITUDE = 1e100
_NOT_FINITE = r"(?i)^[+-]?(nan|inf|infinity)$"


def as_numbers(block: Block) -> pa.Array:
    numbers = block.numbers("label", np.float64)
    if numbers.ndim > 1 or np.abs(numbers).max() > MAX_MAGNITUDE:
        raise InputError(f"{block.source}: give one label a row, below {MAX_MAGNITUDE:g}")
    return pa.array(numbers)


def as_classes(block: Block, commas: bool, remedy: str) -> pa.Array:
    """With `commas`, as in LIBSVM text, `1,3` is two labels. `remedy` is for several labels."""
    if is_list(block["label"].type):
        raise several_labels(block.source, remedy)
    labels = block.text("label")
    if commas and (row := _first_match(labels, r"^[-+.\d]+,")) is not None:
        raise block.error(row, f"{clip(labels[row])} is not one label: {remedy}")
    return _texts(block, f"{_NOT_FINITE}|^$")


def as_lists(block: Block, commas: bool) -> pa.Array:
    column = pc.split_pattern(block["label"], ",") if commas else block["label"]
    if is_list(column.type) and column.null_count:
        row = pc.index(column.is_null(), True).as_py()
        raise block.error(row, "the labels are missing: give an empty list, or drop the row")
    rows, owners = replace(block, columns={"label": column}).each("label")
    return label_lists(_texts(rows, _NOT_FINITE), owners, len(block))


def _texts(block: Block, not_a_label: str) -> pa.Array:
    labels = block.text("label")
    if (row := _first_match(labels, not_a_label)) is not None:
        if not labels[row].as_py():
            raise block.missing(row, "label")
        raise block.error(
            row, f"the label is {clip(labels[row])}: give the row its class, or drop it"
        )
    return labels


def _first_match(labels: pa.Array, pattern: str) -> int | None:
    distinct = labels.unique()
    found = distinct.filter(pc.match_substring_regex(distinct, pattern))
    return pc.index(labels, found[0]).as_py() if len(found) else None
