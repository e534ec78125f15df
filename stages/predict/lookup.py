"""From what a user wrote to nodes: an id, else a readable name, either perhaps as TYPE:TEXT."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.graph.model import Model
from stages.core.graph.names import rows_in
from stages.core.graph.node_types import SIDES
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.predict.nodes import Nodes
from stages.predict.spelling import near_spellings

_LISTED_MATCHES = 10
# Rows of the names asked, and a node that each of those rows may mean.
_Matches = Iterator[tuple[np.ndarray, np.ndarray]]
_Way = Callable[[Nodes, pa.Array, Sequence[int]], _Matches]


class AmbiguousError(InputError):
    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


def resolve(
    nodes: Nodes, names: pa.Array, types: Sequence[int], numbers_are_ids: bool = False
) -> np.ndarray:
    """Each name's node among those of `types`, or -1. A name that fits several is an error.

    With `numbers_are_ids`, an id like 1917 that the model lacks is not taken for a film's title.
    """
    ways: list[_Way] = [_by_id, *[_by_readable_name] * nodes.model.names.has_readable]
    if nodes.model.types.column:
        ways += [partial(_after_type, way) for way in ways]
    found = np.full(len(names), -1)
    for way in ways:
        is_open = found < 0
        if numbers_are_ids and way is _by_readable_name:
            is_open &= ~pc.ascii_is_decimal(names).to_numpy(False)
        rest, unsettled = names.filter(is_open), np.flatnonzero(is_open)
        if not len(rest) or not (matches := list(way(nodes, rest, types))):
            continue
        rows, meant = map(np.concatenate, zip(*matches, strict=True))
        if (is_ambiguous := np.bincount(rows) > 1).any():
            row = int(is_ambiguous.argmax())
            message = _ambiguity(nodes, rest[row].as_py(), meant[rows == row])
            raise AmbiguousError(message, int(unsettled[row]))
        found[unsettled[rows]] = meant
    return found


def _by_id(nodes: Nodes, names: pa.Array, types: Sequence[int]) -> _Matches:
    for type in types:
        found = nodes.find(names, type)
        yield np.flatnonzero(found >= 0), found[found >= 0]


def _by_readable_name(nodes: Nodes, names: pa.Array, types: Sequence[int]) -> _Matches:
    """A name that is asked several times has all of its matches at the first."""
    firsts = rows_in(names, names)
    for type in types:
        rows, found = nodes.model.names.find_readable(names, type)
        one_each = np.full(len(names), -1)
        one_each[rows] = found
        repeats = np.flatnonzero((firsts != np.arange(len(names))) & (one_each[firsts] >= 0))
        yield np.concatenate([rows, repeats]), np.concatenate([found, one_each[firsts[repeats]]])


def _after_type(way: _Way, nodes: Nodes, names: pa.Array, types: Sequence[int]) -> _Matches:
    for type in types:
        prefix = nodes.model.types.names[type] + ":"
        marked = np.flatnonzero(pc.starts_with(names, prefix).to_numpy(False))
        if len(marked):
            rest = pc.utf8_slice_codeunits(names.take(marked), len(prefix))
            yield from ((marked[rows], found) for rows, found in way(nodes, rest, [type]))


def _ambiguity(nodes: Nodes, name: str, meant: np.ndarray) -> str:
    types = nodes.model.types
    if types == SIDES:
        return (
            f"both sides of the graph have a node {clip(name)}: give --side head or --side tail, "
            f"or write it like {clip('tail:' + name)}"
        )
    listed = []
    for row in pa.table(nodes.describe(meant[:_LISTED_MATCHES])).to_pylist():
        spelling = row["node"] if types.shared_names else f"{row['type']}:{row['node']}"
        facts = [row.get("type") if types.shared_names else None, row.get("name")]
        about = [clip(each)[1:-1] for each in facts if each and each != name]
        listed.append(clip(spelling, 200) + (f" ({', '.join(about)})" if about else ""))
    more = ", ..." if len(meant) > len(listed) else ""
    return f"{clip(name)} fits {len(meant)} nodes: give one of {', '.join(listed)}{more}"


def advice_on_node(model: Model, name: str, types: Sequence[int]) -> str:
    """For a name that none of the nodes of `types` has."""
    type_names = model.types.names
    for type in types if model.types.column else ():
        if name.startswith(prefix := type_names[type] + ":") and name[len(prefix) :][:1] != ":":
            name, types = name.removeprefix(prefix), [type]
            break
    columns = ["node", "name"] if model.names.has_readable else ["node"]
    batches = (
        batch
        for column in columns
        for type in types
        for _, _, batch in model.names.batches(column, type)
    )
    return advice(near_spellings(name, batches))


def advice(spellings: list[str]) -> str:
    if spellings:
        return f"did you mean {' or '.join(clip(each, 200) for each in spellings)}?"
    return "check spelling and case"


def type_number(model: Model, name: str) -> int:
    if not model.types.column:
        raise InputError(f"{model.path} has no node types: drop --type")
    if name not in model.types.names:
        close = near_spellings(name, [pa.array(model.types.names)])
        remedy = advice(close) if close else f"give one of {clip_all(model.types.names, 20)}"
        raise InputError(f"{model.path} has no type {clip(name)}: {remedy}")
    return model.types.names.index(name)


def find_nodes(model: Model, names: pa.Array, type: str | None = None) -> np.ndarray:
    """The number of each name's node. A name that fits no node, or several, is an error."""
    types = range(model.layout.types) if type is None else [type_number(model, type)]
    found = resolve(Nodes(model), names, types)
    if (found < 0).any():
        name = names[int(found.argmin())].as_py()
        raise InputError(
            f"{model.path} lacks the node {clip(name)}: {advice_on_node(model, name, types)}"
        )
    return found
