"""Looking up a few nodes, in a file of many row groups."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from stages.core.graph import model as models
from stages.core.graph import names
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.spelling import near_spellings
from stages.core.runtime.errors import InputError
from stages.partition import numbering
from tests.support import file_of, gemb, node_names, vectors, write_edges


@pytest.fixture
def log(monkeypatch):
    """3,000 users and 700 items, with 20 names to a row group."""
    monkeypatch.setattr(names, "_GROUP_ROWS", 20)

    def make():
        edges = write_edges("e.tsv", [(f"n{n}", f"n{n % 700}") for n in range(3000)])
        gemb("partition", edges, bipartite=True, out="graph")
        return Graph.open(Path("graph"))

    return make


@pytest.mark.parametrize("hash_bits", [64, 9])
def test_names_are_found_and_taken_also_when_they_share_keys(log, hash_bits, monkeypatch):
    hash_names, mask = names.hash_names, np.uint64(2**64 - 2 ** (64 - hash_bits))
    for module in (names, numbering):
        monkeypatch.setattr(module, "hash_names", lambda *given: hash_names(*given) & mask)
    graph, rng = log(), np.random.default_rng(0)
    stored = node_names("graph")
    for count in (0, 1, 7, 5000):
        asked = [f"n{n}" for n in rng.integers(3500, size=count)]
        for side, (start, stop) in enumerate([(0, 3000), (3000, 3700)]):
            numbers = {name: node for node, name in enumerate(stored[start:stop], start)}
            found = graph.names.find(pa.array(asked, pa.string()), side)
            assert found.tolist() == [numbers.get(name, -1) for name in asked]
        nodes = rng.integers(3700, size=count)
        assert graph.names.take(nodes).to_pylist() == [stored[node] for node in nodes]


def test_names_are_found_within_any_type_or_each_within_its_own(log):
    graph, rng, stored = log(), np.random.default_rng(0), node_names("graph")
    nodes = {(name, int(node >= 3000)): node for node, name in enumerate(stored)}
    asked = [f"n{n}" for n in rng.integers(3500, size=20_000)]
    types = rng.integers(ANY_TYPE, 2, len(asked))

    def reference(name, node_type):
        if node_type != ANY_TYPE:
            return nodes.get((name, node_type), names.UNKNOWN)
        return names.AMBIGUOUS if (name, 1) in nodes else reference(name, 0)

    assert graph.names.find(pa.array(asked), types).tolist() == list(map(reference, asked, types))


def test_spellings_are_offered_by_their_distance():
    batches = [pa.array(["Zurich", "Munich", None]), pa.array(["Zürcih", "Lake Zürich", "ZÜRICH"])]
    assert near_spellings("zürich", batches) == ["ZÜRICH", "Zurich", "Zürcih"]
    assert near_spellings("lake", batches) == ["Lake Zürich"]
    assert near_spellings("Bern", batches) == near_spellings("z", batches) == []


def test_a_look_up_reads_few_groups_and_a_large_one_checks_the_file(log, monkeypatch):
    log()
    path, stored = file_of("graph", "nodes"), node_names("graph")
    # The writer's name in the footer, which changes no row.
    path.write_bytes(path.read_bytes().replace(b"parquet-cpp", b"parquet-cpq"))
    graph, read, groups = Graph.open(Path("graph")), names._read, []
    monkeypatch.setattr(names, "_read", lambda *given: groups.append(given[1]) or read(*given))
    assert graph.names.find(pa.array([stored[1234]]), 0).tolist() == [1234]
    assert graph.names.take(np.array([3500])).to_pylist() == [stored[3500]]
    assert len(groups) <= 5
    with pytest.raises(InputError, match="checksum"):
        graph.names.find(pa.array(stored[:200]), 0)


def test_scattered_vectors_are_read_alone(shared, monkeypatch):
    shutil.copytree(shared / "model6", "model")
    monkeypatch.setattr(models, "_GAP_BYTES", 3 * 64)
    monkeypatch.setattr(models, "_WINDOW_BYTES", 9 * 64)
    model, table, rng = Model.open(Path("model")), vectors("model"), np.random.default_rng(0)
    for count in (0, 1, 20, 150, 900):
        nodes = rng.integers(200, size=count)
        assert np.array_equal(model.take(nodes), table[nodes])
    read_into, rows = models.NpyReader.read_into, []
    monkeypatch.setattr(
        models.NpyReader,
        "read_into",
        lambda *given: rows.append(len(given[1])) or read_into(*given),
    )
    model.take(np.arange(0, 200, 4))
    assert sum(rows) == 50
