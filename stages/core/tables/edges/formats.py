"""What the readers of named formats share. Each is a `Table` of head, tail and what else it has."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.share import Share
from stages.core.tables.block import Block, matching
from stages.core.tables.dialect import SPACED_MARK
from stages.core.tables.header import unclear_comment
from stages.core.tables.lines import TextFile, split_lines
from stages.core.tables.options import TextFormat
from stages.core.tables.table import Table


class FormatReader(Table):
    def __init__(self, file: TextFile, asked: TextFormat) -> None:
        roles = {"head": 0, "tail": 1}
        super().__init__(file.source, list(roles), [[], []], roles=roles, preface=file.preface)
        self._file, self._asked = file, asked

    def add_column(self, title: str, role: str | None) -> None:
        if role:
            self.roles[role] = self.width
        self.titles.append(title)
        self.sample.append([])

    def _read(self, columns: dict[str, int], share: Share) -> Iterator[Block]:
        for first_line, data in self._file.chunks():
            lines, numbers = split_lines(data, first_line)
            lines = pc.ascii_trim_whitespace(lines)
            block = Block(self.source, "line", numbers, {"line": lines})
            block = block.filter(pc.not_equal(lines, "").to_numpy(False))
            if len(block := block.filter(~self._comments(block))):
                yield from self._parse(block, columns)

    def _comments(self, lines: Block) -> np.ndarray:
        return matching(lines["line"], "^[#%]")

    def _comments_unless(self, lines: Block, like_a_row: str) -> np.ndarray:
        """For formats in which a name may be a hashtag."""
        text, asked = lines["line"], self._asked.comments
        marked = matching(text, "^[#%]") & (asked is not False)
        if asked is None and marked.any():
            unclear = marked & matching(text, like_a_row) & ~matching(text, SPACED_MARK)
            if unclear.any():
                row = int(unclear.argmax())
                raise unclear_comment(self.source, lines.numbers_in_file[row], text[row].as_py())
        return marked

    def _parse(self, lines: Block, columns: dict[str, int]) -> Iterator[Block]:
        """Split a block of whole lines into blocks of the wanted `columns`."""
        raise NotImplementedError


def with_fields(lines: Block, fields: list[pa.Array], columns: dict[str, int]) -> Block:
    own = {role: fields[index] for role, index in columns.items()}
    return Block(lines.source, lines.unit, lines.numbers_in_file, own)


def fields_of(lines: Block, pattern: str, expected: str) -> list[pa.Array]:
    """The named groups of `pattern`, which every line must match."""
    found = pc.extract_regex(lines["line"], pattern)
    if found.null_count:
        raise bad_line(lines, found.is_null().to_numpy(False), expected)
    return found.flatten()


def bad_line(lines: Block, wrong: np.ndarray, expected: str) -> InputError:
    row = int(wrong.argmax())
    return lines.error(row, f"{clip(lines['line'][row])} is not {expected}")
