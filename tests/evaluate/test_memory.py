import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import harness
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.threads import open_team
from stages.core.scores.validation import validate
from tests.support import gemb

BUDGET_MIB = 32
LIMITS = {"memory": f"{BUDGET_MIB}M", "threads": 1}


def few_items(count):
    rng = np.random.default_rng(0)
    return rng.integers(20_000, size=count), rng.integers(200, size=count)


def hub(count):
    return np.zeros(count, np.int64), np.arange(count)


def partition(ends, out):
    edges = pd.DataFrame({"head": ends[0], "tail": ends[1]})
    edges[:500].to_parquet("held.parquet")
    pairs = ends[0] * (ends[1].max() + 1) + ends[1]
    edges[~np.isin(pairs, pairs[:500])].to_parquet("edges.parquet")
    flags = {"valid": "held.parquet", "test": "held.parquet", "bipartite": True, "partitions": 1}
    gemb("partition", "edges.parquet", out=out, **flags)
    gemb("train-embeddings", out, dim=2, epochs=0, out=f"{out}-model")


def allocated_mib(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def validate_once(name):
    with open_team(1) as team:
        validate(Model.open(Path(f"{name}-model")), Graph.open(Path(name)), "mrr", team, 2 << 20)


@pytest.mark.parametrize("make", [few_items, pytest.param(hub, marks=pytest.mark.slow)])
def test_known_answers_stay_within_the_budget(make):
    # The small graph has the kernels compiled, which takes memory too.
    partition(make(1000), "small")
    gemb("evaluate", "small-model", graph="small")
    partition(make(1_500_000), "big")
    assert allocated_mib(lambda: gemb("evaluate", "big-model", graph="big", **LIMITS)) < BUDGET_MIB
    assert allocated_mib(lambda: validate_once("big")) < BUDGET_MIB


@pytest.mark.slow
@pytest.mark.parametrize("make", [few_items, hub])
def test_the_whole_process_stays_within_the_budget(make):
    def peaks(graph):
        flags = {"dim": 2, "negatives": 1, "batch_size": 20_000, "epochs": 1, "device": "cpu"}
        words = "train-embeddings", graph, "--force", "--quiet", "--out", "model"
        plain = harness.gemb(*words, **flags, memory="128M")["peak_mib"]
        validating = harness.gemb(*words, **flags, memory="128M", validate=True)["peak_mib"]
        scoring = harness.gemb("evaluate", "model", graph=graph, quiet=True, **LIMITS)["peak_mib"]
        return np.array([validating - plain, scoring])

    partition(make(1000), "small")
    gemb("evaluate", "small-model", graph="small")
    gemb("train-embeddings", "small", epochs=1, out="compiled")
    partition(make(4_000_000), "big")
    assert (peaks("big") - peaks("small")).max() < BUDGET_MIB
