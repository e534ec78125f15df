import pytest

from benchmarks import harness
from tests.support import gemb, manifest, refusal, write_edges

RUNTIME_MIB = 600


@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.slow), 16])
def test_a_model_of_800_megabytes_trains_in_150(threads):
    edges = write_edges("e.tsv", [(n, (7 * n + 1) % 100_000) for n in range(100_000)])
    flags = {"dim": 2000, "memory": "150M"}
    assert gemb("partition", edges, out="graph", partitions=18, **flags)["nodes"] == 100_000
    flags |= {"threads": threads, "negatives": 200, "batch_size": 1000, "device": "cpu"}
    run = harness.gemb(
        "train-embeddings",
        "graph",
        precision="fp32",
        max_time="4s",
        out="model",
        quiet=True,
        **flags,
    )
    assert run["swaps"] > 0 and run["peak_mib"] < 150 + RUNTIME_MIB
    for words in (("export", "model", "--to", "v.npy"), ("predict", "model", "--near", "5")):
        assert harness.gemb(*words, memory="150M", threads=threads)["peak_mib"] < 150 + RUNTIME_MIB


def test_the_default_batch_shrinks_to_fit(shared):
    flags = {"dim": 2, "negatives": 250_000, "memory": "1M", "epochs": 0, "device": "cpu"}
    gemb("train-embeddings", shared / "graph1", out="model", **flags)
    assert manifest("model")["meta"]["settings"]["batch_size"] < 64
    assert "--batch-size" in refusal(
        "train-embeddings", shared / "graph1", batch_size=64, out="model", **flags
    )
