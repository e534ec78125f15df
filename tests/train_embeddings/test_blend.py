import signal
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from stages.core.graph.model import Model
from stages.core.runtime.errors import StoppedError
from stages.core.runtime.job import Job, Progress
from stages.families.blend import kernels, loss
from stages.families.blend.options import BlendOptions
from stages.families.blend.weights import Weights
from stages.train_embeddings.stage import train_embeddings
from tests.support import ROOT, call, gemb, refusal, write_edges

START, ITEMS = 1_700_000_000, 120


def planted(users=400, seed=0):
    """Each user walks along the items, and at times takes the hit of the moment."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        item = random.integers(ITEMS)
        for time in np.sort(random.integers(0, 10**7, 8)):
            item = (item + random.integers(1, 3)) % ITEMS
            is_hit = random.random() < 0.15
            rows.append(
                (f"u{user}", f"hit{time // 2_000_000}" if is_hit else f"i{item}", START + time)
            )
    return rows


def partition(rows, out="graph", **flags):
    columns = "head,tail,time" if len(rows[0]) == 3 else "head,tail"
    edges = write_edges(f"{out}.tsv", rows)
    return gemb("partition", edges, columns=columns, bipartite=True, out=out, **flags)


def train(graph="graph", out="model", **flags):
    return gemb("train-embeddings", graph, out=out, **flags)


def vectors(path="model"):
    model = Model.open(Path(path))
    return model.read(0, model.layout.nodes)


def scores(path="model"):
    users = Model.open(Path(path)).layout.sizes[0]
    return vectors(path)[:users] @ vectors(path)[users:].T


def answers(**flags):
    gemb("predict", "model", to="top.parquet", **flags)
    return pq.read_table("top.parquet")["node"].to_pylist()


def test_the_products_are_those_of_the_dense_matrices():
    random = np.random.default_rng(0)
    starts, items = np.array([0, 0, 5, 6, 20]), random.integers(0, 9, 20).astype(np.int32)
    weights, shrink = (random.random(size, np.float32) for size in (20, 4))
    table, events, follows = random.random((9, 5), np.float32), np.zeros((4, 9)), np.zeros((9, 9))
    for user in range(4):
        for i in range(starts[user], starts[user + 1]):
            events[user, items[i]] += weights[i]
            for j in range(i + 1, starts[user + 1]):
                follows[items[i], items[j]] += (
                    weights[i] * weights[j] * kernels.ORDER_FADE ** (j - i - 1)
                )
    taste, order = np.zeros((2, 9, 5), np.float32)
    kernels.add_taste(starts, items, weights, shrink, table, taste)
    kernels.add_order(starts, items, weights, 1.0, 0.25, table, order)
    assert np.allclose(taste, events.T * shrink @ events @ table, atol=1e-5)
    assert np.allclose(order, (follows + 0.25 * follows.T) @ table, atol=1e-5)


def test_the_gradient_is_autograds():
    random = np.random.default_rng(0)
    wanted, shown = np.zeros((5, 7)), np.ones((5, 7), bool)
    wanted[:, 0], wanted[1, 3], shown[2, 5] = 0.5, 0.25, False
    shapes = (5, 3), (5, 3, 4, 7), (5, 2, 7), (5, 7)
    chunk = loss.Chunk(*(random.normal(size=each) / 2 for each in shapes), shown, wanted)
    weights = Weights(*(random.normal(size=each) / 2 for each in ((2, 4, 3), 2, (3, 2))))
    owners = np.array([0, 0, 1])
    got = loss.loss_and_gradient(weights, owners, chunk)

    bands, exponents, trend = leaves = [torch.tensor(w, requires_grad=True) for w in weights]
    gates, by_band, trends, logs = map(torch.tensor, chunk[:4])
    scale = torch.exp(exponents[owners][None, :, None] * logs[:, None])
    logits = torch.einsum("ug,grb,ubrc,ubc->uc", gates[:, :2], bands, by_band, scale)
    logits = logits + torch.einsum("ug,gt,utc->uc", gates, trend, trends)
    expected = 0
    for user, place in zip(*np.nonzero(wanted), strict=True):
        own, score = logits[user][shown[user]], logits[user, place]
        rank = torch.sigmoid(3 * (own - score)).sum() - 0.5
        chance = torch.exp(score - torch.logsumexp(own, 0))
        expected -= wanted[user, place] * (1 / (1 + rank / 10) + 0.2 * torch.log(chance + 0.003))
    expected.backward()
    assert np.allclose(got, [expected.item(), *torch.cat([w.grad.ravel() for w in leaves])])


def test_it_learns_what_follows_and_what_is_current():
    partition(planted(), "last", split_by="last")
    assert train("last")["signals"] == ["taste", "order", "trend"]
    assert train("last", "timeless", half_life="off")["signals"] == ["taste"]
    recalls = [gemb("evaluate", each, top=2)["recall_at_2"] for each in ("model", "timeless")]
    assert recalls[0] > max(0.25, 2 * recalls[1])

    partition(planted())
    for half_life in ("auto", "7d"):
        train(half_life=half_life)
        assert answers(head="nobody", fallback=True, top=1) == ["hit4"]


@pytest.mark.parametrize(
    ("flags", "model"),
    [({}, "blend"), ({"dim": 24}, "blend"), ({"dim": 4}, "dot"), ({"epochs": 1}, "dot")],
)
def test_a_flag_of_gradient_training_means_dot(flags, model):
    partition(planted(40))
    summary = train(**flags)
    assert (summary["model"], summary["dim"]) == (model, flags.get("dim", summary["dim"]))
    assert train(out="next", init="model")["model"] == model


def test_neither_the_order_of_rows_nor_threads_nor_held_out_events_change_a_byte():
    rows = planted(100)
    held = [[(f"u{n}", rows[n * step][1], START + 10**8) for n in range(50)] for step in (3, 5)]
    partition(rows, test=write_edges("test.tsv", held[0]))
    train(threads=1)
    shuffled = [rows[each] for each in np.random.default_rng(0).permutation(len(rows))]
    partition(shuffled, "other", test=write_edges("test.tsv", held[1]))
    train("other", "again", threads=3)
    assert np.array_equal(vectors(), vectors("again"))


def test_it_runs_from_disk():
    partition(planted(100))
    assert train(dim=160)["in_memory"]
    summary = train_embeddings(
        Path("graph"), Path("disk"), BlendOptions(dim=160), Job(memory_flag=1 << 18)
    )
    assert not summary["in_memory"]
    assert np.corrcoef(scores().ravel(), scores("disk").ravel())[0, 1] > 0.999


def test_a_run_that_is_stopped_after_every_pass_gives_the_same_bytes():
    partition(planted(60))
    passes, stops = train()["passes"], 0

    class Stopping(Progress):
        def advance(self, task, *_):
            if task == "factorising":
                job.stop.request(signal.SIGTERM)

    while True:
        job = Job(threads=1, progress=Stopping())
        try:
            train_embeddings(Path("graph"), Path("stopped"), BlendOptions(), job)
            break
        except StoppedError:
            stops += 1
    assert stops == passes and np.array_equal(vectors(), vectors("stopped"))


def test_init_rotates_the_vectors_and_a_users_events_give_that_users_vector():
    rows = planted(200)
    partition(rows)
    train(out="first")
    train(out="free", seed=1)
    train(seed=1, init="first")
    assert np.allclose(scores(), scores("free"), atol=1e-2)
    distances = [np.linalg.norm(vectors(each) - vectors("first")) for each in ("model", "free")]
    assert distances[0] < distances[1]

    twin = [("twin", *row[1:]) for row in rows if row[0] == "u7"]
    gemb("embed", "model", edges=write_edges("new.tsv", twin), to="new.parquet")
    gemb("export", "model", to="all.parquet")
    new, old = (pq.read_table(each).to_pydict() for each in ("new.parquet", "all.parquet"))
    assert np.allclose(new["embedding"][0], old["embedding"][old["node"].index("u7")], atol=1e-3)


def test_accounts_of_one_event_cannot_make_a_hit():
    partition(planted() + [(f"fake{n}", "spam", START + 10**7 - n) for n in range(100)])
    train()
    assert "spam" not in answers(head="nobody", fallback=True, top=3)


@pytest.mark.parametrize(
    "change",
    [
        lambda n, row: (f"own{n}", *row[1:]),
        lambda n, row: (*row[:2], START),
        lambda n, row: (*row[:2], START + n % 2),
        lambda n, row: (*row[:2], 4_100_000_000 if n == 5 else row[2]),
        lambda n, row: row[:2],
    ],
    ids=["one event each", "one time", "two times", "far future", "no times"],
)
def test_an_odd_log_still_has_a_chart(change):
    partition([change(*each) for each in enumerate(planted(200))])
    assert not train()["warnings"]
    assert answers(head="nobody", fallback=True, top=1)[0].startswith("hit")


def test_a_log_of_one_edge():
    partition([("a", "x")], no_header=True)
    train()
    assert answers(head="nobody", fallback=True) == ["x"]


def test_what_it_cannot_take_is_refused():
    partition([row[:2] for row in planted(20)])
    assert "needs dates" in refusal("train-embeddings", "graph", half_life="7d", out="m")
    assert "--dim of 8" in refusal("train-embeddings", "graph", model="blend", dim=4, out="m")
    gemb("partition", "graph.tsv", no_bipartite=True, out="plain")
    assert "--bipartite" in refusal("train-embeddings", "plain", model="blend", out="m")


def test_a_dated_log_that_is_split_at_random_is_fitted_to_that_question():
    ratings = ROOT / "sample_data/films/ratings.csv"
    gemb("partition", ratings, bipartite=True, min_weight=4, holdout=0.1, out="graph")
    assert "--split-by time" in call("train-embeddings", "graph", out="model")[2]
    result = gemb("evaluate", "model")
    assert result["recall_at_20"] > 1.5 * result["baselines"]["popularity"]["recall_at_20"]
