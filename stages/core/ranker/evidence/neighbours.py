"""Shared neighbours. Each counts for 1 over its degree, as in resource allocation."""

import numpy as np

from stages.core.ranker.evidence.walk import END, PARENT, Paths
from stages.core.ranker.kinds import NEIGHBOURS
from stages.core.ranker.links import Links
from stages.core.ranker.votes import Slots, Votes, cast, slot_of
from stages.core.runtime.jit import inner


@inner
def vote_by_neighbours(links: Links, paths: Paths, slots: Slots, votes: Votes) -> None:
    """A vote's witness is its path. The weighted votes add up to Adamic and Adar's index."""
    steps, between, strength, weight = paths.steps, -1, 0.0, 0.0
    for path in range(paths.starts[2], paths.starts[3]):
        if steps[steps[path, PARENT], END] != between:
            between = steps[steps[path, PARENT], END]
            groups = links.first_groups[between : between + 2]
            degree = links.starts[groups[1]] - links.starts[groups[0]]
            strength, weight = 1 / degree, degree / np.log1p(degree)
        slot = slot_of(slots, np.int64(steps[path, END]))
        cast(votes, (slot, NEIGHBOURS, path, 0, 0), strength, weight)
