"""LIBSVM text: `label index:value ...` on each line."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.fitting.data import libsvm_kernel as scanner
from stages.core.runtime.arrays import owners_of, pack
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.feature_rows import Matrix, narrowed
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.runtime.share import Share
from stages.core.tables.block import Block
from stages.core.tables.lines import count_lines, ended, read_chunks
from stages.core.tables.paths import source_name
from stages.core.tables.words import is_number

# The widest set of the LIBSVM collection, kdd2012, has 55 million.
MAX_INDEX = 2**26


def read_libsvm(
    path: Path,
    share: Share,
    part: range | None,
    line: int,
    lists: bool = False,
    encoding: str | None = None,
) -> Iterator[tuple[Block, Matrix]]:
    """Labels and features, with indices as the file gives them. `part` starts at `line`.

    With `lists` a label may be several, between commas.
    """
    for first_line, data in read_chunks(path, BLOCK_BYTES, part, line, encoding):
        labels, features = _parse(source_name(path), ended(data), first_line, share)
        if len(labels):
            _refuse_odd_labels(labels, features, lists)
            yield labels, features


def _parse(source: str, data: bytes, first_line: int, share: Share) -> tuple[Block, Matrix]:
    # Pages that are never written cost nothing, so each array has room for the worst case.
    most_rows, most_pairs = count_lines(data), len(data) // 4 + 1
    lines, starts = np.empty(most_rows, np.int64), np.zeros(most_rows + 1, np.int64)
    label_starts, label_bytes = np.zeros(most_rows + 1, np.int32), np.empty(len(data), np.uint8)
    columns, values = np.empty(most_pairs, np.uint32), np.empty(most_pairs)
    remainder = (share.reader - first_line + 1) % share.readers
    outputs = lines, label_starts, label_bytes, starts, columns, values
    text = np.frombuffer(data, np.uint8)
    rows, state, at = scanner.scan(text, remainder, share.readers, MAX_INDEX, *outputs)
    if state not in (scanner.SOUND, scanner.UNORDERED):
        raise _fault(f"{source}, line {first_line + count_lines(data[:at])}", state, data[at:])
    buffers = map(pa.py_buffer, (label_starts, label_bytes[: label_starts[rows]].copy()))
    labels = pa.StringArray.from_buffers(rows, *buffers)
    block = Block(source, "line", lines[:rows] + first_line, {"label": labels})
    columns = columns[: starts[rows]].copy()
    width = int(columns.max()) + 1 if len(columns) else 0
    features = Matrix(starts[: rows + 1], columns, narrowed(values[: starts[rows]]), width)
    if state == scanner.UNORDERED:
        _refuse_repeats(block, features)
    return block, features


def _fault(where: str, state: int, rest: bytes) -> InputError:
    word = clip(rest.split(maxsplit=1)[0].decode())
    causes = {
        scanner.BAD_PAIR: f"{word} is not a pair of an index from 0 up and a value: write it like "
        "7:0.5, or begin a comment with #",
        scanner.BAD_VALUE: f"the value in {word} is not a finite number: write it like 7:0.5",
        scanner.BAD_INDEX: f"the index in {word} is past the limit of {MAX_INDEX}: number the "
        "features from 1, or hash them into fewer",
    }
    return InputError(f"{where}: {causes[state]}")


def _refuse_repeats(block: Block, features: Matrix) -> None:
    keys = np.sort(pack(owners_of(features.starts), features.columns))
    if len(repeats := keys[1:][keys[1:] == keys[:-1]]):
        row, index = divmod(int(repeats[0]), 1 << 32)
        raise block.error(row, f"the index {index} comes twice: keep one value")


def _refuse_odd_labels(block: Block, features: Matrix, lists: bool) -> None:
    labels = block["label"]
    distinct = labels.unique()
    pattern = r"^[-+.\d]+(;|,.*[:;])" if lists else r"^[-+.\d]+[,;]"
    if (listed := pc.match_substring_regex(distinct, pattern)).true_count:
        row = pc.index(labels, distinct.filter(listed)[0]).as_py()
        raise block.error(
            row, f"{clip(labels[row])} is not one label: give one, and spaces between the pairs"
        )
    # A title or a total would pass for a row that has no features.
    bare = np.diff(features.starts) == 0
    if bare.any() and not bare.all() and is_number(labels[int(bare.argmin())].as_py()):
        for label in labels.filter(bare).unique():
            if not is_number(label.as_py().partition(",")[0]):
                raise block.error(
                    pc.index(labels, label).as_py(),
                    f"{clip(label)} is not a row of data: remove the line, or begin it with #",
                )
