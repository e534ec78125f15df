import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial import Chebyshev

from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.options import TOPOLOGIES
from stages.gossip_avg.topology import make_topology
from tests.fitting import MPIEXEC, classification, write_libsvm
from tests.support import refusal

RANK = """
import numpy as np
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.runtime.mpi.wire import Wire
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.network import Gossip
from stages.gossip_avg.topology import make_topology

group = ProcessGroup(Wire(30))
topology, values = make_topology("links.csv", 5), np.load("values.npy")[group.rank]
mixings = [Mixing.plan(topology, accelerate, 3) for accelerate in (False, True)]
results = [Gossip(group, topology, mixing, len(values)).average(values) for mixing in mixings]
np.save(f"{group.rank}.npy", results)
group.wire.close(True, 0)
"""


def apart(values):
    return np.linalg.norm(values - values.mean(axis=0))


@pytest.mark.parametrize("name", TOPOLOGIES)
def test_steps_keep_the_mean_and_contract_at_lambda2(name):
    for ranks in (1, 2, 3, 4, 6, 7, 13, 16, 30):
        topology = make_topology(name, ranks)
        values = np.random.default_rng(ranks).normal(size=(ranks, 3))
        step = topology.weights.__matmul__
        assert topology.lambda2 == pytest.approx(np.linalg.norm(topology.weights - 1 / ranks, 2))
        assert topology.lambda2 < 1 and (name == "complete" or topology.links.sum(1).max() <= 4)
        for accelerate in (False, True):
            mixed = Mixing.plan(topology, accelerate, None).apply(values, step)
            np.testing.assert_allclose(mixed.mean(axis=0), values.mean(axis=0), atol=1e-12)
            assert apart(mixed) <= apart(values) / (16 * ranks) + 1e-12
        assert apart(Mixing(5).apply(values, step)) <= apart(values) * topology.lambda2**5 + 1e-12


def test_a_ring_has_its_known_eigenvalue_and_acceleration_pays():
    ring = make_topology("ring", 16)
    assert ring.lambda2 == pytest.approx((1 + 2 * np.cos(np.pi / 8)) / 3)
    slowest = np.cos(np.arange(16) * np.pi / 8)
    step = ring.weights.__matmul__
    assert apart(Mixing(120).apply(slowest, step)) == pytest.approx(8**0.5 * ring.lambda2**120)
    assert apart(Mixing.plan(ring, True, 24).apply(slowest, step)) < 8**0.5 / 1000


def test_real_ranks_match_a_dense_matrix():
    Path("links.csv").write_text("Source;Target\n1;2\n2;3\n\n3;1\n4;3\n4;5\n5;4\n")
    values = np.random.default_rng(0).normal(size=(5, 20_000))
    np.save("values.npy", values)
    subprocess.run([*MPIEXEC, "-n", "5", sys.executable, "-c", RANK], check=True, timeout=120)
    twelfths = [[5, 4, 3, 0, 0], [4, 5, 3, 0, 0], [3, 3, 3, 3, 0], [0, 0, 3, 5, 4], [0, 0, 0, 4, 8]]
    eigenvalues, vectors = np.linalg.eigh(np.array(twelfths) / 12)
    chebyshev = Chebyshev.basis(3, domain=eigenvalues[[0, -2]])
    found = np.stack([np.load(f"{rank}.npy") for rank in range(5)], axis=1)
    for gains, mixed in zip(
        (eigenvalues**3, chebyshev(eigenvalues) / chebyshev(1)), found, strict=True
    ):
        np.testing.assert_allclose(mixed, (vectors * gains) @ vectors.T @ values, atol=1e-10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1\n2 3\n", "links.txt is disconnected"),
        ("0 1\n1 2\n", "links.txt links 3 ranks, and the job has 4"),
        ("0 1\n1 2\n2 3\n3 4\n", "links.txt links 5 ranks"),
        ("0 1\n1 2\n2 9\n", "links.txt, line 3: '9'"),
        ("0 1 5\n1 2 5\n2 3 5\n", "two ranks a line"),
    ],
)
def test_a_bad_topology_is_refused_before_any_work(text, cause):
    Path("links.txt").write_text(text)
    data = write_libsvm("a", *classification())
    assert cause in refusal("gossip-avg", data, workers=4, topology="links.txt", out="fit")
    assert "ring, torus" in refusal("gossip-avg", data, topology="star", out="fit")
    assert not Path("fit").exists()
