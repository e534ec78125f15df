"""Rules with the anchor as their constant: a candidate has an edge that known answers have too.

That is "this film is by the director of others that won the prize".
"""

import numpy as np

from stages.core.ranker.kinds import SIBLINGS
from stages.core.ranker.links import Links, reverse_of, span_of
from stages.core.ranker.votes import FULL, PRIOR_CASES, Slots, Votes, cast, clear_slots, slot_of
from stages.core.runtime.jit import inner
from stages.core.scores.top_kernels import offer

# The most known answers, the most edges of each, and the most nodes that may share an edge.
_ANSWERS, _EDGES, _WIDEST = 24, 48, 256
BEST_EDGES = 24
# A shared edge's counters: its known answers, its nodes, and the last such answer and its entry.
_HITS, _SIZE, _ANSWER, _ENTRY = range(4)


@inner
def _count_edges(links: Links, anchor: int, answers: np.ndarray, shared: Slots) -> None:
    """A shared edge's key is the first entry of the group that lists its nodes."""
    clear_slots(shared)
    for answer in answers:
        first, stop = links.first_groups[answer], links.first_groups[answer + 1]
        share = max(2, _EDGES // (stop - first))
        for group in range(first, min(stop, first + _EDGES)):
            start = links.starts[group]
            reverse = reverse_of(links, np.int64(links.relations[group]))
            for entry in range(start, min(links.starts[group + 1], start + share)):
                low, high = span_of(links, np.int64(links.neighbours[entry]), reverse)
                if links.neighbours[entry] == anchor or not 1 < high - low <= _WIDEST:
                    continue
                slot = slot_of(shared, low)
                if slot != FULL:
                    own = shared.counters[slot]
                    own[_HITS] += 1
                    own[_SIZE], own[_ANSWER] = high - low, answer
                    own[_ENTRY] = entry - links.starts[first]


@inner
def vote_by_siblings(
    links: Links,
    anchor: int,
    relation: int,
    slots: Slots,
    votes: Votes,
    shared: Slots,
    heap: tuple[np.ndarray, np.ndarray],
) -> None:
    """A vote's witness is the entry by which a known answer has the edge."""
    low, high = span_of(links, anchor, relation)
    answers = links.neighbours[low : min(high, low + _ANSWERS)]
    _count_edges(links, anchor, answers, shared)
    strengths, best = heap[0][:BEST_EDGES], heap[1][:BEST_EDGES]
    for at in range(BEST_EDGES):
        strengths[at], best[at] = 0, -1
    for slot in range(shared.used[0]):
        own = shared.counters[slot]
        # The answers that were looked at stand for all, but for the one that found the edge.
        hits = min(own[_SIZE], 1 + (own[_HITS] - 1) * (high - low) / len(answers))
        offer(strengths, best, hits / (own[_SIZE] + PRIOR_CASES), slot)
    for at in range(BEST_EDGES):
        if strengths[at] > 0:
            own, first = shared.counters[best[at]], shared.keys[best[at]]
            witness = links.starts[links.first_groups[own[_ANSWER]]] + own[_ENTRY]
            for node in links.neighbours[first : first + own[_SIZE]]:
                if node != own[_ANSWER]:
                    row = slot_of(slots, np.int64(node)), SIBLINGS, witness, 0, 0
                    cast(votes, row, strengths[at], own[_HITS] / len(answers))
