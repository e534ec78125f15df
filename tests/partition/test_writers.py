"""One graph, as the real libraries write it: it is read back, or gemb names the cause."""

import json
from itertools import permutations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from tests.support import call, manifest, named_edges, refusal

SPELLINGS = ["{}", "n{}", "00{}x", "é{}", "Q{}.b", "a{} b", "x,{}", "http://e.org/{}#a"]
HEADERS = [
    ("source", "relation", "target"),
    ("Head", "Type", "Tail"),
    ("subject", "predicate", "object"),
    ("who", "how", "whom"),
    (0, 1, 2),
]


def random_graph(rng, spelling):
    """Directed, with a ring through all its nodes. They count from 1, as a matrix's rows do."""
    count = int(rng.integers(6, 14))
    pairs = {(node, (node + 1) % count) for node in range(count)}
    pairs |= {tuple(pair) for pair in rng.integers(count, size=(2 * count, 2)).tolist()}
    graph = nx.DiGraph()
    graph.add_nodes_from(spelling.format(node + 1) for node in range(count))
    for head, tail in sorted(pairs):
        graph.add_edge(spelling.format(head + 1), spelling.format(tail + 1), weight=head + 0.5)
    return graph


def outcome(path, edges, undirected=False):
    """None if these edges were read, and else the refusal or the warnings. Never silence."""
    code, out, err = call("partition", path, "--json", "--quiet", "--force", out="graph")
    if code:
        assert (code, err.count("\n")) == (2, 1), err
        return err
    found, expected = named_edges("graph"), sorted(edges)
    if undirected:
        found, expected = ([sorted(edge) for edge in each] for each in (found, expected))
    if sorted(found) == sorted(expected):
        return None
    warnings = json.loads(out)["warnings"]
    assert warnings, Path(path).read_bytes()
    return " ".join(warnings)


def links(graph):
    return [(head, "link", tail) for head, tail in graph.edges]


@pytest.mark.parametrize("seed", range(len(SPELLINGS)))
def test_networkx(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, SPELLINGS[seed])
    for delimiter in " \t,":
        for write, options, advice in (
            (nx.write_edgelist, {}, None),
            (nx.write_edgelist, {"data": False}, None),
            (nx.write_adjlist, {}, None),
            (nx.write_weighted_edgelist, {}, "--columns head,tail,weight"),
            (nx.write_multiline_adjlist, {}, "write_edgelist"),
        ):
            write(graph, "e.txt", delimiter=delimiter, **options)
            # networkx does not quote, so nothing could read such a file.
            if delimiter in SPELLINGS[seed] and write is nx.write_adjlist:
                continue
            message = outcome("e.txt", links(graph))
            if delimiter not in SPELLINGS[seed] and message != advice:
                assert (advice and advice in message) or "--delimiter" in message


@pytest.mark.parametrize("seed", range(4 * len(HEADERS)))
def test_pandas_and_pyarrow(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, rng.choice(SPELLINGS))
    triples = [(head, f"r{rng.integers(2)}", tail) for head, tail in graph.edges]
    header = HEADERS[seed % len(HEADERS)]
    # Without known names, nothing could tell of a tail that comes before its head.
    known = seed % len(HEADERS) < 3
    orders = [order for order in permutations(range(3)) if order.index(0) < order.index(2)]
    for has_header in (True, False):
        order = rng.permutation(3) if known and has_header else rng.choice(orders)
        frame = pd.DataFrame(triples, columns=header).iloc[:, order]
        options = {"header": has_header, "index": bool(rng.integers(2))}
        frame.to_csv("pandas.csv", sep=rng.choice(list(",\t;")), **options)
        table = pa.Table.from_pandas(frame.rename(columns=str))
        pyarrow.csv.write_csv(
            table, "arrow.csv", pyarrow.csv.WriteOptions(include_header=has_header)
        )
        frame.rename(columns=str).sample(frac=1, random_state=seed).to_parquet("pandas.parquet")
        pq.write_table(table, "arrow.parquet")
        parquet = ["pandas.parquet", "arrow.parquet"] * has_header
        for path in ["pandas.csv", "arrow.csv", *parquet]:
            if message := outcome(path, triples):
                assert not (known and has_header), message
                assert any(flag in message for flag in ("--columns", "--header", "--delimiter"))


@pytest.mark.parametrize("field", ["real", "integer", "pattern"])
def test_scipy(field):
    graph = random_graph(np.random.default_rng(0), "{}")
    for each in (graph, graph.to_undirected()):
        matrix = nx.to_scipy_sparse_array(each, weight="weight" if field == "real" else None)
        scipy.io.mmwrite("e.mtx", matrix, comment="by scipy", field=field)
        assert outcome("e.mtx", links(each), undirected=not each.is_directed()) is None
        assert manifest("graph")["meta"]["undirected"] != each.is_directed()


def test_other_formats_are_named():
    graph = random_graph(np.random.default_rng(0), "{}")
    matrix, frame = nx.to_scipy_sparse_array(graph), nx.to_pandas_edgelist(graph)
    for name, path, write in (
        ("GraphML", "e", lambda path: nx.write_graphml(graph, path)),
        ("GEXF", "e", lambda path: nx.write_gexf(graph, path)),
        ("GML", "e.gz", lambda path: nx.write_gml(graph, path)),
        ("Pajek", "e", lambda path: nx.write_pajek(graph, path)),
        ("MATLAB", "e.mat", lambda path: scipy.io.savemat(path, {"network": matrix})),
        (".npz", "e.npz", lambda path: scipy.sparse.save_npz(path, matrix)),
        ("JSON", "e", frame.to_json),
        ("JSON", "e", lambda path: frame.to_json(path, orient="values")),
        ("pickle", "e", frame.to_pickle),
        ("Feather", "e", frame.to_feather),
        ("xz", "e.xz", frame.to_csv),
    ):
        write(path)
        message = refusal("partition", path, out="graph")
        assert name in message and "--" not in message
