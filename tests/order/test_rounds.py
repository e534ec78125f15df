"""The rounds of ranks: no partition is in two places, and each edge trains once an epoch."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from stages.core.planning import rounds as rounds_module
from stages.core.planning.rounds import (
    NO_PARTITION,
    Rounds,
    pair_groups,
    partitions_for,
    share_size,
)
from stages.core.planning.schedule import make_schedule
from stages.families.table.ranks.plan import RankPlan
from tests.support import community_edges, gemb, refusal, write_edges


@pytest.mark.parametrize("workers", [*range(2, 14), 64, 127])
def test_all_groups_meet_once_and_a_rank_changes_one_at_a_time(workers):
    pairs = pair_groups(workers)
    assert (np.sort(pairs.reshape(len(pairs), -1)) == np.arange(2 * workers)).all()
    met = sorted(map(tuple, np.sort(pairs.reshape(-1, 2)).tolist()))
    assert met == list(combinations(range(2 * workers), 2))
    assert ((pairs[1:] != pairs[:-1]).sum(axis=2) == 1).all()


@pytest.mark.parametrize("seed", range(18))
def test_ranks_hold_disjoint_partitions_and_train_each_edge_once(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(rounds_module, "_MIN_SUBROUND_EDGES", [0, 10**9][seed % 2])
    workers = int(rng.integers(2, 8))
    partitions = int(rng.integers(2 * workers, 5 * workers))
    share = share_size(partitions, workers)
    states = make_schedule("beta", share, share if seed % 3 else int(rng.integers(2, share + 1)))
    sizes = (rng.pareto(1, (partitions, partitions)) * 5).astype(int).clip(max=500)
    starts = (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    ends = np.column_stack(np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), partitions))
    plans, before = (
        RankPlan(states, starts, sizes, 300, seed, False, workers, 0).of_all_ranks(),
        None,
    )
    for epoch in range(2):
        trained, numbers = np.zeros(sizes.sum(), int), []
        for pieces in zip(*(plan.pieces(epoch) for plan in plans), strict=True):
            shares = [set(each) - {NO_PARTITION} for each in pieces[0].shares.tolist()]
            assert sorted(each for share in shares for each in share) == list(range(partitions))
            for piece, own in zip(pieces, shares, strict=True):
                assert {*piece.residents, piece.upcoming} - {None} <= own
                slices = zip(piece.starts.ravel(), piece.sizes.ravel(), strict=True)
                edges = [edge for start, size in slices for edge in range(start, start + size)]
                trained[edges] += 1
                assert np.isin(ends[edges], piece.residents).all()
                numbers.append(piece.number)
            if before and len(states) == 1:
                assert all(len(now - old) <= 1 for now, old in zip(shares, before, strict=True))
            before = shares
        assert (trained == 1).all() and numbers == list(range(len(numbers)))


def test_groups_change_from_epoch_to_epoch():
    rounds = Rounds(np.ones((32, 32), int), 4, np.arange(8)[None])
    groups = {
        frozenset(group)
        for epoch in range(5)
        for group in rounds.assign(epoch, 0).rounds[0].reshape(8, 4).tolist()
    }
    assert len(groups) > 4 * 8


def test_the_idle_share_shows_a_heavy_bucket():
    sizes = np.full((4, 4), 100)
    even = Rounds(sizes, 2, np.arange(2)[None])
    assert even.idle_share(even.assign(0, 0)) == pytest.approx(0)
    # One rank trains the 800 extra edges while the other waits: 800 of 2 * (800 + 800).
    sizes[0, 1] += 800
    assert even.idle_share(even.assign(0, 0)) == pytest.approx(0.25)


def test_the_count_of_partitions_for_ranks():
    cases = [(1, 5), (2, 1), (3, 25), (16, 1), (64, 1), (3, 256)]
    assert [partitions_for(*case) for case in cases] == [5, 16, 30, 128, 256, 252]


def test_order_plans_and_draws_the_rounds(shared):
    gemb("partition", write_edges("e.tsv", community_edges()), workers=3, out="graph")
    summary = gemb("order", "graph", workers=3, dim=10, plot="rounds.svg", out="order")
    assert (summary["rounds"], summary["swaps"], summary["warnings"]) == (5, 0, [])
    assert summary["bytes_sent"] == 2.5 * 200 * 4 * 2 * 10 and 0 < summary["idle_share"] < 0.3
    assert "3 ranks, 24 partitions" in Path("rounds.svg").read_text()
    small = gemb("order", "graph", workers=3, buffer=2, out="small")
    assert (small["bytes_sent"], small["swaps"]) == (0, 3 * 5 * (2 + 27))
    error = refusal("train-embeddings", "graph", order="order", out="model")
    assert "an order for 3 worker(s), and this run has 1" in error

    for command in ("order", "train-embeddings"):
        error = refusal(command, shared / "graph6", workers=4, out="other-" + command)
        assert "need at least 8" in error and "`gemb partition ... --workers 4`" in error
    assert "costs time" in gemb("order", shared / "graph6", workers=2, out="o")["warnings"][0]
