"""What the readers of named formats share. Each is a `Table` of head, tail and what else it has."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.share import WHOLE, Share
from stages.core.tables.block import Block
from stages.core.tables.dialect import SPACED_MARK, unclear_comment
from stages.core.tables.lines import TextFile, split_lines
from stages.core.tables.options import TextFormat


def matching(lines: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(lines, pattern).to_numpy(False)


class FormatReader:
    """`roles` are the columns that are read unless `--columns` chooses."""

    # The text flags that the format leaves open.
    flags: tuple[str, ...] = ()

    def __init__(self, file: TextFile, asked: TextFormat) -> None:
        self.source = file.source
        self.header: list[str] | None = ["head", "tail"]
        self.roles = {"head": 0, "tail": 1}
        self.width = 2
        self.sample: list[list[str]] = []
        self.skipped_lines = 0
        self._file, self._asked = file, asked

    def add_column(self, name: str, role: str | None) -> None:
        self.header = [*(self.header or []), name]
        if role:
            self.roles[role] = self.width
        self.width += 1

    def blocks(self, columns: Sequence[int], share: Share = WHOLE) -> Iterator[Block]:
        assert share == WHOLE
        for first_line, data in self._file.chunks():
            lines, numbers = split_lines(data, first_line)
            lines = pc.ascii_trim_whitespace(lines)
            block = Block(self.source, "line", numbers, [lines])
            block = block.filter(pc.not_equal(lines, "").to_numpy(False))
            if len(block := block.filter(~self._comments(block))):
                yield from filter(len, self._parse(block, columns))

    def _comments(self, lines: Block) -> np.ndarray:
        return matching(lines.columns[0], "^[#%]")

    def _comments_unless(self, lines: Block, like_a_row: str) -> np.ndarray:
        """For formats in which a name may be a hashtag."""
        text, asked = lines.columns[0], self._asked.comments
        marked = matching(text, "^[#%]") & (asked is not False)
        if asked is None and marked.any():
            unclear = marked & matching(text, like_a_row) & ~matching(text, SPACED_MARK)
            if unclear.any():
                row = int(unclear.argmax())
                raise unclear_comment(self.source, lines.numbers_in_file[row], text[row].as_py())
        return marked

    def _parse(self, lines: Block, columns: Sequence[int]) -> Iterator[Block]:
        """Split a block of whole lines into blocks of the wanted `columns`."""
        raise NotImplementedError


def fields_of(lines: Block, pattern: str, expected: str) -> list[pa.Array]:
    """The named groups of `pattern`, which every line must match."""
    found = pc.extract_regex(lines.columns[0], pattern)
    if found.null_count:
        raise bad_line(lines, found.is_null().to_numpy(False), expected)
    return found.flatten()


def bad_line(lines: Block, wrong: np.ndarray, expected: str) -> InputError:
    row = int(wrong.argmax())
    return lines.error(row, f"{clip(lines.columns[0][row])} is not {expected}")
