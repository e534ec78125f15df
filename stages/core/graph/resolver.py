"""Finding the node that a user means: by id, else by readable name, perhaps as TYPE:TEXT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.graph import Vocabulary
from stages.core.graph.names import UNKNOWN, Matches, rows_in
from stages.core.graph.spelling import spelling_advice
from stages.core.runtime.errors import InputError, clip, clip_all

_LISTED_MATCHES = 10
_Way = Callable[[pa.Array, Sequence[int]], Matches]


class AmbiguousError(InputError):
    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Resolver:
    """A subclass may add nodes of its own, through `by_id` and `describe`."""

    model: Vocabulary

    def by_id(self, names: pa.Array, types: Sequence[int]) -> Matches:
        return self.model.names.matches(names, types)

    def describe(self, nodes: np.ndarray) -> dict[str, pa.Array]:
        return self.model.names.describe(nodes)

    def find(self, names: pa.Array, type: str | None = None) -> np.ndarray:
        """Each name's node. A name that fits no node, or several, is an error."""
        types = range(self.model.layout.types) if type is None else [self.type_number(type)]
        if (found := self.resolve(names, types)).min(initial=0) < 0:
            name = names[int(found.argmin())].as_py()
            raise InputError(
                f"{self.model.path} lacks the node {clip(name)}: {self.advice(name, types)}"
            )
        return found

    def resolve(
        self, names: pa.Array, types: Sequence[int], numbers_are_ids: bool = False
    ) -> np.ndarray:
        """Each name's node among `types`, or `UNKNOWN`. A name that fits several is an error.

        With `numbers_are_ids`, an id like 1917 that the model lacks is not taken for a title.
        """
        ways: list[_Way] = [self.by_id]
        if self.model.names.has_readable:
            ways.append(self._by_readable_name)
        if self.model.types.column:
            ways += [partial(self._after_type, way) for way in ways]
        found = np.full(len(names), UNKNOWN)
        for way in ways:
            is_open = found == UNKNOWN
            if numbers_are_ids and way == self._by_readable_name:
                is_open &= ~pc.ascii_is_decimal(names).to_numpy(False)
            if not len(unsettled := np.flatnonzero(is_open)):
                continue
            rows, meant = way(names.take(unsettled), types)
            if (is_ambiguous := np.bincount(rows) > 1).any():
                row = int(unsettled[place := is_ambiguous.argmax()])
                raise AmbiguousError(self._ambiguity(names[row].as_py(), meant[rows == place]), row)
            found[unsettled[rows]] = meant
        return found

    def type_number(self, name: str) -> int:
        path, types = self.model.path, self.model.types
        if not types.column:
            raise InputError(f"{path} has no node types: drop --type")
        if name not in types.names:
            choices = f"give one of {clip_all(types.names, 20)}"
            remedy = spelling_advice(name, [pa.array(types.names)], choices)
            raise InputError(f"{path} has no type {clip(name)}: {remedy}")
        return types.names.index(name)

    def advice(self, name: str, types: Sequence[int]) -> str:
        """What to tell the user of a name that no node of `types` has."""
        names = self.model.names
        for type in types if self.model.types.column else ():
            prefix = self.model.types.names[type] + ":"
            if name.startswith(prefix) and not name.startswith(prefix + ":"):
                name, types = name.removeprefix(prefix), [type]
                break
        batches = (
            batch
            for column in (["node", "name"] if names.has_readable else ["node"])
            for type in types
            for _, _, batch in names.batches(column, type)
        )
        return spelling_advice(name, batches)

    def _by_readable_name(self, names: pa.Array, types: Sequence[int]) -> Matches:
        """A repeated name has all of its matches at its first row, and one at the others."""
        rows, nodes = self.model.names.readable_matches(names, types)
        firsts, one_each = rows_in(names, names), np.full(len(names), UNKNOWN)
        one_each[rows] = nodes
        repeats = np.flatnonzero((firsts != np.arange(len(names))) & (one_each[firsts] >= 0))
        return np.append(rows, repeats), np.append(nodes, one_each[firsts[repeats]])

    def _after_type(self, way: _Way, names: pa.Array, types: Sequence[int]) -> Matches:
        rows = nodes = np.zeros(0, np.int64)
        for type in types:
            prefix = self.model.types.names[type] + ":"
            if len(marked := np.flatnonzero(pc.starts_with(names, prefix).to_numpy(False))):
                own, found = way(pc.utf8_slice_codeunits(names.take(marked), len(prefix)), [type])
                rows, nodes = np.append(rows, marked[own]), np.append(nodes, found)
        return rows, nodes

    def _ambiguity(self, name: str, meant: np.ndarray) -> str:
        types = self.model.types
        if types.are_sides:
            return (
                f"both sides of the graph have a node {clip(name)}: give --side head or --side "
                f"tail, or write it like {clip('tail:' + name)}"
            )
        listed = []
        for row in pa.table(self.describe(meant[:_LISTED_MATCHES])).to_pylist():
            spelling = row["node"] if types.shared_names else f"{row['type']}:{row['node']}"
            facts = [row.get("type") if types.shared_names else None, row.get("name")]
            about = [clip(each)[1:-1] for each in facts if each and each != name]
            listed.append(clip(spelling, 200) + (f" ({', '.join(about)})" if about else ""))
        more = ", ..." if len(meant) > len(listed) else ""
        return f"{clip(name)} fits {len(meant)} nodes: give one of {', '.join(listed)}{more}"
