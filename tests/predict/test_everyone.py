"""The lists of a `blend` model, against the products of its exported vectors."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from gemb import InputError, load
from stages.predict import approximate
from tests.support import gemb, manifest, refusal

ITEMS, USERS = 300, 240


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Each user walks up the items from some place. The last ten come after training."""
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    walks = (
        rng.integers(ITEMS, size=(USERS, 1)) + rng.integers(1, 3, (USERS, 12)).cumsum(1)
    ).ravel()
    users = np.repeat(np.arange(USERS), 12)
    days = np.where(users < USERS - 10, users % 7 * 12, 200) + np.tile(np.arange(12), USERS)
    log = pd.DataFrame({"user": users, "item": walks % ITEMS}).astype(str).radd(["u", "i"])
    log["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    log.to_csv(folder / "log.csv", index=False)
    flags = {"bipartite": True, "split_by": "time", "test_from": "2024-07-01", "holdout": 0}
    gemb("partition", folder / "log.csv", out=folder / "graph", **flags)
    gemb("train-embeddings", folder / "graph", model="blend", dim=48, out=folder / "model")
    gemb("export", folder / "model", to=folder / "vectors.parquet")
    return folder


def log_of(shop):
    return pd.read_csv(shop / "log.csv")


def vectors_of(path, side):
    table = pd.read_parquet(path).query("side == @side and (trained or side == 'head')")
    return pd.DataFrame(np.stack(table.embedding).astype(float), table.node)


def best(shop, query, hidden=(), among=None, top=10):
    scores = (vectors_of(shop / "vectors.parquet", "tail") @ query).drop(hidden, errors="ignore")
    scores = scores if among is None else scores[scores.index.isin(among)]
    return list(scores.sort_values(ascending=False, kind="stable").index[:top])


def listed(model, **flags):
    return [row["node"] for row in gemb("predict", model, **flags)["results"]]


def test_every_user_has_the_list_of_the_exported_vectors(shop):
    users, items = (vectors_of(shop / "vectors.parquet", side) for side in ("head", "tail"))
    scores, had = users @ items.T, log_of(shop).groupby("user")["item"].agg(set)
    for flags in ({}, {"repeats": True}):
        result = gemb("predict", shop / "model", all=True, to="all.parquet", **flags)
        lists = pd.read_parquet("all.parquet").groupby("head")["node"].agg(list)
        assert len(lists) == USERS and result["chart_queries"] == 10
        for user in ("u0", "u1", "u77", "u235", "u239"):
            order = scores.loc[user].sort_values(ascending=False, kind="stable").index
            assert lists[user] == [each for each in order if flags or each not in had[user]][:10]


def test_an_unknown_id_gets_the_chart_on_request(shop, shared):
    model, chart = shop / "model", listed(shop / "model", head="u239", repeats=True)
    assert "--fallback" in refusal("predict", model, head="nobody")
    Path("who.csv").write_text("user\nnobody\nu3\nsomebody\n")
    result = gemb("predict", model, queries="who.csv", fallback=True)
    rows = pd.DataFrame(result["results"])
    assert list(rows["head"].unique()) == ["nobody", "u3", "somebody"]
    assert list(rows.node) == chart + listed(model, head="u3") + chart
    assert list(rows.trained[::10]) == [False, True, False]
    assert (result["fallbacks"], result["unknown"]) == (2, 0)
    Path("edge.csv").write_text(f"user,item\nnobody,{chart[0]}\n")
    (scored,) = gemb("predict", model, edges="edge.csv", fallback=True)["results"]
    assert scored["score"] == pytest.approx(rows.score[0])
    assert "no chart" in refusal("predict", shared / "model1", head="n1", fallback=True)


def test_neighbours_do_not_see_the_bias(shop):
    floats = manifest(shop / "model")["meta"]["bias_floats"]
    items = vectors_of(shop / "vectors.parquet", "tail").iloc[:, :-floats]
    items = items.div(np.linalg.norm(items, axis=1), axis=0)
    cosines = (items @ items.loc["i5"]).drop("i5").nlargest(10)
    rows = pd.DataFrame(gemb("predict", shop / "model", near="i5")["results"])
    assert np.allclose(rows.score, cosines, atol=1e-6) and rows.node[0] == cosines.index[0]
    result = gemb("predict", shop / "model", near="u239")
    assert (result["results"], result["untrained_queries"]) == ([], 1)


def test_only_and_block_apply_before_the_cut(shop):
    model, query = shop / "model", vectors_of(shop / "vectors.parquet", "head").loc["u3"]
    had, only = (
        list(log_of(shop).query("user == 'u3'")["item"]),
        [f"i{n}" for n in range(0, 300, 2)],
    )
    pd.DataFrame({"stock": 3, "item": [*only, "new"]}).to_csv("only.csv", index=False)
    Path("block.txt").write_text("\n".join(blocked := best(shop, query, had, only, 4)))
    expected = best(shop, query, had + blocked, only)
    assert listed(model, head="u3", only="only.csv", block="block.txt") == expected
    loaded = load(model)
    for kind in (list, set, pd.Series, np.array):
        table = loaded.predict(head="u3", only=kind(only), block=kind(blocked))
        assert table["node"].to_pylist() == expected
    assert listed(model, head="u3", only="block.txt") == blocked
    assert "no answer is left" in refusal(
        "predict", model, all=True, only="block.txt", block="block.txt", to="none.tsv"
    )
    assert not Path("none.tsv").exists()
    Path("empty.txt").touch()
    assert listed(model, head="u3", block="empty.txt") == listed(model, head="u3")
    assert loaded.predict(head="u3", block=[]) == loaded.predict(head="u3")
    with pytest.raises(InputError, match="no answer is left by --only the table `only`"):
        loaded.predict(head="u3", only=[])


def test_an_index_serves_a_model_with_a_bias(shop, monkeypatch):
    # A model this small would give way to exact answers.
    monkeypatch.setattr(approximate.Approximation, "_tuned", lambda *_: approximate.Effort(8, 32))
    monkeypatch.setattr(approximate, "_LOW_RECALL", 0)
    gemb("predict", shop / "model", all=True, to="exact.parquet")
    gemb("predict", shop / "model", all=True, approximate=True, index="index", to="fast.parquet")
    exact, fast = (pd.read_parquet(f"{name}.parquet") for name in ("exact", "fast"))
    assert len(fast) == len(exact) and not fast.duplicated(["head", "node"]).any()
    assert len(exact.merge(fast, on=["head", "node"])) > 0.95 * len(exact)
    assert fast.query("not trained").equals(exact.query("not trained"))


def test_a_session_is_read_in_the_order_of_its_times_or_else_of_its_rows(shop):
    model, session = shop / "model", log_of(shop).query("user == 'u3'").assign(user="guest")
    session.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    session[["user", "item"]].to_csv("rows.csv", index=False)
    session[["user", "item"]][::-1].to_csv("reversed.csv", index=False)
    own = listed(model, head="u3")
    assert listed(model, with_edges="shuffled.csv") == listed(model, with_edges="rows.csv") == own
    assert listed(model, with_edges="reversed.csv") != own
    assert listed(model, with_edges="rows.csv", repeats=True) == listed(
        model, head="u3", repeats=True
    )
    Path("odd.csv").write_text("user,item\nguest,unheard-of\n")
    assert listed(model, with_edges="odd.csv") == listed(model, head="guest", fallback=True)


def test_a_known_user_is_refreshed_from_the_old_events_and_then_the_new(shop):
    for name in ("graph", "model"):
        shutil.copytree(shop / name, name)
    # The new events count as later, whatever their times say.
    new = pd.DataFrame(
        {"user": "u3", "item": ["i150", "i151"], "time": ["2020-01-01", "2020-01-02"]}
    )
    new.to_csv("new.csv", index=False)
    whole = pd.concat([log_of(shop).query("user == 'u3'"), new]).assign(user="twin")
    whole[["user", "item"]].to_csv("whole.csv", index=False)
    gemb("embed", "model", edges="whole.csv", to="twin.parquet")
    expected = best(shop, vectors_of("twin.parquet", "head").loc["twin"], whole["item"])
    assert listed("model", with_edges="new.csv") == expected != listed("model", head="u3")
    assert gemb("embed", "model", edges="new.csv", to="none.parquet")["rows"] == 0


@pytest.mark.parametrize("memory", [None, "1K"])
def test_threads_that_share_a_loaded_model_get_the_answers_of_the_command(shop, memory):
    Path("even.txt").write_text("\n".join(f"i{n}" for n in range(0, ITEMS, 2)))
    questions = [
        {"head": "u3", "top": 400},
        {"head": "u239", "exclude": "train"},
        {"head": "nobody", "fallback": True},
        {"head": "head:u4", "fallback": True, "repeats": True},
        {"head": "u5", "block": "even.txt"},
        {"near": "i7"},
        {"all": True},
    ]
    expected, model = [], load(shop / "model", memory=memory)
    for flags in questions:
        gemb("predict", shop / "model", to="answers.parquet", **flags)
        expected.append(pq.read_table("answers.parquet"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda flags: model.predict(**flags), questions * 3)) == expected * 3
