"""Vectors as word2vec text, which `gemb export` writes as .vec: two counts, then the rows."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.share import Share
from stages.core.tables.block import Block
from stages.core.tables.lines import TextFile, split_lines
from stages.core.tables.options import TextFormat
from stages.core.tables.table import Table


def is_word2vec(file: TextFile) -> bool:
    """Two counts above rows of one value could as well be a row, so there the suffix must tell."""
    top = re.match(r"[0-9]{1,18} ([0-9]{1,9}) *\n(.*)", file.top)
    if not top or top[2].rstrip(" ").count(" ") != int(top[1]):
        return False
    return int(top[1]) > 1 or file.suffix == ".vec"


class Word2vecTable(Table):
    def __init__(self, file: TextFile, _: TextFormat) -> None:
        self._file, (counts, *lines) = file, file.top.splitlines()
        self._declared, self._dim = map(int, counts.split())
        words = [line.partition(" ")[0] for line in lines]
        super().__init__(file.source, ["node", "value"], [words, [""] * len(words)])

    def find_types(self, types: Sequence[str]) -> None:
        """If the first word is like `user:7`, with one of `types`, that becomes a column."""
        prefix, colon, _ = self.sample[0][0].partition(":")
        if colon and prefix.replace("%20", " ") in types:
            self.titles.append("type")
            self.sample.append([prefix])

    def _read(self, columns: dict[str, int], share: Share) -> Iterator[Block]:
        rows = 0
        for first_line, data in self._file.chunks():
            lines, numbers = split_lines(data, first_line)
            lines = pc.ascii_rtrim(lines, " \n")
            keep = (numbers > 1) & pc.not_equal(lines, "").to_numpy(False)
            block = Block(self.source, "line", numbers, {"line": lines}).filter(keep)
            parsed, rows = self._parse(block), rows + len(block)
            own = {role: parsed[index] for role, index in columns.items()}
            yield Block(self.source, "line", block.numbers_in_file, own)
        if rows != self._declared:
            raise InputError(
                f"{self.source} declares {self._declared} rows and has {rows}: it is cut short or "
                "was edited, so copy it again or mend its first line"
            )

    def _parse(self, block: Block) -> list[pa.Array]:
        fields, dim = pc.split_pattern(block["line"], " "), self._dim
        if (wrong := fields.value_lengths().to_numpy() != dim + 1).any():
            raise block.error(int(wrong.argmax()), f"not a word and {dim} values: mend the line")
        is_word = np.arange(len(block) * (dim + 1)) % (dim + 1) == 0
        words, values = (fields.flatten().filter(mask) for mask in (is_word, ~is_word))
        if self._file.suffix == ".vec":
            words = pc.replace_substring(words, "%20", " ")
            words = pc.replace_substring_regex(words, "%25(2[05])", r"%\1")
        vectors = pa.FixedSizeListArray.from_arrays(values, dim)
        if "type" not in self.titles:
            return [words, vectors]
        found = pc.extract_regex(words, "^(?P<type>[^:]*):(?P<node>.*)")
        if (row := pc.index(found.is_null(), True).as_py()) >= 0:
            raise block.error(
                row, f"{clip(words[row])} has no type, as the others do: put it first"
            )
        return [found.field("node"), vectors, found.field("type")]
