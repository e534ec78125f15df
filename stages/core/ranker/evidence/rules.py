"""Rules over paths: how often a sequence of relations ends at a true answer of some relation."""

from typing import NamedTuple

import numpy as np

from stages.core.ranker.evidence.walk import COST, END, RELATION, Paths
from stages.core.ranker.kinds import LINKS, PATHS
from stages.core.ranker.votes import PRIOR_CASES, Slots, Votes, cast, slot_of
from stages.core.runtime.jit import inner

# The columns of `Rules.rows`. A key is a path type plus the relation that it predicts.
KEY, HITS, CASES = range(3)
# A link that no rule knows still tells the network that the two nodes are linked.
_ANY_LINK = 1e-3


class Rules(NamedTuple):
    """`rows` are sorted by key, and `buckets` tells where each value of its top bits starts."""

    rows: np.ndarray
    buckets: np.ndarray
    shift: int

    @classmethod
    def of(cls, rows: np.ndarray) -> "Rules":
        bits = max(1, len(rows).bit_length())
        firsts = rows[:, KEY].searchsorted(np.arange(1 << bits) << 63 - bits)
        return cls(rows, np.append(firsts, len(rows)).astype(np.int32), 63 - bits)


@inner
def first_rule(rules: Rules, key: int) -> int:
    """The first row with this key or a higher one."""
    low, high = rules.buckets[key >> rules.shift], rules.buckets[(key >> rules.shift) + 1]
    while low < high:
        middle = (low + high) >> 1
        if rules.rows[middle, KEY] < key:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def vote_by_rules(rules: Rules, paths: Paths, relation: int, slots: Slots, votes: Votes) -> None:
    """A vote's witness is its path, and its weight the chance that a random walk takes that."""
    key, hits, cases = -1, 0, 0
    for path in range(1, paths.starts[-1]):
        if paths.types[path] + relation != key:
            key, hits, cases = paths.types[path] + relation, 0, 0
            rule = first_rule(rules, key)
            if rule < len(rules.rows) and rules.rows[rule, KEY] == key:
                hits, cases = rules.rows[rule, HITS], rules.rows[rule, CASES]
        step, confidence = paths.steps[path], hits / (cases + PRIOR_CASES)
        is_link = path < paths.starts[2]
        if (step[RELATION] != relation) if is_link else hits > 0:
            row = (
                slot_of(slots, np.int64(step[END])),
                LINKS if is_link else PATHS,
                path,
                hits,
                cases,
            )
            cast(votes, row, max(confidence, _ANY_LINK * is_link), np.exp2(-0.5 * step[COST]))
