import numpy as np
import pytest

from benchmarks import harness
from tests.support import gemb, manifest, refusal, write_edges

BUDGET_MIB = 64


@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.slow), 16])
def test_a_model_of_200_megabytes_trains_in_64(threads):
    """What counts is the peak above that of the same command on a model of two floats a node."""
    edges = write_edges("e.tsv", [(n, n + 50_000) for n in range(50_000)])
    gemb("partition", edges, out="graph", partitions=16)
    limits = {"memory": f"{BUDGET_MIB}M", "threads": threads, "quiet": True}
    flags = {"negatives": 32, "batch_size": 128, "epochs": 1, "device": "cpu", **limits}
    # Compiling takes memory too, so it is done first.
    gemb("train-embeddings", "graph", dim=2, out="compiled", **flags)
    small, large = (
        harness.gemb("train-embeddings", "graph", dim=dim, out=f"model{dim}", **flags)
        for dim in (2, 500)
    )
    assert 0.5 * BUDGET_MIB < large["peak_mib"] - small["peak_mib"] < 1.1 * BUDGET_MIB
    # A swap writes a partition and reads one, unless that one starts from the seed.
    partition_bytes = 100_000 // 16 * 501 * 4
    assert large["swaps"] > 30
    assert large["bytes_moved"] / partition_bytes == pytest.approx(2 * large["swaps"], abs=16)
    for words in (("export", "--to", "v.npy"), ("predict", "--near", "5")):
        small, large = (harness.gemb(*words, f"model{dim}", **limits) for dim in (2, 500))
        assert large["peak_mib"] - small["peak_mib"] < BUDGET_MIB


def test_the_default_batch_shrinks_to_fit():
    gemb("partition", write_edges("e.tsv", np.arange(2**17).reshape(-1, 2)), out="graph")
    flags = {"dim": 16, "negatives": "all", "memory": "12M", "epochs": 0, "device": "cpu"}
    gemb("train-embeddings", "graph", out="model", **flags)
    assert manifest("model")["meta"]["settings"]["batch_size"] < 64
    assert "--batch-size" in refusal("train-embeddings", "graph", batch_size=64, out="m", **flags)
