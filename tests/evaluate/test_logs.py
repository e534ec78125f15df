"""A log with times, against lists that are made one user at a time."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import stats

from stages.core.scores import ranking
from stages.core.scores.baselines import recent_popularity
from stages.core.scores.intervals import interval
from stages.core.scores.scan import Reducer
from tests.support import (
    call,
    gemb,
    manifest,
    node_names,
    numbered_edges,
    overwrite_vectors,
    vectors,
    write_edges,
)

SPLITS = ("train", "valid", "test")
TOP = 5
METRICS = (f"recall_at_{TOP}", f"ndcg_at_{TOP}", "auc")


def make_graph(pairs, held_out):
    """Each pair is one event later than the last. Returns each split's (user, item, time)."""
    events = [(f"u{user}", f"i{item}", time) for time, (user, item) in enumerate(pairs)]
    parts = events[: -2 * held_out], events[-2 * held_out : -held_out], events[-held_out:]
    files = {
        split: write_edges(f"{split}.tsv", each) for split, each in zip(SPLITS, parts, strict=True)
    }
    flags = {"columns": "head,tail,time", "bipartite": True, "partitions": 2, "force": True}
    gemb("partition", files.pop("train"), out="graph", **files, **flags)
    gemb("train-embeddings", "graph", model="spectral", dim=4, out="model", force=True)
    number = {name: node for node, name in enumerate(node_names("model"))}
    return [[(number[user], number[item], time) for user, item, time in each] for each in parts]


def trending(count, users, items=60, seed=0):
    """Items rise and fall, and users keep arriving."""
    rng, now = np.random.default_rng(seed), np.linspace(0, 1, count)
    who = rng.integers(1 + users * (0.5 + now / 2))
    return list(zip(who, (items * now + rng.exponential(4, count)).astype(int), strict=True))


def evaluate(**flags):
    return gemb("evaluate", "model", top=TOP, **flags)


class BruteForce:
    has_chart = False

    def __init__(self, events, split, repeats):
        self.train, self.table = events[0], vectors("model").astype(float)
        self.items = range(manifest("graph")["meta"]["sides"][0], len(self.table))
        self.degrees = Counter(node for event in self.train for node in event[:2])
        had, held_out = defaultdict(set), defaultdict(set)
        for number, each in enumerate(events[: SPLITS.index(split) + 1]):
            for user, item, _ in each:
                (held_out if SPLITS[number] == split else had)[user].add(item)
        self.repeated = sum(len(own & had[user]) for user, own in held_out.items())
        self.barred = defaultdict(set) if repeats else had
        self.wanted = {u: new for u, own in held_out.items() if (new := own - self.barred[u])}

    def decayed(self, half_life, user=None):
        counts = np.zeros(len(self.table))
        for who, item, time in self.train:
            if user in (None, who):
                counts[item] += 0.5 ** ((1 - (time + 1) / len(self.train)) / half_life)
        return counts

    def popularity(self, user=None):
        return np.array([self.degrees[node] for node in range(len(self.table))])

    def own_history(self, user):
        return 1e9 * self.decayed(0.2, user) + self.popularity()

    def model(self, user):
        return self.table @ self.table[user]

    def listed(self, user, scores, is_model):
        offered = [item for item in self.items if item not in self.barred[user]]
        if is_model:
            has_list = self.has_chart or self.degrees[user]
            offered = [item for item in offered if has_list and self.degrees[item]]
        return sorted(offered, key=lambda item: -scores[item])

    def rows(self, scores_of):
        """Each user's recall, NDCG and AUC. Tied items share the gains of their places."""
        rows, gains = [], 1 / np.log2(np.arange(TOP) + 2)
        for user, own in self.wanted.items():
            scores = scores_of(user)
            listed = self.listed(user, scores, scores_of == self.model)
            shares = [
                np.mean([each in own for each in listed if scores[each] == scores[item]])
                for item in listed[:TOP]
            ]
            others = scores[sorted(set(self.items) - own - self.barred[user])]
            auc = np.sign(scores[list(own), None] - others).mean() / 2 + 0.5
            ndcg = gains[: len(shares)] @ shares / gains[: len(own)].sum()
            rows.append([sum(shares) / len(own), ndcg, auc])
        return np.array(rows)


def assert_means(result, rows):
    assert [result[name] for name in METRICS] == pytest.approx(rows.mean(axis=0), abs=1e-12)


@pytest.mark.parametrize("repeats", [False, True])
def test_each_figure_equals_brute_force(repeats, monkeypatch):
    monkeypatch.setattr(Reducer, "block_nodes", 32)
    monkeypatch.setattr("stages.core.scores.known._MIN_WINDOW_PAIRS", 300)
    monkeypatch.setattr(ranking, "_MIN_BATCH", 50)
    monkeypatch.setattr(recent_popularity, "HALF_LIVES", (0.1,))
    events = make_graph([*trending(900, 70), (999, 50), (998, 3), (998, 51)], 90)
    overwrite_vectors("model", np.random.default_rng(0).normal(size=vectors("model").shape))
    for split in ("valid", "test"):
        result = evaluate(split=split, memory="1K", **({"repeats": True} if repeats else {}))
        brute = BruteForce(events, split, repeats)
        rows, chart = brute.rows(brute.model), brute.decayed(0.1)
        assert_means(result, rows)
        assert (result["users"], result["repeats"]) == (len(rows), repeats)
        assert result["repeated_pairs"] == brute.repeated > 0

        baselines = {"popularity": brute.popularity, "recent_popularity": lambda _, c=chart: c}
        baselines |= {"own_history": brute.own_history} if repeats else {}
        assert result["baselines"].keys() == baselines.keys()
        for name, scores_of in baselines.items():
            assert_means(result["baselines"][name], brute.rows(scores_of))

        is_cold = np.array([not brute.degrees[user] for user in brute.wanted])
        for group, own in (("warm", rows[~is_cold]), ("cold", rows[is_cold])):
            assert result[group]["users"] == len(own) > 0
            assert_means(result[group], own)
        lists = [brute.listed(user, brute.model(user), True)[:TOP] for user in brute.wanted]
        assert result["coverage"] == len(set().union(*lists)) / len(brute.items)
        for name, values in zip(METRICS, rows.T, strict=True):
            ends = np.clip(stats.ttest_1samp(values, 0).confidence_interval(), 0, 1)
            assert result["interval"][name] == pytest.approx(ends)


def test_the_figures_are_those_of_predict_s_lists():
    events = make_graph(trending(900, 70), 90)
    overwrite_vectors("model", np.random.default_rng(0).normal(size=vectors("model").shape))
    names, lists = node_names("model"), defaultdict(set)
    for row in gemb("predict", "model", all=True, top=TOP, exclude="train,valid")["results"]:
        lists[row["head"]].add(names.index(row["node"]))
    wanted = BruteForce(events, "test", repeats=False).wanted
    recalls = [len(own & lists[names[user]]) / len(own) for user, own in wanted.items()]
    assert evaluate()[METRICS[0]] == pytest.approx(np.mean(recalls))


def test_a_model_s_chart_serves_its_cold_users():
    events = make_graph(trending(900, 300), 90)
    gemb("train-embeddings", "graph", model="blend", out="model", force=True)
    brute, result = BruteForce(events, "valid", repeats=False), evaluate(split="valid")
    brute.has_chart = True
    assert_means(result, brute.rows(brute.model))
    assert result["cold"]["users"] > 5 and result["cold"][METRICS[0]] > 0


def test_later_events_do_not_sway_validation():
    pairs = trending(900, 70)
    make_graph(pairs, 90)
    before = evaluate(split="valid")
    users, items = zip(*pairs[-90:], strict=True)
    make_graph([*pairs[:-90], *zip(users, items[::-1], strict=True)], 90)
    assert evaluate(split="valid") == before


@pytest.mark.parametrize("is_trending", [True, False])
def test_the_chart_s_half_life_follows_the_training_edges(is_trending):
    rng = np.random.default_rng(0)
    steady = zip(rng.integers(900, size=4000), rng.geometric(0.05, 4000), strict=True)
    # The held-out edges are the same for both, and have a trend.
    make_graph([*(trending(4000, 900) if is_trending else steady), *trending(100, 900)], 50)
    share = float(call("evaluate", "model")[2].split("half-life of ")[1].split("%")[0])
    assert share <= 2 if is_trending else share >= 5


def test_positions_in_a_sequence_give_no_chart():
    rng = np.random.default_rng(0)
    rows = [(f"u{user}", f"i{rng.integers(30)}", at) for user in range(40) for at in range(6)]
    flags = {"columns": "head,tail,time", "bipartite": True, "split_by": "last"}
    gemb("partition", write_edges("e.tsv", rows), out="graph", **flags)
    gemb("train-embeddings", "graph", model="spectral", dim=4, out="model")
    assert list(evaluate()["baselines"]) == ["popularity"]
    assert evaluate(repeats=True)["users"] == len(numbered_edges("graph", "test")) == 40


def as_popularity():
    table = np.zeros_like(vectors("model"))
    table[:, 0] = 1 + np.bincount(
        numbered_edges("graph", "train")[:, ::2].ravel(), minlength=len(table)
    )
    overwrite_vectors("model", table)


def test_a_loss_to_the_chart_is_put_down_to_the_trend():
    make_graph(trending(3000, 200), 150)
    as_popularity()
    result = evaluate()
    (warning,) = result["warnings"]
    assert result["loses_to"] == ["recent_popularity"]
    assert "have a trend" in warning and "--model blend" in warning and "cold" not in warning
    lines = call("evaluate", "model")[1].splitlines()
    assert [line.split()[0] for line in lines[-5:]] == [
        "model",
        "warm",
        "cold",
        *result["baselines"],
    ]
    assert "(95%: " in lines[0] and max(map(len, lines)) <= 120


def test_a_loss_is_put_down_to_cold_users_unless_they_are_few():
    rng = np.random.default_rng(0)
    old = list(zip(rng.integers(500, size=900), rng.geometric(0.2, 900), strict=True))
    make_graph([*old, *((1000 + user, 1) for user in range(150))], 200)
    as_popularity()
    result = evaluate()
    (warning,) = result["warnings"]
    assert f"{result['cold_users']} of the {result['users']} users are cold" in warning
    assert "trend" not in warning
    make_graph([*old, (1000, 1)], 8)
    as_popularity()
    assert not evaluate()["warnings"] and "too few to tell" in call("evaluate", "model")[2]


def test_a_log_of_repeats_alone():
    make_graph(3 * [(user, 7 * user % 100) for user in range(100)], 100)
    as_popularity()
    result = evaluate()
    assert (result["users"], result["repeated_pairs"], result[METRICS[0]]) == (0, 100, None)
    assert "give --repeats" in result["warnings"][0] and not call("evaluate", "model")[0]
    result = evaluate(repeats=True)
    assert result["baselines"]["own_history"][METRICS[0]] == 1
    assert "100 of the 100 held-out pairs are repeats" in result["warnings"][0]


def test_equal_values_still_leave_an_interval():
    exact = stats.binomtest(0, 12).proportion_ci()
    assert interval(0, 0, 12) == pytest.approx(exact)
    assert interval(1, 1, 1) == pytest.approx([0.025, 1])
