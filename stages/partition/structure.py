"""One check of the graph as it was read, for the shapes that a misread file leaves.

What is conclusive is refused, and what is doubtful gets a warning.
"""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.names import UNKNOWN, NodeNames, rows_in
from stages.core.graph.node_types import ANY_TYPE
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.tables.columns import counts_rows
from stages.core.tables.words import is_number, name_two_kinds, thing_of, warn_of_twins
from stages.partition.bucketing import Bucketing
from stages.partition.overlap import ENOUGH_SHARED, HEAD, TAIL
from stages.partition.reading import EdgeReader
from stages.partition.samples import FileSample, FirstRow
from stages.partition.type_checks import warn_of_lone_files

_ENDS = ("head", "tail")
_WORDLIKE = re.compile(r"[^\W\d_]{2}[^\W\d]*(?:[ .-][^\W\d]+)*")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0+|-?\d(?:\.\d+)?[eE]\+\d\d")
_TWO_KINDS = re.compile(r"([a-z]{3,})[_-](?:[a-z]+[_-])?([a-z]{3,})")
_WRAPPING = "()[]{}<>\"'.,;: "
_MOST_WARNED_FILES = 3
_MANY_LEAVES = 20


@dataclass
class Structure:
    reader: EdgeReader
    edges: Bucketing
    names: NodeNames
    progress: Progress
    possible_headers: list[str] = field(default_factory=list)

    def check(self) -> None:
        """Columns in another order, or lists, would also explain the shapes after them."""
        warn_of_twins(sorted(self.reader.relations), "relations", self._first.source, self.progress)
        # A misread name would not have been among those of `--nodes`.
        if self.names.types.named and self.names.types.shared_names:
            return
        self._check_floats()
        if self.names.types.named:
            if not any(map(self._check_lists, self.reader.samples)):
                warn_of_lone_files(self.reader, self.edges.shared_nodes)
        elif not (self._check_column_order() or self._check_lists(self._first)):
            self._check_ends()
            self._check_node_types()
        self._check_first_rows()

    @property
    def _first(self) -> FileSample:
        return self.reader.samples[0]

    def _check_floats(self) -> None:
        """pandas makes floats of a column of integers that once had a missing value."""
        by_name_space = defaultdict(list)
        for file in self.reader.samples:
            for end, node_type in zip(
                _ENDS, self.names.types.of_ends(file.origin.edge_type), strict=True
            ):
                # The rows of a held-out file may be of any of the named types.
                if node_type != ANY_TYPE:
                    by_name_space[node_type].append((file.source, end, file.values[end]))
        for columns in by_name_space.values():
            floats = [each for each in columns if all(map(_WHOLE_FLOAT.fullmatch, each[2]))]
            integers = [each for each in columns if all(map(_is_integer, each[2]))]
            pooled = {name for _, _, names in columns for name in names}
            twins = [name for name in pooled if name.endswith(".0") and name[:-2] in pooled]
            if floats:
                source, end, values = floats[0]
                cause = f"{source}: the {end} column holds floats like {clip(values[0])}, not names"
                if integers:
                    raise InputError(f"{cause}: write it as integers, as the other ids are")
                self.progress.warn(f"{cause}, and large ones lose digits: write it as integers")
            elif twins := sorted(filter(is_number, twins)):
                self.progress.warn(
                    f"{clip(twins[0])} and {clip(twins[0][:-2])} were read as two nodes: if they "
                    "are one, write all ids as integers"
                )

    def _check_column_order(self) -> bool:
        """The middle one of three columns that were read by position may hold nodes."""
        file, relations, ends = self._first, self.reader.relations, self.edges.ends
        if not file.by_position or "relation" not in file.values:
            return False
        if 4 * ends.shared < min(len(relations), ENOUGH_SHARED):
            middle = pa.array(sorted(relations))
            marks = ends.marks[self.names.matches(middle, range(self.names.layout.types))[1]]
            heads, tails = (int(np.count_nonzero(marks & mark)) for mark in (HEAD, TAIL))
            # The ids of relations may well be among those of nodes.
            numbered = all(map(_is_integer, relations))
            if max(heads, tails) > 4 * ends.shared and not numbered:
                label, other, order = "last", TAIL, "head,tail,relation"
                if tails > heads:
                    label, other, order = "first", HEAD, "relation,head,tail"
                    order = "_,head,tail" if counts_rows(file.values["head"]) else order
                message = (
                    f"{file.source}: the middle column shares names with an end, and the {label} "
                    f"does not: give --columns {order}, or else --columns head,relation,tail"
                )
                # A schema has relations as heads too, but fewer of them than it has tails.
                is_label = ends.count(other) < len(relations) or order == "_,head,tail"
                if is_label and max(heads, tails) >= max(2, len(relations) / 4):
                    raise InputError(message)
                self.progress.warn(message)
                return True
        nodes = self.names.layout.nodes
        few_at_an_end = not ends.shared and min(map(ends.count, (HEAD, TAIL))) < len(relations) / 2
        if len(relations) >= 5 and (2 * len(relations) >= nodes or few_at_an_end):
            self.progress.warn(
                f"{file.source} has {len(relations)} relations for {nodes} nodes, so its middle "
                f"column may hold nodes: give --columns {file.likely_columns}, or else --columns "
                "head,relation,tail"
            )
            return True
        return False

    def _check_lists(self, file: FileSample) -> bool:
        """A tail may be a list of its head's neighbours."""
        heads, tails = file.values["head"], file.values["tail"]
        if not file.is_table or "relation" in file.values:
            return False
        lists = [re.findall(r"""[^\s,;|\[\]"']+""", tail) for tail in tails]
        listed = [name for names in lists if len(names) > 1 for name in names]
        if not listed:
            return False
        known = rows_in(pa.array(listed), pa.array(heads + tails)) >= 0
        numbered = all(re.fullmatch(r"[A-Za-z_]*\d+", name) for name in listed)
        # One row for each head is sign enough to look among all nodes.
        if len(set(heads)) == len(heads):
            known |= self.names.find(pa.array(listed)) != UNKNOWN
        elif not known.all() or any(" " in head for head in heads):
            return False
        if not numbered and 2 * known.sum() <= len(listed):
            return False
        example = next(tail for tail, names in zip(tails, lists, strict=True) if len(names) > 1)
        remedy = "give --format adjlist, on text without quotes or brackets"
        if len(self.reader.inputs.sources.edge_types) > 1:
            remedy = "write a row for each of them"
        self.progress.warn(
            f"{file.source}: the tail {clip(example)} was read as one name: if it lists "
            f"neighbours, {remedy}"
        )
        return True

    def _check_ends(self) -> None:
        file, ends = self._first, self.edges.ends
        if self.names.layout.types > 1 or ends.shared:
            return
        heads, tails = ({name.strip(_WRAPPING): name for name in file.values[end]} for end in _ENDS)
        if twins := sorted(heads.keys() & tails.keys() - {""}):
            head, tail = heads[twins[0]], tails[twins[0]]
            remedy = "remove those marks from the file"
            if tail.endswith(".") and head.startswith(("<", "_:")):
                remedy = "give --format ntriples"
            raise InputError(
                f"{file.source}: heads and tails never meet, but differ only by marks, as "
                f"{clip(head)} and {clip(tail)} do: {remedy}"
            )
        # One head is a star, but one tail may be a value that every row has.
        if ends.count(HEAD) > 1:
            self.progress.warn(
                "no name is both a head and a tail: if they are two kinds of node, give "
                "--bipartite, and else check the columns' roles and how each spells its names"
            )

    def _check_node_types(self) -> None:
        """Files that each count their own kind of node from 0 or 1 share names by accident."""
        counting = [file for file in self.reader.samples if file.trains and _counts_up(file)]
        for other in counting[1:]:
            if _hold_other_kinds(counting[0], other):
                self.progress.warn(
                    f"{counting[0].source} and {other.source} both number their nodes from the "
                    "start, and a number is one node in all files: if they number different kinds, "
                    f"give each file its types, like {_as_edges_flag(counting[0])}, or make the "
                    "ids differ and list their types in --nodes"
                )
                return

    def _check_first_rows(self) -> None:
        """A first row that no other edge has a name of may be a header."""
        rows, edges = self.edges.first_rows, self.reader.edges
        repeats = Counter(node for _, ends in rows for node in ends)
        leaves = np.count_nonzero(self.edges.degrees == 1) - 2
        # In a graph with many edges that stand alone, one more is no more than a coincidence.
        few_leaves = edges > 2 * len(rows) and leaves < 0.5 * edges
        for row, ends in rows:
            alone = all(self.edges.mentions(node) == repeats[node] for node in ends)
            message = f"{row.where}: {clip_all(row.fields)} "
            if alone and leaves >= _MANY_LEAVES and self._numbered_like_the_rest(row):
                continue
            if alone:
                message += "are in no other edge, so this could be a header"
            elif self._numbers_columns(row, ends):
                message += "could be the header of columns with no names"
            elif self._holds_sizes(row):
                message += "could be the counts of nodes and edges"
            else:
                continue
            wordlike = _WORDLIKE.fullmatch(row.head) and _WORDLIKE.fullmatch(row.tail)
            header = self._flag_for_header(row)
            if alone and wordlike and ends[0] != ends[1] and few_leaves:
                raise InputError(f"{message}: give {header} if it is, or --no-header")
            self.possible_headers.append(f"{row.where}: {clip(row.head)} and {clip(row.tail)}")
            if len(self.possible_headers) <= _MOST_WARNED_FILES:
                self.progress.warn(
                    f"{message}: it was read as an edge, so give {header} to skip it, or "
                    "--no-header"
                )

    def _flag_for_header(self, row: FirstRow) -> str:
        """`--header` would take a row from the files of other relations too."""
        if len(self.reader.inputs.sources.edge_types) < 2 or not row.origin.key:
            return "--header"
        return f"--columns-of {shlex.quote(f'{row.origin.key}=head={row.head},tail={row.tail}')}"

    def _numbered_like_the_rest(self, row: FirstRow) -> bool:
        """Two of the ids 0 to n, but not the 0, 1 that numbers columns, are a lone edge."""
        names = [row.head, row.tail, *self._first.values["head"]]
        if not all(map(_is_integer, names)) or counts_rows(row.fields):
            return False
        return all(0 <= int(name) <= self.names.layout.nodes for name in names[:2])

    def _numbers_columns(self, row: FirstRow, ends: list[int]) -> bool:
        """`0,1` is a common first edge, so it counts only if it leads to the graph's one leaf."""
        if row.fields[0] != "0" or not counts_rows(row.fields):
            return False
        has_leaf = any(self.edges.mentions(node) == 1 for node in ends)
        return len(row.fields) > 2 or (has_leaf and np.count_nonzero(self.edges.degrees == 1) == 1)

    def _holds_sizes(self, row: FirstRow) -> bool:
        if self.reader.edges < 5 or not all(map(_is_integer, row.fields)):
            return False
        others, nodes = self.reader.edges - 1, self.names.layout.nodes
        return int(row.fields[-1]) == others and nodes - 2 <= int(row.fields[0]) <= nodes


def _is_integer(name: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,30}", name))


def _counts_up(file: FileSample) -> bool:
    columns = [file.values[end] for end in _ENDS]
    if not all(_is_integer(name) for column in columns for name in column):
        return False
    numbers = [list(map(int, column)) for column in columns]
    return all(min(column) <= max(1, max(column) // 10) for column in numbers)


def _stem(file: FileSample) -> str:
    return Path(file.source).name.partition(".")[0].lower()


def _as_edges_flag(file: FileSample) -> str:
    """An `--edges` flag with the types that the file's header or name suggests."""
    words = _TWO_KINDS.fullmatch(_stem(file))
    head, tail = words.groups() if words else ("HEAD", "TAIL")
    if file.titles and name_two_kinds(*file.titles):
        head, tail = map(thing_of, file.titles)
    relation = re.sub(r"\W", "_", _stem(file)) or "RELATION"
    return f"--edges {shlex.quote(f'{head}:{relation}:{tail}={file.source}')}"


def _hold_other_kinds(first: FileSample, second: FileSample) -> bool:
    """Headers can tell that, or names like user_city.tsv, or how far the numbers run."""
    if first.titles and second.titles:
        pairs = list(zip(first.titles, second.titles, strict=True))
        if any(name_two_kinds(*pair) for pair in pairs):
            return True
        if name_two_kinds(*first.titles) and all(thing_of(a) == thing_of(b) for a, b in pairs):
            return False
    stems = [_stem(file) for file in (first, second)]
    words = [_TWO_KINDS.fullmatch(stem) for stem in stems]
    if words[0] and words[1] and words[0].groups() != words[1].groups():
        return True
    if re.sub(r"\d", "", stems[0]) == re.sub(r"\d", "", stems[1]) or stems[0].startswith("part"):
        return False
    tops = [max(map(int, file.values["tail"])) for file in (first, second)]
    return max(tops) > 2 * max(1, min(tops))
