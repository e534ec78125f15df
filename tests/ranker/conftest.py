import numpy as np
import pytest

from tests.support import gemb, write_edges


def family_edges(seed=0, people=600):
    """`uncle` follows from `parent` and `brother`, in a graph too sparse for vectors."""
    rng = np.random.default_rng(seed)
    parents, brothers = rng.integers(people, size=(2, people))
    edges = {(n, "parent", p) for n, p in enumerate(parents)}
    edges |= {(n, "brother", b) for n, b in enumerate(brothers)}
    edges |= {(n, "uncle", brothers[p]) for n, p in enumerate(parents)}
    edges |= {(n, "speaks", people + n % 4) for n in range(people)}
    edges |= {(n, "born_in", people + 4 + n % 12) for n in range(people)}
    edges |= {(n, "rare", n + 1) for n in range(3)}
    return sorted((f"=p{h}", r, f"=p{t}") for h, r, t in edges if h != t)


def log_rows(users=200, items=80):
    """Each user goes through the items in order, and often returns to one favourite."""
    rng, rows = np.random.default_rng(0), []
    for user in range(users):
        first, favourite = rng.integers(items, size=2)
        taken = [item for step in range(9) for item in ((first + step) % items, favourite)]
        times = 1_700_000_000 + 7000 * np.arange(18) + rng.integers(7000)
        rows += [(f"u{user}", f"i{n}", time) for n, time in zip(taken, times, strict=True)]
    return rows


def ranked_folder(folder, rows, shape, **flags):
    gemb("partition", write_edges(folder / "e.tsv", rows), out=folder / "graph", **shape)
    gemb("train-embeddings", folder / "graph", out=folder / "model", **flags)
    gemb("train-ranker", folder / "model", out=folder / "ranked", threads=2)
    return folder


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    shape = {"holdout": 0.08, "partitions": 2}
    return ranked_folder(tmp_path_factory.mktemp("family"), family_edges(), shape, dim=8, epochs=3)


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    shape = {"bipartite": True, "columns": "head,tail,time", "split_by": "time", "holdout": 0.1}
    return ranked_folder(tmp_path_factory.mktemp("log"), log_rows(), shape, model="dot", dim=4)
