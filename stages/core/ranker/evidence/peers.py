"""Rules with a constant: what the anchor's peers answer, who have one of its edges too.

That is "speaks French, as others who were born in Lyon do". In a log it is what goes with one of a
user's latest items, and what follows it.
"""

import numpy as np

from stages.core.ranker.kinds import FOLLOWS, PEERS
from stages.core.ranker.links import Links, reverse_of, span_of
from stages.core.ranker.votes import FULL, PRIOR_CASES, Slots, Votes, cast, slot_of
from stages.core.runtime.jit import inner

# The most edges of the anchor that are tried, and the most peers of each.
_EDGES, _MOST_EDGES, _PEERS = 24, 64, 48
# With times, a peer's answers are those so near the shared edge. Otherwise it may have so many.
_WINDOW, _WIDEST = 12, 96
# An anchor's k-th latest edge counts for this to the power k.
_FADE = 0.6
# A slot's counters: its peers, the last of them, those where it came later, and how soon.
_HITS, _LAST, _LATER, _SOON = range(4)
_WHOLE = 1024


@inner
def _count_answers(
    links: Links, anchor: int, relation: int, peers: range, slots: Slots, found: np.ndarray
) -> tuple[int, int]:
    """Count the peers' answers, and list their slots. Returns the counts of both."""
    cases = count = 0
    for peer in peers:
        low, high = span_of(links, np.int64(links.neighbours[peer]), relation)
        earlier = low
        if len(links.ages):
            earlier += np.searchsorted(links.ages[low:high], links.ages[peer])
            low, high = max(low, earlier - _WINDOW), min(high, earlier + _WINDOW)
        if links.neighbours[peer] == anchor or not 0 < high - low <= _WIDEST:
            continue
        cases += 1
        for entry in range(high - 1, low - 1, -1):
            slot = slot_of(slots, np.int64(links.neighbours[entry]))
            if slot == FULL or slots.counters[slot, _LAST] == cases:
                continue
            counters = slots.counters[slot]
            if not counters[_HITS]:
                found[count] = slot
                count += 1
            counters[_HITS] += 1
            counters[_LAST] = cases
            if entry < earlier:
                counters[_LATER] += 1
                counters[_SOON] += _WHOLE // (earlier - entry)
    return cases, count


@inner
def vote_by_peers(
    links: Links, anchor: int, relation: int, slots: Slots, votes: Votes, found: np.ndarray
) -> None:
    """A vote's witness is the anchor's entry that the peers share."""
    first, stop = links.first_groups[anchor], links.first_groups[anchor + 1]
    share, left = max(2, _EDGES // max(1, stop - first)), _MOST_EDGES
    for group in range(first, stop):
        start, reverse = links.starts[group], reverse_of(links, np.int64(links.relations[group]))
        for entry in range(start, min(links.starts[group + 1], start + min(share, left))):
            left -= 1
            low, high = span_of(links, np.int64(links.neighbours[entry]), reverse)
            peers = range(low, min(high, low + _PEERS))
            cases, count = _count_answers(links, anchor, relation, peers, slots, found)
            weight = _FADE ** float(entry - start) if len(links.ages) else (high - low) ** -0.5
            unit = 1 / (cases + PRIOR_CASES)
            for slot in found[:count]:
                own = slots.counters[slot]
                hits, later = np.int64(own[_HITS]), np.int64(own[_LATER])
                if hits > 1 or 2 * cases < _PEERS:
                    cast(votes, (slot, PEERS, entry, hits, cases), hits * unit, weight)
                if later:
                    strength = own[_SOON] * unit / _WHOLE
                    cast(votes, (slot, FOLLOWS, entry, later, cases), strength, weight)
                own[_HITS] = own[_LAST] = own[_LATER] = own[_SOON] = 0
