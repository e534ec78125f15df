"""Rows joined to typed nodes by name, against a dict."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.graph.join import NamedRows
from stages.core.graph.node_types import ANY_TYPE
from stages.core.storage.spill import Scratch
from tests.partition.typed import node_table
from tests.support import gemb, write_edges


def test_rows_with_and_without_types_in_many_groups():
    rng = np.random.default_rng(0)
    write_edges("ab.tsv", zip(range(3000), rng.integers(2900, 3200, 3000), strict=True))
    write_edges("bc.tsv", [(3100, 5), (3101, 4000)])
    gemb("partition", "--edges=a:r:b=ab.tsv", "--edges=b:s:c=bc.tsv", seed=4, out="g")
    graph, table = Graph.open(Path("g")), node_table("g")
    rows = NamedRows("rows", Scratch(Path()), 4, skip_ambiguous=True)
    nodes_of = table.groupby("node").groups
    expected, ambiguous = [], 0
    for part in range(40):
        ids, node_type = rng.integers(4100, size=200), [ANY_TYPE, 0, 1, 2][part % 4]
        rows.add(pa.array(ids.astype(str)), node_type, [np.c_[ids, ids + part]])
        for each in ids.tolist():
            nodes = list(nodes_of.get(str(each), []))
            if node_type != ANY_TYPE:
                nodes = [node for node in nodes if table["type"][node] == "abc"[node_type]]
            ambiguous += len(nodes) > 1
            expected += [(nodes[0], str(each), [each, each + part])] if len(nodes) == 1 else []

    groups = list(rows.join(graph.names, 30_000, remedy=None))
    found = [
        row
        for nodes, names, (values,) in groups
        for row in zip(nodes.tolist(), names.to_pylist(), values.tolist(), strict=True)
    ]
    assert [row[0] for row in found] == sorted(row[0] for row in expected)
    assert sorted(found) == sorted(expected)
    assert (rows.count, rows.ambiguous) == (8000, ambiguous) and ambiguous and len(groups) > 5
