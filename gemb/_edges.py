"""Edges that are no frame: a networkx graph, a sparse matrix, an array, or pairs and triples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gemb._columns import as_numpy, as_text, from_frame, is_column, names, table_of
from gemb._values import is_a, is_sparse

_ENDS = ("head", "tail")
# The attributes that have a role without being named, if every edge has them.
_ATTRIBUTES = {
    "relation": ("relation", "relationship", "rel", "predicate", "type", "edge_type"),
    "time": ("time", "timestamp", "date"),
    "split": ("split",),
}


@dataclass
class Layout:
    """What the call says of its edges. `named` or `listed` is its `columns`."""

    named: dict[str, str] = field(default_factory=dict)
    listed: list[str] = field(default_factory=list)
    bipartite: bool | None = None
    # Whether an edge with no direction is given once or both ways. None leaves it as it is held.
    once: bool | None = None

    @property
    def names_ends(self) -> bool:
        return set(_ENDS) <= set(self.named)


def is_graph(value: Any) -> bool:
    return is_a(value, "networkx", "Graph")


def is_plain_graph(value: Any, layout: Layout) -> bool:
    """Whether it is a graph whose edges have only a head and a tail."""
    return is_graph(value) and tuple(_from_graph(value, layout)) == _ENDS


def is_bipartite(value: Any) -> bool:
    if is_sparse(value):
        return bool(value.shape[0] != value.shape[-1])
    return is_graph(value) and heads_of(value) is not None


def is_undirected(value: Any) -> bool:
    if is_sparse(value):
        matrix = _entries(value)
        return not is_bipartite(matrix) and not (matrix != matrix.T).nnz
    return is_graph(value) and not value.is_directed()


def heads_of(graph: Any) -> set[Any] | None:
    """The nodes of the first side, if the attribute `bipartite` puts each edge across two."""
    sides = dict(graph.nodes(data="bipartite"))
    crossings = dict.fromkeys((sides[head], sides[tail]) for head, tail in graph.edges())
    kinds = {side for pair in crossings for side in pair}
    if len(kinds) != 2 or None in kinds or any(head == tail for head, tail in crossings):
        return None
    if graph.is_directed() and len(crossings) > 1:
        return None
    first = 0 if kinds == {0, 1} and not graph.is_directed() else next(iter(crossings))[0]
    return {node for node, side in sides.items() if side == first}


def edge_table(value: Any, layout: Layout) -> pa.Table:
    if is_graph(value):
        return _titled(_from_graph(value, layout), layout)
    if is_sparse(value):
        return _titled(_from_sparse(value, layout), layout)
    is_series = is_a(value, "pandas", "Series") and value.index.nlevels == 2
    if is_series or (isinstance(value, Mapping) and all(isinstance(key, tuple) for key in value)):
        return _from_pairs(value, layout)
    if isinstance(value, Mapping):
        if not {layout.named.get(end, end) for end in _ENDS} <= set(value):
            raise ValueError(
                "a dict could hold columns or neighbours: give pandas.DataFrame(it) or "
                "networkx.Graph(it), or keys like 'user:rates:film' for a table of each relation"
            )
        return table_of(value)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return _by_place(_array_columns(value, layout), layout)
    return _from_sequence(value, layout)


def _titled(columns: dict[str, Any], layout: Layout) -> pa.Table:
    """Each column takes its role's name, or the one that `columns` has for all of the call's."""
    titles = layout.named if layout.names_ends else {}
    return table_of((titles.get(role, role), values) for role, values in columns.items())


def _from_pairs(value: Any, layout: Layout) -> pa.Table:
    """A value for each pair, as `groupby` and `Counter` give."""
    if isinstance(value, Mapping):
        ends, values = map(list, zip(*value, strict=True)), names(list(value.values()))
    else:
        ends, values = map(value.index.get_level_values, (0, 1)), names(value)
    role = "time" if pa.types.is_temporal(values.type) else "weight"
    role = "relation" if _is_text(values) else role
    if isinstance(value, Mapping) or None in value.index.names:
        return _titled({**dict(zip(_ENDS, map(names, ends), strict=True)), role: values}, layout)
    # Levels like `user_id` and `item_id` say what the graph is, as a header does.
    return from_frame(value.to_frame(layout.named.get(role, role)))


def _entries(matrix: Any) -> Any:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError("it is not a matrix of real numbers: give weights in rows and columns")
    matrix = matrix.tocoo(copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _from_sparse(value: Any, layout: Layout) -> dict[str, Any]:
    matrix = _entries(value)
    is_halved = layout.once and not layout.bipartite and is_undirected(matrix)
    kept = matrix.row <= matrix.col if is_halved else slice(None)
    weights = matrix.data[kept].astype(np.float64)
    return {"head": matrix.row[kept], "tail": matrix.col[kept], "weight": weights}


def _from_graph(graph: Any, layout: Layout) -> dict[str, Any]:
    edges = list(graph.edges(data=True))
    if graph.is_multigraph() and "key" in layout.named.values():
        keyed = graph.edges(keys=True, data=True)
        edges = [(head, tail, {"key": key, **data}) for head, tail, key, data in keyed]
    if not graph.is_directed():
        if layout.bipartite is not False and (heads := heads_of(graph)) is not None:
            edges = [(a, b, data) if a in heads else (b, a, data) for a, b, data in edges]
        elif layout.bipartite:
            raise ValueError(
                "its edges have no direction, so their sides are unknown: give each node the "
                "attribute `bipartite`, 0 for a head and 1 for a tail, with every edge across"
            )
        elif layout.once is False:
            edges += [(tail, head, data) for head, tail, data in edges if head != tail]
    ids, places = _ids(list(graph)), {node: at for at, node in enumerate(graph)}
    ids = ids if pa.types.is_integer(ids.type) else as_text(graph)
    ends = {
        end: ids.take(np.array([places[edge[at]] for edge in edges], np.int64))
        for at, end in enumerate(_ENDS)
    }
    return ends | _attributes([data for _, _, data in edges], layout)


def _attributes(edges: Sequence[Mapping[Any, Any]], layout: Layout) -> dict[str, Any]:
    present = {str(key): key for data in edges for key in data}
    chosen = {"weight": "weight"} if "weight" in present else {}
    asked = {role: name for role, name in layout.named.items() if role not in _ENDS}
    for role, usual in _ATTRIBUTES.items():
        for name in usual:
            if name in present and all(name in data for data in edges):
                chosen.setdefault(role, name)
    chosen = {role: name for role, name in chosen.items() if name not in asked.values()} | asked
    columns: dict[str, Any] = {}
    for role, name in chosen.items():
        if edges and name not in present:
            known = ", ".join(sorted(present)[:20]) or "none"
            raise ValueError(f"no edge has the attribute `{name}`: name one of theirs ({known})")
        values = [data.get(present[name]) for data in edges]
        if role == "weight":
            values = [1 if each is None else each for each in values]
        columns[role] = names(values) if role == "relation" else values
    return columns


def _array_columns(array: np.ndarray, layout: Layout) -> list[Any]:
    if array.ndim != 2:
        raise ValueError(f"it has {array.ndim} dimensions: give a row for each edge")
    rows, width = array.shape
    if len(layout.listed) == width or _places(layout):
        return list(array.T)
    doubts = ["(array[0], array[1]) if it is an edge_index"] * (rows == 2 and width <= 3)
    if array.dtype.kind in "biuf" and (rows == width or (width > 3 and rows != 2)):
        doubts.append("scipy.sparse.coo_array(array) if it is an adjacency matrix")
    if doubts:
        example = {2: "head,tail", 3: "head,tail,weight"}.get(width, "head,tail,weight,_")
        raise ValueError(
            f"an array of {rows} by {width} can be read in several ways: give `columns`, like "
            f"'{example}', if each row is an edge, or {', or '.join(doubts)}"
        )
    return list(array if rows == 2 else array.T)


def _from_sequence(value: Iterable[Any], layout: Layout) -> pa.Table:
    items = [
        as_numpy(each) for each in (value.to_pylist() if hasattr(value, "to_pylist") else value)
    ]
    if not items:
        return _titled(dict.fromkeys(_ENDS, pa.array([], pa.int64())), layout)
    if not all(isinstance(each, tuple | list) or is_column(each) for each in items):
        raise ValueError("it does not hold edges: give pairs like (head, tail), or triples")
    if len(widths := set(map(len, items))) > 1:
        raise ValueError(f"its items have {min(widths)} to {max(widths)} values: give each as many")
    (width,) = widths
    are_arrays = all(map(is_column, items))
    titles = [str(getattr(each, "name", "")) for each in items] if are_arrays else []
    if layout.names_ends and set(layout.named.values()) <= set(titles):
        return table_of(zip(titles, items, strict=True))
    if isinstance(value, tuple) and len(items) in (2, 3) and not isinstance(items[0], tuple):
        return _by_place(items, layout)
    is_wide = width > 3 and len(layout.listed) != width and not _places(layout)
    if is_wide and len(items) == 2 and (are_arrays or len(set(map(type, items[0]))) == 1):
        return _by_place(items, layout)
    if are_arrays:
        return _by_place(_array_columns(np.array(items), layout), layout)
    columns = [list(each) for each in zip(*items, strict=True)]
    if width == 3 and all(isinstance(each, Mapping) for each in columns[2]):
        ends = {"head": names(columns[0]), "tail": names(columns[1])}
        return _titled(ends | _attributes(columns[2], layout), layout)
    return _by_place(columns, layout)


def _places(layout: Layout) -> dict[str, int]:
    """Columns with no names are called by their places, from 0."""
    return {role: int(name) for role, name in layout.named.items() if name.isdecimal()}


def _by_place(columns: list[Any], layout: Layout) -> pa.Table:
    places = _places(layout)
    if len(layout.listed) == len(columns):
        places = {role: at for at, role in enumerate(layout.listed) if role != "_"}
    if len(columns) < 2 or any(at >= len(columns) for at in places.values()):
        raise ValueError(f"it has {len(columns)} column(s), counted from 0: name those that it has")
    free = [at for at in range(len(columns)) if at not in places.values()]
    missing = [end for end in _ENDS if end not in places]
    if not places and len(columns) == 3:
        if (third := _third_role(*map(names, columns))) is None:
            # The reader tells whether the relation stands in the middle.
            return table_of(enumerate(map(names, columns)))
        places, free = {third: 2}, free[:2]
    if missing and len(free) != len(missing):
        raise ValueError(
            "its columns have no names: give their roles, like columns='head,tail,weight,_'"
        )
    places |= dict(zip(missing, free, strict=False))
    roles = {at: role for role, at in places.items()}
    found = {
        roles.get(at, f"unused_{at}"): _ids(each) if roles.get(at) in (*_ENDS, "relation") else each
        for at, each in enumerate(columns)
        if at in roles or layout.listed
    }
    return _titled(found, layout)


def _third_role(first: pa.Array, second: pa.Array, third: pa.Array) -> str | None:
    """None for what may be a head, a relation and a tail."""
    if pa.types.is_temporal(third.type):
        return "time"
    if pa.types.is_floating(third.type) and (
        not pa.types.is_floating(first.type) or pa.types.is_floating(_ids(third).type)
    ):
        return "weight"
    if _is_text(second) and (_is_text(third) or third.type == first.type):
        return None
    raise ValueError(
        "its third column could be a weight, a time or a node: give columns='head,tail,weight', "
        "'head,tail,time', 'head,tail,_' or 'head,relation,tail'"
    )


def _is_text(values: pa.Array) -> bool:
    kind = getattr(values.type, "value_type", values.type)
    return kind in (pa.string(), pa.large_string())


def _ids(values: Any) -> pa.Array:
    """An array with weights has made floats of its ids."""
    ids = names(values)
    if pa.types.is_floating(ids.type) and pc.all(pc.equal(pc.floor(ids), ids)).as_py():
        return ids.cast(pa.int64())
    return ids
