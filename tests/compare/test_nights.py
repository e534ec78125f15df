"""The measures that tell an ordinary day of a log from a broken one."""

import numpy as np
import pandas as pd
import pytest

from tests.support import call, gemb, named_edges, named_vectors, refusal

LIMITS = "--max=respelt=0.02", "--max=too_low=0.75", "--max=unknown_tails=0.2"


def days(count, new_items=0):
    """400 ratings a day, within ten groups of taste. A share goes to items of that day alone."""
    rng, rows = np.random.default_rng(0), 400 * count
    day, users = np.arange(rows) // 400, rng.integers(400, size=rows)
    items = 10 + users % 10 + 10 * rng.integers(30, size=rows)
    items = np.where(rng.random(rows) < new_items, 1000 + 20 * day + items % 20, items)
    log = {"user": users, "film": [f"{each:05}" for each in items]}
    log |= {"rating": rng.integers(4, 11, rows), "timestamp": 1_700_000_000 + 216 * np.arange(rows)}
    return pd.DataFrame(log)


def graph(name, log, **flags):
    log.to_csv(f"{name}.csv", index=False)
    flags = {"holdout": 0.1, "split_by": "time", "min_weight": 7} | flags
    gemb("partition", edges=f"user:rates:film={name}.csv", out=name, force=True, **flags)
    return name


def test_a_broken_day_is_refused_by_its_cause_and_a_surge_is_not():
    log = days(10)
    old, day = log[:-400], log[-400:]
    graph("old", old)

    def night(rows):
        return "compare", graph("now", pd.concat([old, rows])), "old", *LIMITS

    for rows in (day, day.assign(user=np.arange(400) + 1000), day[:5].assign(rating=1), day[:0]):
        gemb(*night(rows))
    for rows, cause in (
        (day.assign(film=day["film"].str.lstrip("0")), "leading zeros"),
        (day.assign(user="0" + day["user"].astype(str)), "leading zeros"),
        (day.assign(film="tt" + day["film"]), "100% of the new edges go to unknown items"),
        (day.assign(rating=day["rating"] // 2), "0% of the new rows pass --min-weight"),
    ):
        assert cause in refusal(*night(rows), code=3)


def test_unknown_items_are_usual_where_each_day_has_its_own():
    log = days(10, new_items=0.6)
    result = gemb("compare", graph("now", log), graph("old", log[:-400]), *LIMITS)
    old, day = (rows[rows["rating"] >= 7] for rows in (log[:-400], log[-400:]))
    is_new = ~pd.MultiIndex.from_frame(day.iloc[:, :2]).isin(
        pd.MultiIndex.from_frame(old.iloc[:, :2])
    )
    share = (~day[is_new]["film"].isin(old["film"])).mean()
    assert result["new_edges_to_unknown_tails"] == pytest.approx(share) and share > 0.5


def recall(model, own_graph, graph):
    """By names, so that it needs no numbering. A user whom the model never saw has no list."""
    users, _, films = map(set, zip(*named_edges(own_graph, "train"), strict=True))
    seen, held_out = (
        {edge[::2] for edge in named_edges(graph, each)} for each in ("train", "valid")
    )
    vectors, recalls = named_vectors(model), []
    for user, wanted in pd.DataFrame(list(held_out - seen)).groupby(0)[1]:
        offered = [film for film in films if user in users and (user, film) not in seen]
        offered.sort(key=lambda film: -vectors[user] @ vectors[film])
        recalls.append(wanted.isin(offered[:20]).mean())
    return np.mean(recalls)


def test_two_models_are_judged_on_the_same_edges():
    log = days(20).assign(rating=9)
    log.loc[log.index[-2000::4], "user"] += 1000
    gemb(
        "train-embeddings",
        graph("old", log[:-400], seed=1),
        model="spectral",
        dim=10,
        out="earlier",
    )
    graph("now", log)

    def night(name, **flags):
        gemb("train-embeddings", "now", model="spectral", out=name, **flags)
        gemb("evaluate", name, split="valid", out=f"{name}-scores")
        return "compare", name, "earlier", "--scores", f"{name}-scores", "--max-drop=0.05"

    words = night("sound", dim=10)
    result = gemb(*words)
    assert result["score"] == pytest.approx(gemb("info", "sound-scores")["recall_at_20"])
    assert result["earlier_score"] == pytest.approx(recall("earlier", "old", "now"))
    assert gemb(*words, metric="mrr")["drop"] == 0
    assert "on the same edges its recall_at_20" in refusal(*night("weak", dim=2), code=3)
    assert "no score of" in refusal("compare", "weak", "earlier", scores="sound-scores")
    assert "need --scores" in refusal("compare", "weak", "earlier", max_drop=0.1)

    shuffled = log.assign(film=[*log["film"][:-400], *log["film"][:400]])
    for name, code in (("now", 0), (graph("shuffled", shuffled), 3)):
        assert call("compare", name, "old", model="earlier", max="random_edges=0.75")[0] == code

    # A model that has learnt the held-out edges is no fair rival.
    gemb(
        "train-embeddings", graph("all", log, train_all=True), model="spectral", dim=10, out="seen"
    )
    assert gemb("compare", "weak", "seen", scores="weak-scores", max_drop=0)["drop"] is None

    gemb("evaluate", "sound", min="lift=2")
    assert "popularity has" in refusal("evaluate", "sound", min="lift=50", code=3)


def test_what_a_craze_costs_the_chart_is_not_held_against_the_model():
    log = days(20).assign(rating=9)
    log["film"] = [f"{each:05}" for each in np.random.default_rng(0).zipf(1.3, len(log)) % 300]
    # Tonight's training ends at row 6400, and last night's at row 5600.
    log.loc[5600:6399, "film"] = [f"{5000 + each % 19:05}" for each in range(800)]
    for name, rows in (("old", log[:7000]), ("now", log)):
        gemb("train-embeddings", graph(name, rows), dim=8, out=f"{name}-model")
    gemb("evaluate", "now-model", split="valid", out="scores")
    result = gemb("compare", "now-model", "old-model", scores="scores")
    loss = 1 - result["score"] / result["earlier_score"]
    assert result["chart_drop"] > 0.2 and result["drop"] <= max(0, loss - result["chart_drop"])
