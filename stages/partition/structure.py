"""The readings that only the whole graph can settle. Where two remain, the run stops."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.names import NodeNames
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.tables.block import MISSING, matching
from stages.core.tables.edges.roles import ENDS
from stages.core.tables.faults import LayoutError
from stages.core.tables.header import counts_up
from stages.core.tables.rows import Rows
from stages.core.tables.words import (
    are_two_kinds,
    is_thing,
    is_title,
    refuse_twins,
    thing_of,
    twins_error,
)
from stages.partition.bucketing import Bucketing
from stages.partition.overlap import ENOUGH_SHARED, HEAD, TAIL
from stages.partition.reading import EdgeReader
from stages.partition.spilling import FirstRow
from stages.partition.type_checks import refuse_lone_files

_WORDLIKE = re.compile(r"\?\w+|[^\W\d_]{2}[^\W\d]*(?:[ .-][^\W\d]+)*")
_TWO_WORDS = re.compile(r"([a-z]{3,})[_-](?:[a-z]+[_-])?([a-z]{3,})")
_WRAPPING = "()[]{}<>\"'.,;: "
_UNSEEN = r"[\x{ad}\x{200b}\x{200e}\x{200f}\x{2060}\x{feff}]"
_MOST_ODD_NAMES = 100_000


@dataclass
class Structure:
    """`possible_headers` are first rows that stand alone, as many edges of the graph do."""

    reader: EdgeReader
    edges: Bucketing
    names: NodeNames
    progress: Progress
    possible_headers: list[str] = field(default_factory=list)

    def check(self) -> None:
        inputs, types = self.reader.inputs, self.names.types
        if not inputs.options.text.exact_names:
            refuse_twins(sorted(self.reader.relations), "relations", self._first.table.source)
            refuse_twins(types.names, "types", self._first.table.source)
            self._check_spellings()
        # A misread name would not have been among those of `--nodes`.
        if types.named and types.shared_names:
            return
        if types.named:
            refuse_lone_files(self.reader, self.edges.shared_nodes)
        elif self.reader.samples[0].is_triple_by_position:
            self._check_column_order()
        self._check_first_rows()
        if not types.named:
            self._check_kinds_of_files()
        if not types.column:
            self._check_ends()

    @property
    def _first(self) -> Rows:
        return self.reader.inputs.first

    def _check_spellings(self) -> None:
        """Two names that look alike: with another kind of space, or accents in another form."""
        odd, count = [], 0
        for node_type, _, names in self.names.large_batches():
            is_odd = pc.or_(pc.starts_with(names, " "), pc.ends_with(names, " "))
            if not len(names := names.filter(pc.or_(is_odd, pc.invert(pc.string_is_ascii(names))))):
                continue
            plain = pc.replace_substring_regex(pc.utf8_normalize(names, "NFC"), _UNSEEN, "")
            plain = pc.utf8_trim(pc.replace_substring_regex(plain, r"\p{Zs}", " "), " ")
            own = pa.table({"name": names, "plain": plain}).filter(pc.not_equal(names, plain))
            odd.append(own.append_column("type", pa.repeat(node_type, len(own))))
            if (count := count + len(own)) > _MOST_ODD_NAMES:
                break
        if count:
            table = pa.concat_tables(odd).combine_chunks().to_batches()[0]
            types = table["type"].to_numpy()
            has_twin = self.names.find(table["plain"], types) >= 0
            if has_twin.any():
                row = table.slice(int(has_twin.argmax()), 1).to_pylist()[0]
                raise twins_error(self._first.table.source, row["plain"], row["name"], "nodes")

    def _check_column_order(self) -> None:
        """The middle one of three columns that were read by position may hold nodes."""
        file, relations, ends = self._first, self.reader.relations, self.edges.ends
        if 4 * ends.shared >= min(len(relations), ENOUGH_SHARED):
            return
        middle = pa.array(sorted(relations))
        marks = ends.marks[self.names.matches(middle, range(self.names.layout.types))[1]]
        shared = max(int(np.count_nonzero(marks & mark)) for mark in (HEAD, TAIL))
        # The ids of relations may well be among those of nodes, and a schema has them as heads.
        meets_an_end = shared > 4 * ends.shared and not matching(middle, r"^\d+$").all()
        heads, tails = ends.count(HEAD), ends.count(TAIL)
        last_are_words = not any(re.search(r"\d", name) for name in file.sample("tail"))
        are_ids = matching(middle, r"\d").all() and last_are_words and len(relations) > 1
        has_label = tails < len(relations) + are_ids or (
            len(relations) >= 5 and heads < len(relations) / 2
        )
        is_counted = counts_up(file.sample("head"))
        meets_an_end &= min(heads, tails) < len(relations) or is_counted
        if meets_an_end or (has_label and not ends.shared):
            orders = ["head,tail,relation", "relation,head,tail"]
            orders += ["_,head,tail"] * is_counted
            raise LayoutError(
                f"{file.table.source}: the middle column ({clip_all(sorted(relations), 3)}) may "
                "hold nodes, and not relations",
                f"give --columns {' or '.join(orders)}, or else --columns head,relation,tail",
            )

    def _check_ends(self) -> None:
        file, ends, inputs = self._first, self.edges.ends, self.reader.inputs
        if ends.shared:
            if inputs.may_have_sides:
                raise LayoutError(
                    f"{file.table.source}: {clip_all(map(file.title, ENDS))} share numbers",
                    "give --bipartite if they number two kinds of node, or else --no-bipartite",
                )
            return
        heads, tails = ({name.strip(_WRAPPING): name for name in file.sample(end)} for end in ENDS)
        twins = [key for key in heads.keys() & tails.keys() if key and heads[key] != tails[key]]
        if twins and not inputs.options.text.exact_names:
            head, tail = heads[min(twins)], tails[min(twins)]
            remedy = "remove those marks from the file"
            if tail.endswith(".") and head.startswith(("<", "_:")):
                remedy = "give --format ntriples"
            raise InputError(
                f"{file.table.source}: heads and tails never meet, but differ only by marks, as "
                f"{clip(head)} and {clip(tail)} do: {remedy}"
            )
        self.progress.note(
            "no name is both a head and a tail: if they are two kinds of node, --bipartite keeps "
            "each out of the other's answers"
        )

    def _check_kinds_of_files(self) -> None:
        """Files that each number their own kinds of node would share names by accident."""
        first, *others = (each.rows for each in self.reader.samples if each.origin.split == "train")
        for other in others if self.reader.inputs.asked.bipartite is not False else ():
            kinds, own = _kinds(first), _kinds(other)
            tops = (
                name for each in (first, other) for end in ENDS for name in each.sample(end)[:1]
            )
            if not (kinds and own and set(kinds) != set(own) and all(map(str.isdecimal, tops))):
                continue
            if first.table.has_header:
                are_apart = any(
                    are_two_kinds(*each) for each in (kinds, own, *zip(kinds, own, strict=True))
                )
            else:
                are_apart = any(map(is_thing, kinds + own)) or kinds[1] == own[0]
            if are_apart:
                relation = re.sub(r"\W", "_", _stem(first)) or "RELATION"
                flag = shlex.quote(f"{kinds[0]}:{relation}:{kinds[1]}={first.table.source}")
                raise LayoutError(
                    f"{first.table.source} and {other.table.source} seem to number different kinds "
                    "of node",
                    f"give each file its types, like --edges {flag}, or --no-bipartite if a number "
                    "is one node in all files",
                )

    def _check_first_rows(self) -> None:
        """A first row that no other edge has a name of may be a header."""
        rows, edges = self.edges.first_rows, self.reader.edges
        repeats = Counter(node for _, ends in rows for node in ends)
        leaves = int(np.count_nonzero(self.edges.degrees == 1)) - 2
        # In a graph with many edges that stand alone, one more is no more than a coincidence.
        few_leaves = edges > 2 * len(rows) and leaves < 0.5 * edges
        pairs = list(zip(*map(self._first.sample, ENDS), strict=False))[1:]
        rest = Counter(name for pair in pairs for name in pair if not re.match(MISSING, name))
        few_leaves |= len(pairs) > 2 and all(rest[head] + rest[tail] != 2 for head, tail in pairs)
        rest_has_digits = len(rest) > 2 and all(re.search(r"\d", name) for name in rest)
        for row, ends in rows:
            is_alone = [self.edges.mentions(node) == repeats[node] for node in ends]
            are_words = all(map(_WORDLIKE.fullmatch, (row.head, row.tail))) and ends[0] != ends[1]
            is_known = any(is_thing(word) or is_title(word) for word in (row.head, row.tail))
            if (
                all(is_alone)
                and are_words
                and (few_leaves or rest_has_digits or (is_known and edges > 1))
            ):
                cause = "are in no other edge, so this could be a header"
            elif any(is_alone) and self._holds_sizes(row):
                cause = "could be the counts of nodes and edges"
            else:
                if all(is_alone) and are_words:
                    self.possible_headers.append(
                        f"{row.where}: {clip(row.head)} and {clip(row.tail)}"
                    )
                continue
            raise LayoutError(
                f"{row.where}: {clip_all(row.fields)} {cause}",
                f"give {self._flag_for_header(row)} if it is no edge, or else --no-header",
            )

    def _flag_for_header(self, row: FirstRow) -> str:
        """`--header` would take a row from the files of other relations too."""
        if len(self.reader.inputs.sources.edge_types) < 2 or not row.origin.key:
            return "--header"
        return f"--columns-of {shlex.quote(f'{row.origin.key}=head={row.head},tail={row.tail}')}"

    def _holds_sizes(self, row: FirstRow) -> bool:
        if self.reader.edges < 5 or not all(re.fullmatch("[0-9]{1,18}", f) for f in row.fields):
            return False
        others, nodes = self.reader.edges - 1, self.names.layout.nodes
        return int(row.fields[-1]) == others and nodes - 2 <= int(row.fields[0]) <= nodes


def _stem(file: Rows) -> str:
    return PurePath(file.table.source).name.partition(".")[0].lower()


def _kinds(file: Rows) -> tuple[str, ...]:
    """The two kinds of node that a file's header tells of, or a name like user_city.tsv."""
    if file.table.roles:
        return ()
    if file.table.has_header:
        titles = [file.title(end) for end in ENDS]
        return tuple(map(thing_of, titles)) if any(map(is_thing, titles)) else ()
    words = _TWO_WORDS.fullmatch(_stem(file))
    return words.groups() if words and "split" not in file.roles else ()
