"""Which training events are held back, so that the blend's weights are fitted on unseen ones."""

from dataclasses import dataclass, field

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.recency import Recency
from stages.core.runtime.arrays import run_starts
from stages.families.blend.events import Events

_LATEST_SHARE, _MOST_LATEST = 0.05, 100_000
_RANDOM_SHARE = 0.2
# With fewer users who have an earlier event, new users' first events stand in for a history.
_ENOUGH_WARM = 500


def is_split_at_random(graph: Graph) -> bool:
    """Such a graph asks for edges of any time, which weights for the next event would miss."""
    return graph.artifact.summary.get("split_by") == "hash"


def cut_of(graph: Graph, recency: Recency | None) -> int | None:
    """The time from which all events are held back, if the graph is to foresee what comes next."""
    by_user = graph.artifact.manifest["options"].get("split_by") == "last"
    if by_user or is_split_at_random(graph) or not (recency and recency.is_shared):
        return None
    cut = recency.start_of_latest(min(_LATEST_SHARE, _MOST_LATEST / graph.edge_count("train")))
    return cut if recency.ages(np.array(cut - 1)) < 0.5 else None


@dataclass
class Holdback:
    """Holds back all from the `cut`. With none: some users' last events, or else a random part.

    Users lie in random order, so the first ones that suit are a fair sample. It takes up to
    `users` of them, with up to about `events` events.
    """

    cut: int | None
    is_ordered: bool
    seed: int
    users: int
    events: int
    _sample: list[Events] = field(default_factory=list)
    _masks: list[np.ndarray] = field(default_factory=list)

    def kept(self, events: Events) -> Events:
        """Takes the blocks of a log in order."""
        firsts = run_starts(events.users)
        sizes = np.diff(firsts, append=len(events.users))
        is_held = self._held(events, firsts, sizes)
        is_asked = np.logical_or.reduceat(is_held, firsts) if len(firsts) else is_held
        before = (sizes * is_asked).cumsum() - sizes
        is_asked &= (is_asked.cumsum() <= self.users) & (before < self.events)
        in_sample = is_asked.repeat(sizes)
        self.users -= int(is_asked.sum())
        self.events -= int(in_sample.sum())
        self._sample.append(events.take(in_sample))
        self._masks.append(is_held[in_sample])
        return events.take(~(is_held & (in_sample | (self.cut is not None))))

    def sample(self) -> tuple[Events, Events]:
        """The sample's histories, and the events that they are to foresee. Users count from 0."""
        events, is_held = Events.joined(self._sample), np.concatenate(self._masks)
        events = events._replace(users=np.unique(events.users, return_inverse=True)[1])
        is_warm = np.bincount(events.users, ~is_held) > 0
        if self.cut is not None and is_warm.sum() < _ENOUGH_WARM and len(is_warm):
            # Half of the new users stay new, since the chart is fitted on them.
            is_lent = ~is_warm[events.users] & (events.users % 2 == 1)
            firsts = run_starts(events.users)
            is_held &= ~is_lent | (
                events.times == np.maximum.reduceat(events.times, firsts)[events.users]
            )
        return events.take(~is_held), events.take(is_held)

    def _held(self, events: Events, firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        if self.cut is not None:
            return events.times >= self.cut
        is_drawn = events.pair_hashes(self.seed) < int(_RANDOM_SHARE * 2**64)
        if not (self.is_ordered and len(firsts)):
            return is_drawn
        start, end = (
            extreme.reduceat(events.times, firsts).repeat(sizes)
            for extreme in (np.minimum, np.maximum)
        )
        return np.where(start < end, events.times == end, is_drawn)
