"""Tables with a row for each node: which column is the node, and which type that has."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Vocabulary
from stages.core.graph.names import UNKNOWN
from stages.core.graph.node_types import ANY_TYPE, NodeTypes
from stages.core.graph.reading import Reading
from stages.core.runtime.errors import clip, clip_all
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.tables.block import Block
from stages.core.tables.files import Opener
from stages.core.tables.header import Hints, counts_up
from stages.core.tables.options import TextFormat
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.rows import Rows
from stages.core.tables.word2vec import Word2vecTable
from stages.core.tables.words import (
    TYPE_WORD,
    is_id,
    is_number,
    is_thing,
    letters_of,
    names_type,
    role_of,
)


def is_type_title(title: str) -> bool:
    return bool(re.fullmatch(f"(?:node|entity)?(?:{TYPE_WORD})", letters_of(title)))


def _are_whole(values: list[str]) -> bool:
    return all(re.fullmatch(r"(?!-?\d*\.\d*[1-9]|(?i:true|false)$).+", value) for value in values)


@dataclass(frozen=True)
class NodeTables:
    """Opens the tables of a graph's nodes. `flags` are meant for them, unlike those of `reading`.

    `count_known` counts the graph's nodes among some names, where those are known by now.
    """

    types: NodeTypes
    reading: Reading = field(default_factory=Reading)
    flags: TextFormat = field(default_factory=TextFormat)
    count_known: Callable[[pa.Array], int] | None = None
    block_bytes: int = BLOCK_BYTES
    # For each file, the rows that `--drop-incomplete` has left out.
    incomplete: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, vocabulary: Vocabulary, flags: TextFormat | None = None) -> "NodeTables":
        def count_known(names: pa.Array) -> int:
            return int(np.count_nonzero(vocabulary.names.find(names) != UNKNOWN))

        return cls(vocabulary.types, vocabulary.reading, flags or TextFormat(), count_known)

    def open(
        self,
        given: Sequence[Path],
        spec: Spec,
        earlier_specs: Sequence[str] = (),
        knows: Callable[[str], object] = lambda _: False,
    ) -> Iterator[Roles]:
        """Each file that has rows. With no SPEC of its own, it takes an earlier one that fits."""
        earlier = [replace(spec, text=text) for text in earlier_specs if not spec.text]

        def is_title(word: str) -> bool:
            is_named = any(word.lower() in each.names for each in earlier)
            return bool(is_named or knows(word) or self.is_end(word))

        remedy = f"name its columns, like {spec.flag} {spec.example}"
        hints = Hints(spec.names, is_title, remedy + ", or give it a header of the usual names")
        opener = Opener(
            self.flags, self.reading.text, hints, ("jsonl", "word2vec"), self.block_bytes
        )
        for table in opener.tables(given):
            if isinstance(table, Word2vecTable) and not self.types.shared_names:
                table.find_types(self.types.names)
            yield Roles(table, next((each for each in earlier if each.fits(table)), spec))

    def type_titled(self, title: str) -> int:
        """The type that a column is named for, or that the edges had under its title."""
        names = self.types.names if self.types.named else ()
        named = {name for name in names if names_type(title, name)}
        named = named or {name for name in self.reading.types_titled(title) if name}
        is_one = len(named) == 1 and named <= set(self.types.names)
        return self.types.names.index(named.pop()) if is_one else ANY_TYPE

    def take_node(self, roles: Roles, own_type: str | None = None) -> None:
        """Settle the node's column. `own_type` is that of every row, if a flag gives it."""
        table = roles.table
        if "node" in roles.found:
            return
        if not roles.free and not roles.margins:
            raise roles.doubt("none is left for the node")

        def is_own(title: str) -> bool:
            return bool(own_type) and (
                names_type(title, str(own_type)) or own_type in self.reading.types_titled(title)
            )

        def is_key(title: str) -> bool:
            return role_of(title) == "node" and not letters_of(title).endswith("name")

        keys = roles.having(lambda title: letters_of(title) == "node")
        is_meant = is_own if own_type else self.is_end
        if not keys and roles.having(lambda t: is_key(t) or (is_own(t) and is_id(t))):
            keys = roles.having(lambda title: is_key(title) or (is_meant(title) and is_id(title)))
        keys = keys or roles.having(is_own)
        titled = roles.having(lambda t: self.is_end(t) or is_id(t) or is_thing(t))
        titled = titled or roles.having(lambda title: role_of(title) == "node")
        columns = sorted({*(at for at in roles.free[:1] if at not in table.keys), *titled})
        index = next((at for at in roles.margins[:1] if any(table.sample[at])), None)
        if not keys and index is not None:
            columns = self._rivals_of_index(roles, index, columns, titled)
        roles.found["node"] = self._likeliest(roles, keys or columns)

    def _rivals_of_index(
        self, roles: Roles, index: int, columns: list[int], titled: list[int]
    ) -> list[int]:
        """An unnamed index is the node unless a column may be. One that surely is goes first."""
        table, rivals, is_counter = roles.table, [], counts_up(roles.table.sample[index])
        # A table of one column has no room for both a node and a value.
        for at in columns if len(roles.free) + len(roles.found) + len(roles.features) > 1 else ():
            values, known = table.sample[at], self._share_known(table.sample[at])
            # Only a node with several labels has several rows.
            distinct = 1 if "label" in roles.found else len(set(values)) / len(values)
            if not _are_whole(values) or distinct <= 0.5 or (known == 0 and at not in titled):
                continue
            is_leftover = is_counter and (table.has_hidden_index or not all(map(is_number, values)))
            is_better = known is not None and known > (self._share_known(table.sample[index]) or 0)
            is_likely = distinct > 0.99 and (known is None or known >= 0.6)
            if self.is_end(table.titles[at]) or (
                is_likely and (at in titled or is_leftover or is_better)
            ):
                return [at]
            rivals.append(at)
        if rivals:
            titles = clip_all(table.titles[at] for at in rivals)
            raise roles.doubt(
                f"the unnamed index or {titles} could be the node",
                "node,_ and so on by position, or node=NAME",
            )
        return [index]

    def _share_known(self, values: list[str]) -> float | None:
        names = pa.array([value.removesuffix(".0") for value in set(values)])
        return self.count_known(names) / len(names) if self.count_known else None

    def is_end(self, title: str) -> bool:
        return self.type_titled(title) != ANY_TYPE or bool(self.reading.types_titled(title))

    def _likeliest(self, roles: Roles, columns: list[int]) -> int:
        """Ids are whole, name nodes, and do not repeat."""
        table = roles.table
        sample = table.sample

        def keep(test: Callable[[int], object]) -> list[int]:
            return [index for index in columns if test(index)] or columns

        if len(columns := keep(lambda at: _are_whole(sample[at]))) > 1:
            columns = keep(lambda at: self._share_known(sample[at]) != 0)
        columns = keep(lambda at: len(set(sample[at])) == len(sample[at]))
        columns = keep(lambda at: self.is_end(table.titles[at]))
        if len(columns) > 1:
            titles = (table.titles[at] for at in columns)
            raise roles.doubt(f"each of {clip_all(titles)} could be the node")
        return columns[0]

    def rows(self, roles: Roles, columns: dict[str, int]) -> "NodeRows":
        """The rows of `columns`, once `take_keys` has run."""
        keys = {role: roles.found[role] for role in ("node", "type") if role in roles.found}
        own = (
            self.types.unstated
            if self.types.shared_names
            else self.type_titled(roles.title("node"))
        )
        if self.types.shared_names:
            keys.pop("type", None)
        return NodeRows(
            roles.table, keys | columns, self.flags.over(self.reading.text), self.types, own
        )

    def take_keys(self, roles: Roles) -> None:
        """Settle the columns of the node and, where its name does not tell that, of its type."""
        table, types = roles.table, self.types
        if not types.shared_names:
            roles.take("type", lambda title: role_of(title) == "side" and types.are_sides)
            # Under sides, a `type` is the user's own.
            roles.take(
                "type",
                lambda t: is_type_title(t) and (types.named or isinstance(table, Word2vecTable)),
            )
        self.take_node(roles)
        # Beside a title like `film_id`, a `type` that names none of the graph's is the user's own.
        if "type" in roles.found and self.type_titled(roles.title("node")) != ANY_TYPE:
            written = pa.array(table.sample[roles.found["type"]])
            if types.numbers(written).max() < 0:
                roles.skipped.add(roles.found.pop("type"))
        # `gemb export` writes the sides in .tsv with no header.
        for index in () if types.shared_names or table.has_header else roles.free[:1]:
            if set(table.sample[index]) <= set(types.names):
                roles.found.setdefault("type", index)

    def details(self, roles: Roles) -> list[int]:
        """The columns of a node's type and readable name. With no types, numbers are values."""
        table = roles.table
        is_typed = self.types.named or any(role_of(title) == "feature" for title in table.titles)
        return [
            index
            for index in roles.having(lambda t: is_type_title(t) or letters_of(t) == "name")
            if is_typed or any(re.search(r"[^\W\d_eE]", value) for value in table.sample[index])
        ]


@dataclass(eq=False)
class NodeRows(Rows):
    """With no column of types all rows are of `node_type`, or of `ANY_TYPE` if names must tell."""

    types: NodeTypes
    node_type: int

    def by_type(
        self, block: Block, columns: Sequence[np.ndarray]
    ) -> Iterator[tuple[pa.Array, int, list[np.ndarray]]]:
        """Split a block, and some columns beside it, into (names, type, columns)."""
        names = block.names("node")
        if "type" not in block:
            yield names, self.node_type, list(columns)
            return
        if (numbers := self.types.numbers(block.text("type"))).min() < 0:
            row = int(numbers.argmin())
            raise block.error(
                row,
                f"the {self.types.column} is {clip(block['type'][row])}: write one of "
                f"{clip_all(self.types.names)}, or drop the row",
            )
        for number in np.unique(numbers).tolist():
            chosen = numbers == number
            yield names.filter(chosen), number, [column[chosen] for column in columns]
