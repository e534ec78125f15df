from collections import Counter, defaultdict
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare

from stages.core.runtime.feature_rows import Matrix
from stages.core.sampling import kernels
from stages.core.sampling.features import quantize
from tests.support import checksums, file_of, gemb, manifest, numbered_edges, refusal, write_edges


def batches(folder, kind="train"):
    names, index = (
        manifest(folder)["meta"]["arrays"][kind],
        np.load(file_of(folder, f"{kind}-index")),
    )
    arrays = [np.load(file_of(folder, f"{kind}-{name}")) for name in names]
    for starts, stops in pairwise(index):
        yield {n: a[i:j] for n, a, i, j in zip(names, arrays, starts, stops, strict=True)}


def neighbourhoods(graph):
    found = defaultdict(set)
    for head, _, tail in numbered_edges(graph, "train").tolist():
        found[head] |= {tail} - {head}
        found[tail] |= {head} - {tail}
    return found


@pytest.mark.parametrize("task", ["classes", "links"])
def test_a_batch_holds_true_neighbours_and_each_row_once(attributed, task):
    graph, fanout = attributed / task, [4, 2, 99]
    result = gemb(
        "sample-quantize", graph, fanout="4,2,all", dtype="int8", batch_size=50, epochs=2, out="b"
    )
    truth, features = neighbourhoods(graph), np.load(file_of(graph, "features"))
    seeds, errors = [], []
    for batch in batches("b"):
        nodes, starts = batch["nodes"], batch["starts"]
        assert len(set(nodes)) == len(nodes) == batch["counts"][-1]
        for place, hop in enumerate(batch["counts"].searchsorted(range(len(starts) - 1), "right")):
            drawn = nodes[batch["sources"][starts[place] : starts[place + 1]]]
            assert len(set(drawn)) == len(drawn) == min(fanout[hop], len(truth[nodes[place]]))
            assert set(drawn) <= truth[nodes[place]]
        errors.append(abs(batch["features"] * batch["scales"][:, None] - features[nodes]).max())
        if task == "links":
            pairs = nodes[batch["targets"]].reshape(-1, 2)
            assert all(other in truth[own] for own, other in pairs)
        seeds += list(pairs[:, 0] if task == "links" else nodes[: batch["counts"][0]])
    assert set(Counter(seeds).values()) == {2} and seeds[:20] != seeds[len(seeds) // 2 :][:20]
    assert max(errors) == pytest.approx(result["max_error"], rel=0.1)
    assert result["bytes"] == sum(a.nbytes for batch in batches("b") for a in batch.values())


def test_batches_depend_on_the_seed_alone(attributed):
    for name, flags in {"a": {"threads": 1}, "b": {"threads": 4}, "c": {"seed": 1}}.items():
        gemb(
            "sample-quantize",
            attributed / "classes",
            fanout="3,3",
            batch_size=20,
            out=name,
            **flags,
        )
    assert checksums("a") == checksums("b") != checksums("c")


def test_a_small_budget_links_the_same_neighbours():
    rng = np.random.default_rng(0)
    pairs = (3000 * rng.random((400_000, 2)) ** 2).astype(int)
    np.save("x.npy", np.ones((3000, 1)))
    gemb("partition", write_edges("e.tsv", pairs), features="x.npy", partitions=5, out="graph")
    gemb("sample-quantize", "graph", fanout="all", epochs=1, memory="1M", out="b")
    (block,), truth = batches("b", "all"), neighbourhoods("graph")
    lists = np.split(block["sources"], block["starts"][1:-1])
    assert [each.tolist() for each in lists] == [sorted(truth[node]) for node in range(3000)]


@pytest.mark.parametrize(("degree", "count"), [(6, 3), (20, 19)])
def test_every_set_of_neighbours_is_as_likely(degree, count):
    nodes = np.arange(20_000, dtype=np.int32)
    starts, cuts = np.arange(20_001) * degree, np.arange(20_001) * count
    neighbours, out = (
        np.tile(np.arange(degree, dtype=np.int32), 20_000),
        np.empty(cuts[-1], np.int32),
    )
    kernels.draw(starts, neighbours, nodes, np.uint64(1), cuts, out)
    drawn = Counter(map(frozenset, out.reshape(-1, count).tolist()))
    assert set(drawn) == set(map(frozenset, combinations(range(degree), count)))
    assert chisquare(list(drawn.values())).pvalue > 0.001


@pytest.mark.parametrize(("dtype", "share"), [("fp32", 0), ("fp16", 2**-11), ("int8", 1 / 253)])
def test_no_value_becomes_infinite(dtype, share):
    sizes = np.array([0, 1e-30, 1, 65_519, 65_535.9, 7e4, 1e20, 3.4e38])[:, None]
    rows = (sizes * [1, -0.3, 0.001, 0]).astype(np.float32)
    values, scales = quantize(Matrix.of_dense(rows), dtype)
    assert (
        abs(values.reshape(rows.shape) * scales[:, None].astype(float) - rows) <= share * sizes
    ).all()


def test_bad_usage_is_one_line(shared, attributed):
    assert "--features" in refusal("sample-quantize", shared / "graph1", out="b")
    assert "just one" in refusal("sample-quantize", attributed / "links")
    for fanout in ("0", "5,x", "1,1,1,1,1", ""):
        assert "25,10" in refusal("sample-quantize", attributed / "links", fanout=fanout, out="b")
    assert not Path("b/manifest.json").exists()


def test_a_servers_flags_have_no_effect_on_files(attributed):
    flags = {"epochs": 1, "out": "b"}
    result = gemb("sample-quantize", attributed / "links", insecure=True, address_file="u", **flags)
    assert [each.split()[0] for each in result["warnings"]] == ["--insecure", "--address-file"]
    assert gemb("sample-quantize", attributed / "links", **flags)["warnings"] == []
    assert "--batch-size is 0" in refusal("sample-quantize", "graph", batch_size=0, **flags)
