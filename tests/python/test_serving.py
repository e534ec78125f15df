"""What a loaded model keeps in memory changes no answer, and makes no call wait for another."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest

import gemb
from tests import support

NODES, DIM = 700, 70


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    edges = [(f"n{n}", f"n{(n + 1) % NODES}") for n in range(NODES)]
    support.gemb("partition", support.write_edges(folder / "e.tsv", edges), out=folder / "graph")
    for kind in ("dot", "transe"):
        support.gemb(
            "train-embeddings",
            folder / "graph",
            model=kind,
            dim=DIM,
            epochs=0,
            smooth=0,
            out=folder / kind,
        )
        support.mark_all_trained(folder / kind)
    return folder


def awkward_vectors():
    """Lengths far apart, twins, zeros, and rows that differ by less than 8 bits can tell."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(NODES, DIM)) * rng.lognormal(0, 1, (NODES, 1))
    table[:100] = 8 * rng.normal(size=DIM) + 1e-3 * rng.normal(size=(100, DIM))
    table[100:200], table[200:205], table[205:210] = table[300:400], 0, 1e-30
    return table.astype(np.float32)


@pytest.mark.parametrize("kind", ["dot", "transe"])
def test_the_bounds_rule_out_no_answer(ring, kind):
    shutil.copytree(ring / kind, "model")
    support.overwrite_vectors("model", awkward_vectors())
    model = gemb.load("model")
    for flags in ({"neighbours": True}, {}):
        support.gemb("predict", "model", all=True, top=5, to="all.parquet", **flags)
        expected = pq.read_table("all.parquet")
        role = "near" if flags else "head"
        parts = [model.names[start : start + 32] for start in range(0, 320, 32)]
        for place, names in enumerate(parts):
            assert model.predict(**{role: names}, top=5) == expected.slice(160 * place, 160)
        assert model.predict(all=True, top=5, **flags) == expected
    assert model.predict(head=model.names[3], top=5) == expected.slice(15, 5)


@pytest.mark.parametrize(("memory", "is_held"), [("64M", True), ("256K", False)])
def test_candidates_are_read_once_if_they_fit(ring, memory, is_held):
    shutil.copytree(ring / "dot", "model")
    support.overwrite_vectors("model", table := awkward_vectors())
    model = gemb.load("model", memory=memory)
    before = model.predict(head=model.names[0])
    (path,) = support.vector_files("model")
    np.save(path, table * (np.arange(NODES) == 0)[:, None])
    assert (model.predict(head=model.names[0]) == before) == is_held


def test_a_call_does_not_wait_for_another(ring):
    model, meeting = gemb.load(ring / "dot"), threading.Barrier(2, timeout=60)

    def names():
        meeting.wait()
        yield "n1"

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda role: model.predict(**{role: names()}), ["head", "near"])
    assert (first, second) == (model.predict(head="n1"), model.predict(near="n1"))
