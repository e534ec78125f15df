"""Vectors as word2vec text, which `gemb export` writes as .vec: two counts, then the rows."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.tables.block import Block
from stages.core.tables.lines import TextFile, split_lines


def is_word2vec(file: TextFile) -> bool:
    """Two counts above rows of one value could as well be a row, so there the suffix must tell."""
    top = re.match(r"[0-9]{1,18} ([0-9]{1,9}) *\n(.*)", file.top)
    if not top or top[2].rstrip(" ").count(" ") != int(top[1]):
        return False
    return int(top[1]) > 1 or file.suffix == ".vec"


def words_have_types(file: TextFile, types: Sequence[str]) -> bool:
    """Whether the first word is like `user:7`, with one of `types` before the colon."""
    prefix, colon, _ = file.top.split("\n")[1].split(" ")[0].partition(":")
    return bool(colon) and prefix.replace("%20", " ") in types


def read_word2vec(file: TextFile, types: Sequence[str], title: str) -> Iterator[Block]:
    """Blocks of the node, its type if there are `types`, and a list of values.

    `title` is the word for a type in a message.
    """
    declared, dim = map(int, file.top.partition("\n")[0].split())
    rows = 0
    for first_line, data in file.chunks():
        lines, numbers = split_lines(data, first_line)
        lines = pc.ascii_rtrim(lines, " \n")
        keep = (numbers > 1) & pc.not_equal(lines, "").to_numpy(False)
        block = Block(file.source, "line", numbers, [pc.split_pattern(lines, " ")]).filter(keep)
        if len(block):
            yield _parse(block, dim, types, title, escaped=file.suffix == ".vec")
            rows += len(block)
    if rows != declared:
        raise InputError(
            f"{file.source} declares {declared} rows and has {rows}: it is cut short or was "
            "edited, so copy it again or mend its first line"
        )


def _parse(block: Block, dim: int, types: Sequence[str], title: str, escaped: bool) -> Block:
    fields = block.columns[0]
    if (wrong := fields.value_lengths().to_numpy() != dim + 1).any():
        raise block.error(int(wrong.argmax()), f"not a word and {dim} values: mend the line")
    is_word = np.arange(len(block) * (dim + 1)) % (dim + 1) == 0
    words, values = (fields.flatten().filter(mask) for mask in (is_word, ~is_word))
    if escaped:
        words = pc.replace_substring(words, "%20", " ")
        words = pc.replace_substring_regex(words, "%25(2[05])", r"%\1")
    keys = [words]
    if types:
        found = pc.extract_regex(words, "^(?P<type>[^:]*):(?P<node>.*)")
        if (row := pc.index(found.is_null(), True).as_py()) >= 0:
            raise block.error(
                row, f"{clip(words[row])} has no {title}: put that first, like {types[0]}:7"
            )
        keys = found.flatten()[::-1]
    vectors = pa.FixedSizeListArray.from_arrays(values, dim)
    return Block(block.source, block.unit, block.numbers_in_file, [*keys, vectors])
