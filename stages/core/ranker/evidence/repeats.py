"""The answers that the anchor has already, the recent ones first."""

import numpy as np

from stages.core.ranker.kinds import REPEATS
from stages.core.ranker.links import Links, span_of
from stages.core.ranker.votes import Slots, Votes, cast, slot_of
from stages.core.runtime.jit import inner

_MOST = 4096
# As shares of the edges: for a vote's strength, and for what its weight leaves of that.
_LONG_HALF_LIFE, _SHORT_HALF_LIFE = 0.3, 0.04


@inner
def vote_by_repeats(links: Links, anchor: int, relation: int, slots: Slots, votes: Votes) -> None:
    """A vote's witness is its entry."""
    low, high = span_of(links, anchor, relation)
    for entry in range(low, min(high, low + _MOST)):
        age = links.ages[entry] if len(links.ages) else 0.0
        row = slot_of(slots, np.int64(links.neighbours[entry])), REPEATS, entry, 0, 0
        cast(votes, row, np.exp2(-age / _LONG_HALF_LIFE), np.exp2(-age / _SHORT_HALF_LIFE))
