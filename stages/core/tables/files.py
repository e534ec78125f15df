"""The one way from the paths that a user gave to tables, whatever their format."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.tables.dialect import rough_fields
from stages.core.tables.edges.adjlist import AdjacencyReader, has_ragged_lists, is_adjlist
from stages.core.tables.edges.mtx import MatrixReader, is_mtx
from stages.core.tables.edges.networkx import NetworkxReader, is_networkx
from stages.core.tables.edges.ntriples import TripleReader, is_ntriples
from stages.core.tables.faults import LayoutError, NoRowsError
from stages.core.tables.foreign import refuse_text
from stages.core.tables.header import Hints, names_columns
from stages.core.tables.jsonl import JsonTable, is_jsonl
from stages.core.tables.lines import TextFile, plain_suffix, read_chunks
from stages.core.tables.options import TextFormat
from stages.core.tables.parquet import ParquetTable
from stages.core.tables.paths import list_files, open_random
from stages.core.tables.splits import file_keys
from stages.core.tables.table import Table
from stages.core.tables.text import TextTable
from stages.core.tables.word2vec import Word2vecTable, is_word2vec

# For each format, the sign that leaves no doubt of it, and its reader.
_FORMATS: dict[str, tuple[Callable[[TextFile], bool], Callable[[TextFile, TextFormat], Table]]] = {
    "jsonl": (is_jsonl, lambda file, _: JsonTable(file)),
    "mtx": (is_mtx, MatrixReader),
    "adjlist": (is_adjlist, AdjacencyReader),
    "ntriples": (is_ntriples, TripleReader),
    "networkx": (is_networkx, NetworkxReader),
    "word2vec": (is_word2vec, Word2vecTable),
}
EDGE_FORMATS = ("jsonl", "mtx", "adjlist", "ntriples", "networkx")
_LIBSVM_ROW = re.compile(
    rb"(?im)^[ \t]*(?:[^\s#]++[ \t]++)?(?:(?:\d++|qid):[^\s:;#]*+[ \t]*+)++(?:#.*)?$"
)
_LABEL_HEADER = re.compile(rb'(?im)^(?![ \t]*#)(?:.*[ \t,;|])?"?(?:label|class)"?(?:[\s,;|]|$)')
_COUNT_ABOVE_NUMBERS = re.compile(r"\s*\d+ *\n(?:\d+[ \t]+\d+[ \t]+\d+ *\n)+\s*\Z")


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    if not path.is_file() or plain_suffix(path) in (".csv", ".tsv", ".jsonl"):
        return False
    with open_random(path) as stream:
        return stream.read(5) == b"PAR1\x15"


def is_libsvm(path: Path, encoding: str | None = None) -> bool:
    """By the name if it tells, and else by the first lines. A pipe cannot be read twice."""
    suffix = plain_suffix(path)
    if is_parquet(path) or suffix in (".csv", ".tsv", ".jsonl", ".ndjson"):
        return False
    if suffix in (".svm", ".libsvm") or not path.is_file():
        return True
    top = next(read_chunks(path, BLOCK_BYTES, encoding=encoding), (1, b""))[1]
    row = _LIBSVM_ROW.search(top)
    return bool(row and not _LABEL_HEADER.search(top, 0, row.start()))


@dataclass(frozen=True)
class Opener:
    """`flags` are meant for these files. `fallback` are flags that may be meant for others.

    Those settle only what a file leaves in doubt. Flags that no file could contradict, like
    `--encoding`, hold from either.
    """

    flags: TextFormat = field(default_factory=TextFormat)
    fallback: TextFormat = field(default_factory=TextFormat)
    hints: Hints = field(default_factory=Hints)
    formats: Sequence[str] = ("jsonl",)
    block_bytes: int = BLOCK_BYTES
    # Whether the user has listed the columns, and so sees each file as a table.
    by_position: bool = False
    # Whether the user has chosen the splits, so that the names of files that were listed do not.
    has_own_splits: bool = False

    @property
    def all_flags(self) -> TextFormat:
        return self.flags.over(self.fallback)

    def tables(self, given: Sequence[Path], may_be_empty: bool = False) -> Iterator[Table]:
        """Each file that has rows, with the columns that its place gives."""
        files, headers, lone_rows = list_files(given), [], []
        empty: NoRowsError | None = None
        by_names = not (self.has_own_splits and files == list(given))
        for file, keys in zip(files, file_keys(files, given, by_names), strict=True):
            try:
                table = self.open(file)
            except NoRowsError as error:
                empty = empty or error
                continue
            row = [column[0] for column in table.sample if len(column) == 1]
            headers += [table.titles[:]] if table.has_header and table.titles not in headers else []
            table.add_keys(keys)
            # With no rows below it, a header is known only by the other parts'.
            if row and not table.has_header and len(files) > 1:
                lone_rows.append((row, table))
            else:
                may_be_empty = True
                yield table
        rest = [table for row, table in lone_rows if row not in headers]
        if empty and not (may_be_empty or rest):
            raise empty
        yield from rest

    def warn_of_idle_flags(self, given: Sequence[Path], progress: Progress) -> None:
        if self.flags.flags and all(map(is_parquet, list_files(given))):
            progress.no_effect("on Parquet files", **self.flags.flags)

    def open(self, path: Path) -> Table:
        if is_parquet(path):
            return ParquetTable(path, self.block_bytes)
        text = TextFile(path, self.block_bytes, self.all_flags.encoding)
        fitting = self._fitting(text)
        own = replace(fitting, header=None, skip_lines=0, format=None, comments=None)
        own = self.flags.over(replace(own, quotes=None) if '"' in text.top else own)
        if fitting.comments is not None and not any(
            line[:1] in ("#", "%") for line in text.top.split("\n")
        ):
            own = replace(own, comments=self.all_flags.comments)
        if own != self.flags.over(fitting):
            with suppress(LayoutError):
                return self._open_text(text, own)
        return self._open_text(text, self.flags.over(fitting))

    def _fitting(self, text: TextFile) -> TextFormat:
        """The fallback, less what plainly does not fit the file."""
        flags, lines = self.fallback, text.plain_lines
        separator, last = flags.separator or "", "".join(lines[len(lines) // 2 :][:1])
        is_split = separator in last or (separator == " " and "\t" in last)
        if not is_split or ("\t" in last and separator not in " \t"):
            flags = replace(flags, delimiter=None)
        if separator == " " and lines and re.search("[,;|]", lines[0]):
            flags = replace(flags, delimiter=None)
        if flags.header is False and names_columns(rough_fields("".join(lines[:1])), self.hints):
            flags = replace(flags, header=None)
        return flags if flags.format in self.formats else replace(flags, format=None)

    def _open_text(self, text: TextFile, flags: TextFormat) -> Table:
        if flags.skip_lines >= text.first_line:
            text.start_at(flags.skip_lines + 1)
        sign = flags.format or next((n for n in self.formats if _FORMATS[n][0](text)), None)
        is_passed_over = self.by_position and not flags.format and sign not in ("mtx", "jsonl")
        if sign and sign != "table" and not is_passed_over:
            return _FORMATS[sign][1](text, flags)
        if not flags.format:
            refuse_text(text.source, "\n".join(text.plain_lines[:50]).lstrip()[:4096] + "\n")
        if is_mtx(text):
            raise InputError(f"{text.source} is a Matrix Market file: save it as CSV or Parquet")
        try:
            table = TextTable(text, flags, self.hints)
        except LayoutError:
            self._refuse_other_formats(text, sign)
            raise
        if table.is_ragged and not table.has_header and (sign or not self.by_position):
            self._refuse_other_formats(text, sign)
        return table

    def _refuse_other_formats(self, text: TextFile, sign: str | None) -> None:
        """For a file that is no table, where a table's remedies would lose or misread its rows."""
        if "adjlist" not in self.formats or sign == "table":
            return
        if sign:
            raise InputError(f"{text.source} has the format {sign}: drop --columns, to read it so")
        if has_ragged_lists(text):
            raise LayoutError(
                f"{text.source}: its lines differ in length",
                "give --format adjlist if each is a node and its neighbours, or --format table",
            )
        if _COUNT_ABOVE_NUMBERS.match(text.top) and not self.by_position:
            raise LayoutError(
                f"{text.source}, line {text.first_line}: a count stands above rows of numbers",
                f"give --skip-lines {text.first_line} with --columns head,tail,relation (OpenKE's "
                "order) or with --columns head,tail,weight",
            )
