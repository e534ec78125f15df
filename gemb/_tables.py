"""A call's values in memory become files, each with the meaning that its keyword gives it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gemb import _edges, _rows
from gemb._columns import (
    UNREADABLE,
    as_numpy,
    from_frame,
    is_column,
    is_frame,
    names,
    table_of,
    title_of,
    write_parquet,
)
from gemb._values import Texts, is_a, is_address, is_location, is_single, is_sparse, name_of
from gemb.errors import InputError, warn_caller

_EDGES = ("edges", "valid", "test", "exclude_edges", "with_edges")
_FILE_NAME = re.compile(r"(?i)\.(csv|tsv|txt|jsonl|parquet|pq|gz|zst|bz2)$")
# A table's key in a mapping, like `user:rates:film`, and the table.
_Part = tuple[str | None, Any]


def as_files(given: dict[str, Any], is_repeated: dict[str, bool], texts: Texts) -> dict[str, Any]:
    """`given` with paths for the tables that `is_repeated` lists, and the flags that they imply."""
    given = dict(given)
    if isinstance(given.get("columns"), Mapping):
        given["columns"] = {role: title_of(name) for role, name in given["columns"].items()}
    if "data" in is_repeated and not is_location(given["data"]):
        _write_data(given, texts)
        is_repeated = {key: each for key, each in is_repeated.items() if key != "labels"}
    parts: dict[str, list[_Part]] = {}
    for keyword, repeated in is_repeated.items():
        with _blaming(keyword):
            value = _listed(given[keyword])
            parts[keyword] = _parts(keyword, value) if repeated else [(None, value)]
    edges = [value for keyword in _EDGES for _, value in parts.get(keyword, [])]
    if "undirected" in given:
        with _blaming("edges"):
            _imply_kind(given, parts.get("edges", []))
    layout = _layout_of(given.get("columns"))
    files: dict[str, Any] = {}
    for keyword, own in parts.items():
        paths = [
            _prefix(key) + _file(keyword, key, value, given, layout, texts) for key, value in own
        ]
        files[keyword] = paths if is_repeated[keyword] else paths[0]
    # Such `columns` name attributes or places, whose columns have been given their roles' names.
    if edges and not (layout.names_ends or layout.listed or any(map(_has_titles, edges))):
        given["columns"] = None
    if "undirected" in given and "edges" in files:
        files["edges"] += _isolated_nodes(parts["edges"], given, layout, texts)
    return given | files


def _isolated_nodes(
    parts: list[_Part], given: dict[str, Any], layout: _edges.Layout, texts: Texts
) -> list[str]:
    """An adjacency list can hold them, beside files of bare pairs and one type of node."""
    graphs = [value for _, value in parts if _edges.is_graph(value)]
    lone = [name_of(node) for graph in graphs for node, degree in graph.degree if not degree]
    if not lone:
        return []
    flags = ("nodes", "columns", "format", "header")
    if (
        not given["bipartite"]
        and all(given[flag] is None for flag in flags)
        and all(key is None and _edges.is_plain_graph(value, layout) for key, value in parts)
        and all(re.fullmatch(r"[\w.@/-]+", name) for name in lone)
    ):
        path = texts.new_file("edges", ".adjlist")
        path.write_text("\n".join(lone) + "\n", encoding="utf-8")
        return [str(path)]
    if given["features"] is None:
        count = f"{len(lone)} node(s) with no edge, like {lone[0]!r},"
        warn_caller([f"{count} are left out: give them `features`, or remove them"])
    return []


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"`{name}` cannot be read, since {error}") from error


def _prefix(key: str | None) -> str:
    return "" if key is None else f"{key}="


def _listed(value: Any) -> Any:
    """A generator or a view is read once, and a list of dicts is a table."""
    value = as_numpy(value)
    if is_a(value, "networkx.classes.reportviews", "OutMultiEdgeView"):
        # Uncalled, it has each edge's key as well.
        value = value()
    # networkx's views are sets and mappings at once.
    is_kept = isinstance(value, Mapping | tuple | list) and not isinstance(value, Set)
    if not (is_kept or is_single(value) or is_column(value) or _is_table(value)):
        value = list(value)
    if isinstance(value, list) and value:
        if all(isinstance(row, dict) for row in value):
            titles = dict.fromkeys(title for row in value for title in row)
            return table_of({title: [row.get(title) for row in value] for title in titles})
        if all(hasattr(row, "_fields") for row in value):
            return table_of(zip(value[0]._fields, map(list, zip(*value, strict=True)), strict=True))
    return value


def _is_table(value: Any) -> bool:
    """Whether it is a whole table, and so neither a row nor a column of one."""
    return is_frame(value) or getattr(value, "ndim", 0) > 1 or _edges.is_graph(value)


def _has_titles(value: Any) -> bool:
    return is_location(value) or isinstance(value, Mapping) or is_frame(value)


def _parts(keyword: str, value: Any) -> list[_Part]:
    """A repeated keyword has several tables, or one that is itself a list or a mapping."""
    if isinstance(value, Mapping):
        are_typed = keyword in _EDGES and all(str(key).count(":") == 2 for key in value)
        if are_typed or _are_tables(keyword, list(value.values())):
            return [(str(key), _listed(each)) for key, each in value.items()]
    elif isinstance(value, list | tuple) or (is_column(value) and keyword in _EDGES):
        has_pairs = is_a(getattr(value, "index", None), "pandas", "MultiIndex")
        if not has_pairs and _are_tables(keyword, value):
            return [(None, _listed(each)) for each in value]
    return [(None, value)]


def _are_tables(keyword: str, values: Iterable[Any]) -> bool:
    def is_one(value: Any) -> bool:
        is_series = keyword not in _EDGES and is_a(value, "pandas", "Series")
        is_rows = isinstance(values, list) and isinstance(value, list)
        is_rows = is_rows and all(isinstance(row, tuple) for row in value)
        return is_location(value) or _is_table(value) or is_series or is_rows

    if not all(map(is_one, values)):
        return False
    if keyword not in ("labels", "nodes") or not all(isinstance(each, str) for each in values):
        return True
    # Here text may also be labels or types. A mistyped path must not become one.
    return any(map(_FILE_NAME.search, texts := set(values))) or all(map(_names_files, texts))


def _names_files(text: str) -> bool:
    if is_address(text):
        return not text.startswith("http")
    return any(map(os.path.exists, (text, text.partition("=")[2])))


def _imply_kind(given: dict[str, Any], parts: list[_Part]) -> None:
    values = [value for key, value in parts if key is None]
    if values and given["bipartite"] is None and given["nodes"] is None:
        are_sides = all(map(_edges.is_bipartite, values))
        if are_sides or any(is_sparse(each) and _edges.is_bipartite(each) for each in values):
            given["bipartite"] = True
    if values and given["undirected"] is None and not given["bipartite"]:
        given["undirected"] = all(map(_edges.is_undirected, values)) or None


def _layout_of(spec: Any) -> _edges.Layout:
    if spec is None:
        return _edges.Layout()
    if isinstance(spec, Mapping):
        return _edges.Layout(named=dict(spec))
    words = [str(each).strip() for each in (spec.split(",") if isinstance(spec, str) else spec)]
    if not all("=" in word for word in words):
        return _edges.Layout(listed=words)
    pairs = (word.partition("=") for word in words)
    return _edges.Layout(named={role.strip(): name.strip() for role, _, name in pairs})


def _layout_for(
    keyword: str, key: str | None, given: dict[str, Any], layout: _edges.Layout
) -> _edges.Layout:
    bipartite = given.get("bipartite")
    if key and key.count(":") == 2:
        head, relation, tail = key.split(":")
        bipartite = head != tail
        if isinstance(specs := given.get("columns_of"), Mapping):
            layout = _layout_of(spec) if (spec := specs.get(key, specs.get(relation))) else layout
    once = False if keyword == "exclude_edges" else None
    if "undirected" in given:
        once = bool(given["undirected"])
    return replace(layout, bipartite=bipartite, once=once)


def _file(
    keyword: str,
    key: str | None,
    value: Any,
    given: dict[str, Any],
    layout: _edges.Layout,
    texts: Texts,
) -> str:
    if is_location(value):
        return os.fsdecode(value)
    with _blaming(key or keyword):
        if (table := from_frame(value)) is None:
            if not isinstance(value, Iterable) or is_single(value):
                raise InputError(
                    f"`{key or keyword}` has a {type(value).__name__}, not a table: give a path, "
                    "a frame, an array or a list"
                )
            if keyword in _EDGES:
                table = _edges.edge_table(value, _layout_for(keyword, key, given, layout))
            else:
                table = _with_sides(_node_rows(keyword, key, value), given)
        return _write(table, key or keyword, texts)


def _node_rows(keyword: str, key: str | None, value: Any) -> Any:
    if _edges.is_graph(value):
        raise ValueError(
            "it is a graph: give one of its attributes, like dict(G.nodes(data='club'))"
        )
    if keyword == "queries":
        return _rows.query_table(value)
    if keyword in ("only", "block"):
        return _rows.node_list(value)
    if keyword == "features":
        return _rows.feature_rows(value)
    if keyword == "labels":
        return _rows.node_table(value, "label")
    if keyword == "nodes":
        is_name = key is not None or getattr(value, "name", None) in ("name", "title")
        return _rows.node_table(value, "name" if is_name else "type")
    return _rows.vector_table(value)


def _with_sides(table: Any, given: dict[str, Any]) -> Any:
    """The two sides of a networkx graph share no name, so the graph tells each row's side."""
    graph: Any = given.get("edges")
    if not (given.get("bipartite") and _edges.is_graph(graph)):
        return table
    table = table if isinstance(table, pa.Table) else _rows.vector_table(table)
    if "side" in table.column_names:
        return table
    heads = _edges.heads_of(graph) or {head for head, _ in graph.edges()}
    is_head = pc.is_in(table[0].cast(pa.string()), names(list(heads)).cast(pa.string()))
    return table.append_column("side", pc.if_else(is_head, "head", "tail"))


def _write_data(given: dict[str, Any], texts: Texts) -> None:
    """Rows and their labels may come apart, as `data=X, labels=y` or as `data=(X, y)`."""
    with _blaming("data"):
        data, labels = given["data"], given.get("labels")
        if isinstance(data, tuple) and len(data) == 2 and labels is None and _is_table(data[0]):
            data, labels = data
        if not is_location(labels):
            given["labels"] = None
        rows = _rows.examples(_listed(data), None if is_location(labels) else _listed(labels))
        if isinstance(rows, _rows.SparseExamples):
            given["index_base"] = 0
        given["data"] = _write(rows, "data", texts)


def _write(table: Any, name: str, texts: Texts) -> str:
    if isinstance(table, _rows.SparseExamples):
        table.write(path := texts.new_file(name, ".svm"))
    elif isinstance(table, np.ndarray) or is_sparse(table):
        _rows.write_npy(table, path := texts.new_file(name, ".npy"))
        texts.call(path.with_suffix(".names.tsv"), "a frame, with their features")
    elif unreadable := write_parquet(table, path := texts.new_file(name, ".parquet")):
        texts.explain(
            path,
            UNREADABLE,
            f"the table `{name}` has a column that is needed and cannot be read "
            f"({', '.join(unreadable)}): give all of its values one type, like text or numbers",
        )
    return str(path)
