from pathlib import Path

import numpy as np
import pytest

from tests.fitting import write_libsvm
from tests.support import file_of, gemb, named_vectors, node_names, refusal, write_edges

ROWS = np.array([[1, 0, 2], [0, 0, 0], [0.5, -3, 0], [4, 4, 4]])


def named_features(graph):
    return dict(zip(node_names(graph), np.load(file_of(graph, "features")).tolist(), strict=True))


@pytest.mark.parametrize("name", ["x.npy", "fortran.npy", "from-0.svm", "from-1.txt"])
def test_row_i_belongs_to_node_i(name):
    np.save("x.npy", ROWS)
    np.save("fortran.npy", np.asfortranarray(ROWS, ">f2"))
    write_libsvm("from-0.svm", ROWS, [7] * 4, first=0)
    write_libsvm("from-1.txt", ROWS, [7] * 4)
    gemb("partition", write_edges("e.tsv", [(0, 1), (1, 3)]), features=name, out="graph")
    assert named_features("graph") == {str(row): ROWS[row].tolist() for row in range(4)}
    write_edges("e.tsv", [(1, 2), (3, 4)])
    assert "has 4 rows" in refusal("partition", "e.tsv", features=name, out="graph")


def test_an_export_names_its_rows(shared):
    gemb("export", shared / "model6", to="x.npy")
    gemb("partition", shared / "edges.tsv", features="x.npy", seed=5, out="graph")
    expected = {name: row.tolist() for name, row in named_vectors(shared / "model6").items()}
    assert named_features("graph") == expected
    for rows in (199, 201):
        np.save("x.npy", np.ones((rows, 2)))
        message = refusal("partition", shared / "edges.tsv", features="x.npy", out="graph")
        assert "count of rows" in message


@pytest.mark.parametrize(
    "lines",
    [
        ["node", "a, b", "c"],
        ['"node"', '"a, b"', '"c"'],
        ["kind;Node", "x;a, b", "x;c"],
        ["node,kind", '"a, b",x', "c,x"],
        ['"node"\t"kind"', '"a, b"\t"x"', '"c"\t"x"'],
    ],
)
def test_names_of_rows_as_a_spreadsheet_saves_them(lines):
    np.save("x.npy", [[1], [2]])
    Path("x.names.tsv").write_text("\n".join(lines))
    gemb("partition", write_edges("e.tsv", [("c", "a, b")]), features="x.npy", out="graph")
    assert named_features("graph") == {"a, b": [1], "c": [2]}


def test_features_of_other_nodes_alone_are_refused():
    Path("x.csv").write_text("node,x\nN1,1\nN2,2\n")
    write_edges("e.tsv", [("n1", "n2")])
    assert "spell names" in refusal("partition", "e.tsv", features="x.csv", out="graph")


def test_bad_arrays_are_one_line():
    write_edges("e.tsv", [(0, 1)])
    for array, cause in (
        (np.array([[1], [np.nan]]), "row 1"),
        (np.ones(2), "not a matrix"),
        (np.array([[{}], [{}]]), "not a whole NPY"),
    ):
        np.save("x.npy", array)
        assert cause in refusal("partition", "e.tsv", features="x.npy", out="graph")
    Path("x.svm").write_text("0 1:1\n0 9999999:1\n")
    assert "x.svm, line 2" in refusal("partition", "e.tsv", features="x.svm", out="graph")
