"""An adjacency list: on each line a node, and then its neighbours."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.tables.block import Block
from stages.core.tables.edges.formats import FormatReader, with_fields
from stages.core.tables.faults import LayoutError
from stages.core.tables.header import names_columns
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat

# networkx starts with the command that wrote the file, and the time.
_BANNER = re.compile(r"#(?s:.{0,2000}?)\n# GMT \w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\n# .*\n")


def is_adjlist(file: TextFile) -> bool:
    return file.suffix == ".adjlist" or bool(_BANNER.match(file.top))


def has_ragged_lists(file: TextFile) -> bool:
    """Whether a file that is no table may be an adjacency list, and not just have a bad line."""
    lines = file.plain_lines
    text = "\n".join(lines)
    separator = next((each for each in "\t,;" if 2 * text.count(each) >= len(lines)), None)
    rows = [re.split(f"[\t{separator or ' '}]+", line.strip(" \t,;")) for line in lines]
    widths = Counter(map(len, rows))
    if len(widths) < 2 or len({row[0] for row in rows}) < len(rows):
        return False
    usual = widths.most_common(1)[0][0]
    odd = [row for row in rows if len(row) != usual]
    counts = Counter(name.strip(" :") for row in rows for name in row)
    recurring = [counts[name.strip(" :")] > 1 for row in odd for name in row]
    if len(widths) > 2 and len(odd) > max(2, len(rows) // 5):
        return True
    return len(recurring) > 1 and 2 * sum(recurring) > len(recurring)


def _find_separator(source: str, lines: list[str]) -> str:
    """A tab always ends a name. This is what else does."""
    tabbed = [line.split("\t", 2) for line in lines if "\t" in line]
    if any(len(fields) > 2 or " " in fields[0].strip() for fields in tabbed):
        return "\t"
    marks = [mark for mark in ",;|" if any(mark in line for line in lines)]
    spaced = any(re.search(r"[^\s,;|:] +[^\s,;|]", line) for line in lines)
    if len(marks) + spaced > 1:
        raise LayoutError(
            f"{source} could be separated by {clip(marks[0])} or by another character",
            "choose with --delimiter",
        )
    return marks[0] if marks else " "


class AdjacencyReader(FormatReader):
    """`lone_nodes` collects the nodes of lines with no neighbour, for the caller to take."""

    def __init__(self, file: TextFile, asked: TextFormat) -> None:
        super().__init__(file, asked)
        self.lone_nodes: list[pa.Array] = []
        lines = [line.strip() for line in file.plain_lines]
        self._refuse_other_layouts(lines)
        self._separator = asked.separator or _find_separator(self.source, lines)
        self._colons = bool(lines) and all(re.match(r"[^\t]+?:(?:\s|$)", line) for line in lines)
        banner = _BANNER.match(file.top)
        self._banner_end = file.first_line + banner[0].count("\n") if banner else 0
        rows = self._split(pa.array(lines, pa.string())).to_pylist()
        self._has_header = asked.header
        if asked.header is None and rows and not banner and names_columns(rows[0]):
            self._has_header = {name for row in rows[1:] for name in row}.isdisjoint(rows[0])
        self.may_hide_header = not banner and self._has_header is None

    def _refuse_other_layouts(self, lines: list[str]) -> None:
        if any(line[-1] == "}" and re.search(r"""[\s,]\{['"}]""", line) for line in lines):
            raise InputError(
                f"{self.source} has a dict on its lines, as a multiline adjacency list or an edge "
                "list has: write the graph with networkx's write_edgelist, and give no other flag"
            )
        wrapped = re.compile(r"""(?:^|[\s,;|])["\[(]""")
        if self._asked.quotes is not False and any(map(wrapped.search, lines)):
            raise LayoutError(
                f"{self.source} has quotes or brackets, which an adjacency list does not take",
                "remove them, or give --no-quotes if they are part of names",
            )

    def _comments(self, lines: Block) -> np.ndarray:
        banner = lines.numbers_in_file < self._banner_end
        comments = banner.copy()
        comments[~banner] = self._comments_unless(lines.filter(~banner), "^[#%]")
        if self._has_header and not comments.all():
            comments[comments.argmin()], self._has_header = True, False
        return comments

    def _split(self, lines: pa.Array) -> pa.Array:
        if self._colons:
            lines = pc.replace_substring_regex(lines, r"^([^\t]+?):(?:\s|$)", "\\1\t")
        return pc.split_pattern(pc.replace_substring(lines, self._separator, "\t"), "\t")

    def _parse(self, lines: Block, columns: dict[str, int]) -> Iterator[Block]:
        lists = self._split(lines["line"])
        names, owners = pc.ascii_trim(lists.flatten(), " "), lists.value_parent_indices().to_numpy()
        firsts = lists.offsets.to_numpy()[:-1]
        heads = Block(self.source, "line", lines.numbers_in_file, {"head": names.take(firsts)})
        is_tail = pc.not_equal(names, "").to_numpy(False, writable=True)
        is_tail[firsts] = False
        tails, owners = names.filter(is_tail), owners[is_tail]
        head_names = heads.names("head")
        self.lone_nodes.append(head_names.filter(np.bincount(owners, minlength=len(lines)) == 0))
        # A head is repeated for each neighbour, so a hub's line can swell far past a chunk.
        longest = pc.max(pc.binary_length(head_names)).as_py()
        step = max(1, self._file.chunk_bytes // (longest + 8))
        for start in range(0, len(tails), step):
            own = owners[start : start + step]
            ends = [head_names.take(own), tails[start : start + step]]
            yield with_fields(replace(lines, columns={}).take(own), ends, columns)
