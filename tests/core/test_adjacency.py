"""The adjacency on disk, against lists made from the edges one by one."""

import errno
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from stages.core.graph import adjacency, adjacency_sort
from stages.core.graph.adjacency import Adjacency, holds
from stages.core.graph.graph import LOW_SPLITS, Graph
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.storage import npy
from stages.core.storage.store import delete_artifact
from tests.support import gemb, write_edges

JOB = Job(memory_flag=1 << 30)
KEPT = Path("graph/indexes/train-edges-1.index")


def make_graph(seed=0, nodes=1500, count=6000, **flags):
    """With hubs, repeats, self-loops, three relations and weights."""
    rng = np.random.default_rng(seed)
    ends = (nodes * rng.random((count, 2)) ** 4).astype(int)
    rows = [(a, f"r{rng.integers(3)}", b, rng.integers(1, 6)) for a, b in ends]
    columns = "head,relation,tail,weight"
    gemb("partition", write_edges("e.tsv", rows), columns=columns, out="graph", **flags)
    return opened()


def opened():
    return Graph.open(Path("graph"))


def expected_entries(graph, split):
    edges = np.load(graph.path_of(split)).tolist()
    key = "weights" if split == "train" else f"{split}-weights"
    weights = np.load(graph.path_of(key)) if key in graph.artifact.files else [0] * len(edges)
    offset = 0 if graph.undirected else graph.relation_count
    entries = []
    for (head, relation, tail), weight in zip(edges, weights, strict=True):
        entries += [(head, tail, relation, weight), (tail, head, relation + offset, weight)]
    return sorted(entries)


def fetched(graph, split="train", nodes=None, rows=1 << 16):
    nodes, entries = np.arange(graph.layout.nodes) if nodes is None else nodes, []
    for *columns, weights, _ in Adjacency.of(graph, split, JOB).entries(nodes, rows):
        assert 0 < len(columns[0]) <= rows
        weights = [0] * len(columns[0]) if weights is None else weights
        entries += zip(*(each.tolist() for each in columns), weights, strict=True)
    assert [each[:2] for each in entries] == sorted(each[:2] for each in entries)
    return entries


@pytest.mark.parametrize("flags", [{"partitions": 5}, {"undirected": True}, {"bipartite": True}])
def test_each_split_gives_the_edges_of_any_nodes(flags):
    graph = make_graph(min_weight=2, **flags)
    last = graph.layout.nodes - 1
    for split in SPLITS + LOW_SPLITS:
        expected = expected_entries(graph, split)
        assert sorted(fetched(graph, split)) == expected
        for nodes in ([], [last], [0, 1, 600, last, last + 1, last + 9], range(3, last, 7)):
            own, nodes = [each for each in expected if each[0] in nodes], np.array(nodes, int)
            assert sorted(fetched(graph, split, nodes, rows=50)) == own
            counts = [sum(each[0] == node for each in own) for node in nodes.tolist()]
            assert Adjacency.of(graph, split, JOB).counts(nodes).tolist() == counts


def test_neighbours_come_once_and_are_other_nodes():
    graph = make_graph()
    expected = sorted({each[:2] for each in expected_entries(graph, "train") if each[0] != each[1]})
    blocks = Adjacency.of(graph, "train", JOB).neighbours(np.arange(graph.layout.nodes), 13)
    assert [pair for block in blocks for pair in zip(*block, strict=True)] == expected


@pytest.mark.parametrize("undirected", [False, True])
def test_holds_knows_the_split_the_relation_and_the_direction(undirected):
    graph = make_graph(nodes=40, count=600, **({"undirected": True} if undirected else {}))
    asked = np.indices((42, 7, 42)).reshape(3, -1).T - 1
    for splits in (("train",), ("valid", "test")):
        edges = {tuple(row) for split in splits for row in np.load(graph.path_of(split)).tolist()}
        edges |= {edge[::-1] for edge in edges if undirected}
        expected = [tuple(row) in edges for row in asked.tolist()]
        assert holds(graph, asked, splits, JOB).tolist() == expected


def test_an_empty_split_has_no_entries_and_no_file():
    assert fetched(make_graph(train_all=True), "test") == []
    assert not KEPT.parent.exists()


def test_the_order_of_weights_does_not_depend_on_the_memory(monkeypatch):
    roomy = fetched(make_graph(nodes=60))
    KEPT.unlink()
    monkeypatch.setattr(adjacency_sort, "_ENOUGH_BYTES", 30_000)
    tight = fetched(opened())
    assert sorted(tight) == sorted(roomy)
    assert [each[3] for each in tight] == [each[3] for each in roomy]


def test_a_hub_is_indexed_within_the_memory():
    Path("e.tsv").write_text("".join(f"hub\t{leaf}\n" for leaf in range(400_000)))
    gemb("partition", "e.tsv", train_all=True, out="graph")
    graph = opened()
    tracemalloc.start()
    built = Adjacency.of(graph, "train", Job(memory_flag=8 << 20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
    assert sorted(built.counts(np.arange(400_001)))[-2:] == [1, 400_000]


def test_it_is_built_once_and_the_graph_does_not_mind_it(monkeypatch):
    graph = make_graph()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fetched(opened()), range(4)))
    assert all(sorted(each) == expected_entries(graph, "train") for each in results)
    assert list(KEPT.parent.iterdir()) == [KEPT]
    monkeypatch.delattr(adjacency, "sorted_entries")
    assert fetched(opened()) == results[0]
    assert opened().artifact.fingerprint == graph.artifact.fingerprint
    gemb("info", "graph", verify=True)
    assert gemb("partition", "e.tsv", columns="head,relation,tail,weight", out="graph")["reused"]
    assert KEPT.exists()
    assert delete_artifact(Path("graph")) and not Path("graph").exists()


def test_a_file_that_is_cut_short_or_of_another_graph_is_built_again():
    fetched(make_graph(seed=1))
    other = KEPT.read_bytes()
    graph = make_graph()
    assert not KEPT.exists()
    expected = fetched(graph)
    own = KEPT.read_bytes()
    for content in (own[:-1], b"", other[: len(own)].ljust(len(own))):
        KEPT.write_bytes(content)
        assert fetched(opened()) == expected
        assert KEPT.read_bytes() == own


@pytest.mark.parametrize("place", [5000, -5000])
def test_a_changed_bit_is_one_error_and_then_a_rebuild(place):
    expected = fetched(make_graph())
    content = bytearray(KEPT.read_bytes())
    content[place] ^= 1
    KEPT.write_bytes(content)
    graph = opened()
    with pytest.raises(InputError, match=r"train-edges-1\.index was damaged: run the same"):
        fetched(graph)
    assert fetched(graph) == expected


def test_a_number_out_of_range_is_refused_though_its_checksum_fits(monkeypatch):
    def wrong(*arguments):
        for nodes, neighbours, *others in adjacency_sort.sorted_entries(*arguments):
            yield nodes, neighbours - 1, *others

    monkeypatch.setattr(adjacency, "sorted_entries", wrong)
    with pytest.raises(InputError, match="was damaged"):
        fetched(make_graph())


def test_an_interrupted_build_leaves_nothing(monkeypatch):
    def interrupted(*arguments):
        yield next(adjacency_sort.sorted_entries(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(adjacency, "sorted_entries", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetched(make_graph())
    assert not list(KEPT.parent.iterdir())


def test_a_read_only_graph_is_indexed_in_the_temporary_folder(monkeypatch):
    """Permissions do not stop root, so the refusal is simulated."""
    graph, mkdir = make_graph(), Path.mkdir

    def refusing(path, *arguments, **flags):
        if "graph" in path.parts:
            raise OSError(errno.EROFS, "Read-only file system")
        mkdir(path, *arguments, **flags)

    monkeypatch.setattr(Path, "mkdir", refusing)
    Adjacency.of(graph, "train", Job(temp_dir=Path("temporary")))
    assert sorted(fetched(graph)) == expected_entries(graph, "train")
    assert not KEPT.parent.exists() and not list(Path("temporary").iterdir())


def test_a_held_graph_answers_and_its_pruned_folder_stays_away():
    graph = make_graph()
    expected = expected_entries(graph, "train")
    held = Graph(graph.artifact.holding(list(graph.artifact.files)))
    shutil.rmtree("graph")
    assert sorted(fetched(held)) == expected
    assert not Path("graph").exists()


def test_slices_come_in_the_order_asked_and_close_ones_take_one_read(monkeypatch):
    graph = make_graph(partitions=30)
    edges, (starts, sizes) = np.load(graph.path_of("train")), graph.buckets("train")
    for firsts, counts in ((starts.T, sizes.T), (starts, sizes // 2)):
        slices = zip(firsts.ravel(), counts.ravel(), strict=True)
        expected = np.concatenate([edges[first : first + count] for first, count in slices])
        assert np.array_equal(graph.read_edges("train", firsts, counts), expected)
    reads, read = [], npy.read_exactly
    monkeypatch.setattr(npy, "read_exactly", lambda *arguments: reads.append(read(*arguments)))
    assert 0.9 * len(edges) / 4 < len(graph.sample("train", 1 + len(edges) // 4)) < len(edges) / 3
    assert len(reads) == 1
