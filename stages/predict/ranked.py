"""A ranker's answers: its shortlist, and after that what the vectors offer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.ranker.gathering import BY_VECTORS
from stages.core.ranker.reasons import Explainer
from stages.core.ranker.scorer import RankedVectors, Shortlists
from stages.core.runtime.arrays import find, pack, places_in_runs, run_starts, unpack
from stages.core.runtime.threads import Team
from stages.core.scores.top import Best
from stages.predict.search import Batch

# Gives the vectors' best answers to a batch, so many for each query.
Find = Callable[[Batch, int], Best]


class Answers(NamedTuple):
    """A row for each query, in order. A place with no answer has the score minus infinity.

    A probability that nobody has is NaN. `reasons` holds lists of sentences, or None.
    """

    scores: np.ndarray
    nodes: np.ndarray
    probabilities: np.ndarray
    reasons: np.ndarray

    @classmethod
    def of(cls, best: Best) -> "Answers":
        shape = best.nodes.shape
        return cls(*best, np.broadcast_to(np.nan, shape), np.broadcast_to(np.array(None), shape))


def with_columns(
    table: pa.RecordBatch, probabilities: np.ndarray, reasons: np.ndarray | None = None
) -> pa.RecordBatch:
    """A table of answers, with those that a ranker adds."""
    table = table.append_column(
        "probability", pa.array(probabilities, mask=np.isnan(probabilities))
    )
    if reasons is None:
        return table
    return table.append_column("reasons", pa.array(reasons, pa.list_(pa.string())))


@dataclass(frozen=True)
class Ranking:
    """The ranker's view of a batch. No flag that narrows the answers changes a shortlist."""

    ranked: RankedVectors
    batch: Batch
    find: Find
    team: Team | None
    explain: int | None

    @cached_property
    def _known(self) -> np.ndarray:
        return self.ranked.source.known(self.batch.queries)

    def shortlists(self) -> tuple[Best, Shortlists]:
        """The vectors' part of each, and the whole."""
        batch = replace(self.batch, known=None, hidden=self._known, offered=None)
        best = self.find(batch, BY_VECTORS)
        lists = self.ranked.shortlists(batch.queries, batch.vectors, batch.span, best, self.team)
        return best, lists

    def answers(self, places: int) -> Answers:
        batch, (first, lists) = self.batch, self.shortlists()
        pairs, scores, *_ = lists.leaders.take(self._is_allowed(lists.leaders.pairs))
        if not lists.reorders:
            pairs, scores = pairs[:0], scores[:0]
        if len(
            short := np.flatnonzero(np.bincount(unpack(pairs)[0], minlength=len(batch)) < places)
        ):
            more = self.find(batch.subset(short), places)
            others = pack(short[:, None], more.nodes)[is_found := more.scores > -np.inf]
            pairs, firsts = np.unique(np.r_[pairs, others], return_index=True)
            scores = np.r_[scores, lists.scores(others, more.scores[is_found])][firsts]
        order = np.lexsort((-scores, unpack(pairs)[0]))
        owners = unpack(pairs[order])[0]
        ranks = places_in_runs(owners)
        kept, at = order[ranks < places], (owners[ranks < places], ranks[ranks < places])

        best = Best.empty(len(batch), places)
        best.scores[at], best.nodes[at] = scores[kept], unpack(pairs[kept])[1]
        found = Answers(
            *best, np.full(best.nodes.shape, np.nan), np.empty(best.nodes.shape, object)
        )
        found.probabilities[at], found.reasons[at] = self.about(
            pairs[kept], scores[kept], first, lists
        )
        return found

    def about(
        self, pairs: np.ndarray, scores: np.ndarray, first: Best, lists: Shortlists
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and any reasons of pairs that are in the order of their queries."""
        probabilities, reasons = lists.probabilities(pairs, scores), np.empty(len(pairs), object)
        if not (lists.reorders and "repeats" in self.ranked.source.kinds):
            # Validation has shown nothing of how likely an edge is to come again.
            probabilities[np.isin(pairs, self._known)] = np.nan
        if self.explain and len(pairs):
            batch, explainer, found = self.batch, Explainer(self.ranked, self.explain), []
            for own in np.split(pairs, run_starts(unpack(pairs)[0])[1:]):
                owners, answers = unpack(own)
                row = slice(owners[0], owners[0] + 1)
                query = batch.queries[row], batch.vectors[row], batch.span, first.take(row)
                found += explainer.reasons(*query, answers)
            reasons = np.fromiter(explainer.sentences(found), object, len(pairs))
        return probabilities, reasons

    def _is_allowed(self, pairs: np.ndarray) -> np.ndarray:
        batch = self.batch
        is_allowed = ~np.isin(pairs, batch.hidden)
        if batch.known:
            is_allowed &= ~batch.known.holds(batch.queries, pairs)
        if batch.offered is not None:
            is_allowed &= find(batch.offered, unpack(pairs)[1])[1]
        return is_allowed
