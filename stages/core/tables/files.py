"""Opening the tables at the paths that a user gave."""

import re
from pathlib import Path

from stages.core.runtime.errors import InputError, clip_all
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.tables.block import Table
from stages.core.tables.lines import TextFile, plain_suffix, read_chunks
from stages.core.tables.options import TextFormat
from stages.core.tables.parquet import ParquetTable
from stages.core.tables.text import TextTable
from stages.core.tables.words import role_of

_LIBSVM_ROW = re.compile(
    rb"(?im)^[ \t]*(?:[^\s#]++[ \t]++)?(?:(?:\d++|qid):[^\s:;#]*+[ \t]*+)++(?:#.*)?$"
)
_LABEL_HEADER = re.compile(rb'(?im)^(?![ \t]*#)(?:.*[ \t,;|])?"?(?:label|class)"?(?:[\s,;|]|$)')


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(5) == b"PAR1\x15"


def is_libsvm(path: Path) -> bool:
    """By the name if it tells, and else by the first lines. A pipe cannot be read twice."""
    suffix = plain_suffix(path)
    if is_parquet(path) or suffix in (".csv", ".tsv"):
        return False
    if suffix in (".svm", ".libsvm") or not path.is_file():
        return True
    top = next(read_chunks(path, BLOCK_BYTES), (1, b""))[1]
    row = _LIBSVM_ROW.search(top)
    return bool(row and not _LABEL_HEADER.search(top, 0, row.start()))


def open_table(path: Path, asked: TextFormat, block_bytes: int = BLOCK_BYTES) -> Table:
    if is_parquet(path):
        return ParquetTable(path, block_bytes)
    return TextTable(TextFile(path, block_bytes, asked.skip_lines, asked.comments), asked)


def find_column(table: Table, role: str) -> int | None:
    """The column that the header names for `role`: by that very word, or else by a synonym."""
    names = [name.lower() for name in table.header or []]
    found = [index for index, name in enumerate(names) if name == role] or [
        index for index, name in enumerate(names) if role_of(name) == role
    ]
    if len(found) > 1:
        raise InputError(
            f"{table.source}: each of {clip_all(names[index] for index in found)} could be the "
            f"{role}: name just one column `{role}`"
        )
    return found[0] if found else None
