"""A query's shortlist, which the vectors begin and the evidence completes, and its tallies."""

from typing import NamedTuple

import numpy as np

from stages.core.ranker.evidence.neighbours import vote_by_neighbours
from stages.core.ranker.evidence.peers import vote_by_peers
from stages.core.ranker.evidence.repeats import vote_by_repeats
from stages.core.ranker.evidence.rules import Rules, vote_by_rules
from stages.core.ranker.evidence.siblings import vote_by_siblings
from stages.core.ranker.evidence.walk import Paths, walk
from stages.core.ranker.kinds import FOLLOWS, NEIGHBOURS, PEERS, REPEATS, SIBLINGS
from stages.core.ranker.links import Links
from stages.core.ranker.votes import (
    FULL,
    KIND,
    MOST_SLOTS,
    SLOT,
    Slots,
    Votes,
    clear_slots,
    slot_of,
)
from stages.core.runtime.jit import inner, lean_kernel
from stages.core.scores.top_kernels import offer

NO_NODE = -1
# The places of a shortlist: for the vectors' best, for the evidence's, and for any repeats.
BY_VECTORS, BY_EVIDENCE, BY_REPEATS = 64, 32, 96
# What is kept of a candidate's votes of one kind. The second best is weaker than the best.
TALLIES = 5
BEST, SECOND, SUM, WEIGHTED_SUM, COUNT = range(TALLIES)
# Once the votes are in, a slot's counters hold these.
_PLACE, _IS_KNOWN = range(2)


class Work(NamedTuple):
    """One thread's arrays. They keep the last query's votes and paths."""

    paths: Paths
    slots: Slots
    shared: Slots
    votes: Votes
    found: np.ndarray
    support: np.ndarray
    heap: tuple[np.ndarray, np.ndarray]

    @classmethod
    def new(cls, budgets: list[int]) -> "Work":
        found, support = np.zeros(MOST_SLOTS, np.int64), np.zeros((MOST_SLOTS, 2), np.float32)
        heap = np.zeros(BY_REPEATS), np.zeros(BY_REPEATS, np.int64)
        return cls(Paths.new(budgets), Slots.new(), Slots.new(), Votes.new(), found, support, heap)


@inner
def _vote(
    links: Links, rules: Rules, kinds: np.ndarray, anchor: int, relation: int, work: Work
) -> None:
    slots, votes = work.slots, work.votes
    votes.used[0] = 0
    vote_by_repeats(links, anchor, relation, slots, votes)
    if len(work.paths.budgets):
        walk(links, anchor, work.paths)
        vote_by_rules(rules, work.paths, relation, slots, votes)
        if kinds[NEIGHBOURS]:
            vote_by_neighbours(links, work.paths, slots, votes)
    if kinds[PEERS] or kinds[FOLLOWS]:
        vote_by_peers(links, anchor, relation, slots, votes, work.found)
    if kinds[SIBLINGS]:
        vote_by_siblings(links, anchor, relation, slots, votes, work.shared, work.heap)


@inner
def _add_up_support(kinds: np.ndarray, work: Work) -> None:
    """Each slot's strongest vote, and the sum of its votes. Of a known answer, only repeats."""
    votes, counters, support = work.votes, work.slots.counters, work.support
    for slot in range(work.slots.used[0]):
        support[slot, 0] = support[slot, 1] = 0
    for at in range(votes.used[0]):
        slot, kind, strength = votes.rows[at, SLOT], votes.rows[at, KIND], votes.values[at, 0]
        # The repeats come first.
        counters[slot, _IS_KNOWN] |= kind == REPEATS
        if kinds[kind] and (kind == REPEATS or not counters[slot, _IS_KNOWN]):
            support[slot, 0] = max(support[slot, 0], strength)
            weight = 1 if kind in (NEIGHBOURS, REPEATS) else votes.values[at, 1]
            support[slot, 1] += strength * weight


@inner
def _fill(nodes: np.ndarray, start: int, stop: int, span: np.ndarray, work: Work) -> None:
    """Fill some places with the best supported nodes of a span that have no place yet."""
    slots, known = work.slots, start > BY_VECTORS
    scores, best = work.heap[0][: stop - start], work.heap[1][: stop - start]
    for at in range(len(scores)):
        scores[at], best[at] = 0, FULL
    for slot in range(slots.used[0] if len(scores) else 0):
        own, support = (
            slots.counters[slot],
            np.float64(work.support[slot, 0] + work.support[slot, 1]),
        )
        if span[0] <= slots.keys[slot] < span[1] and not own[_PLACE] and own[_IS_KNOWN] == known:
            offer(scores, best, support, slot)
    for at in range(len(scores)):
        if scores[at] > 0:
            nodes[start + at], slots.counters[best[at], _PLACE] = (
                slots.keys[best[at]],
                start + at + 1,
            )


@inner
def _tally(kinds: np.ndarray, work: Work, tallies: np.ndarray) -> None:
    votes = work.votes
    for at in range(votes.used[0]):
        place, kind = work.slots.counters[votes.rows[at, SLOT], _PLACE], votes.rows[at, KIND]
        if place and kinds[kind]:
            own, strength = tallies[place - 1, kind], votes.values[at, 0]
            if strength != own[BEST]:
                own[SECOND] = max(own[SECOND], min(own[BEST], strength))
                own[BEST] = max(own[BEST], strength)
            own[SUM] += strength
            own[WEIGHTED_SUM] += strength * votes.values[at, 1]
            own[COUNT] += 1


@lean_kernel
def gather(
    links: Links,
    rules: Rules,
    kinds: np.ndarray,
    queries: np.ndarray,
    span: np.ndarray,
    work: Work,
    nodes: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Complete the `nodes` of each (anchor, relation), and add to `tallies` by place and kind."""
    slots = work.slots
    for query in range(len(queries)):
        clear_slots(slots)
        own = nodes[query]
        # The vectors' candidates take their slots first, since slots may run out.
        for place in range(BY_VECTORS):
            slot_of(slots, np.int64(own[place]))
        _vote(links, rules, kinds, queries[query, 0], queries[query, 1], work)
        for place in range(BY_VECTORS):
            slots.counters[slot_of(slots, np.int64(own[place])), _PLACE] = place + 1
        _add_up_support(kinds, work)
        middle = np.int64(BY_VECTORS + BY_EVIDENCE)
        _fill(own, np.int64(BY_VECTORS), middle, span, work)
        _fill(own, middle, len(own), span, work)
        _tally(kinds, work, tallies[query])
