"""Why a ranker gives an answer: the votes of the kinds of evidence that raised its score most."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.ranker import kinds
from stages.core.ranker.features import FIRST_TALLY, KIND_COLUMNS
from stages.core.ranker.scorer import RankedVectors
from stages.core.ranker.votes import KIND, SLOT, WITNESS
from stages.core.runtime.arrays import sorted_distinct
from stages.core.scores.queries import Queries
from stages.core.scores.top import Best

# A kind is a reason if the answer's odds would be lower by a tenth without it.
_LEAST_GAIN = 0.1
_VOTES_A_KIND = 3
Edge = tuple[int, int, int]


class Reason(NamedTuple):
    """`text` has a place for each of `nodes`, and then one for the `path`. Names stay out of it."""

    text: str
    nodes: tuple[int, ...] = ()
    path: tuple[Edge, ...] = ()


_VECTORS_ALONE = Reason("no counted evidence: the vectors suggest it")


@dataclass(frozen=True)
class Explainer:
    """It gives up to `most` reasons for an answer, or more if so many links join the two nodes."""

    ranked: RankedVectors
    most: int

    def reasons(
        self, query: Queries, vector: np.ndarray, span: range, best: Best, answers: np.ndarray
    ) -> list[list[Reason]]:
        """For some answers to one query, whose shortlist `best` begins."""
        source, (anchor, relation) = self.ranked.source, self.ranked.source.rows_of(query)[0]
        nodes, _, features = source.described(query, vector, span, best)
        gains, work = self._gains(features, relation), source.work
        voted = work.slots.keys[work.votes.rows[: work.votes.used[0], SLOT]]
        found = []
        for answer in answers.tolist():
            reasons = list(self._links(anchor, relation, answer))
            room, weighed = self.most - len(reasons), []
            if self.ranked.reorders and len(places := np.flatnonzero(nodes[0] == answer)):
                weighed = self._weighed(
                    np.flatnonzero(voted == answer), gains[:, places[0]], answer
                )
            reasons += list(dict.fromkeys(weighed))[: max(0, room)]
            found.append(reasons or [_VECTORS_ALONE])
        return found

    def sentences(self, reasons: list[list[Reason]]) -> list[list[str]]:
        model, flat = self.ranked.model, [each for own in reasons for each in own]
        named = [node for each in flat for node in each.nodes]
        named += [node for each in flat for edge in each.path for node in edge[::2]]
        nodes = sorted_distinct(np.array(named, np.int64))
        names = dict(zip(nodes.tolist(), model.names.shown(nodes), strict=True))

        def sentence(reason: Reason) -> str:
            steps = (f" {self._arrow(relation)} {names[end]}" for _, relation, end in reason.path)
            path = "".join([*(names[edge[0]] for edge in reason.path[:1]), *steps])
            return reason.text.format(*map(names.get, reason.nodes), path)

        return [list(map(sentence, own)) for own in reasons]

    def _arrow(self, relation: int) -> str:
        model = self.ranked.model
        name = model.relation_names[relation % model.relation_count].as_py()
        if model.undirected:
            return f"-{name}-"
        return f"<-{name}-" if relation >= model.relation_count else f"-{name}->"

    def _gains(self, features: np.ndarray, relation: int) -> np.ndarray:
        """By kind and place: how much lower the score would be if no vote were of that kind."""
        weights, used = self.ranked.weights, self.ranked.source.kinds
        variants = features.repeat(1 + len(used), axis=0)
        for number in range(len(used)):
            first = FIRST_TALLY + number * KIND_COLUMNS
            variants[1 + number, :, first : first + KIND_COLUMNS] = 0
        rows = np.full(len(variants), weights.rows[relation])
        logits = weights.network.logits(weights.standardised(variants), rows)
        gains = np.zeros((len(kinds.KINDS), logits.shape[1]))
        gains[np.isin(kinds.KINDS, used)] = logits[0] - logits[1:]
        return gains

    def _links(self, anchor: int, relation: int, answer: int) -> Iterator[Reason]:
        links = self.ranked.source.links
        low, high = links.starts[links.first_groups[anchor : anchor + 2]]
        entries = low + np.flatnonzero(links.neighbours[low:high] == answer)
        for edge in dict.fromkeys(map(links.edge, entries)):
            if edge[1] != relation:
                yield Reason("linked: {}", path=(edge,))

    def _weighed(self, votes: np.ndarray, gains: np.ndarray, answer: int) -> list[Reason]:
        """The strongest first. Each further vote of a kind counts for half."""
        rows, values, _ = self.ranked.source.work.votes
        weighed = []
        for kind in np.flatnonzero(gains > _LEAST_GAIN).tolist():
            own = votes[rows[votes, KIND] == kind]
            if is_faded := kind in (kinds.PEERS, kinds.FOLLOWS):
                # That a repeat goes with itself says nothing.
                own = own[self.ranked.source.links.neighbours[rows[own, WITNESS]] != answer]
            order = np.argsort(-values[own, 0] * (values[own, 1] if is_faded else 1), kind="stable")
            for place, vote in enumerate(own[order[:_VOTES_A_KIND]] if kind != kinds.LINKS else ()):
                reason = self._reason(rows[vote, KIND:].tolist(), len(own), answer)
                weighed.append((-gains[kind] / 2**place, reason))
        return [reason for _, reason in sorted(weighed)]

    def _reason(self, vote: list[int], votes: int, answer: int) -> Reason:
        (kind, witness, hits, cases), source = vote, self.ranked.source
        model, count = self.ranked.model, f"in {hits} of {cases} cases"
        if kind == kinds.REPEATS:
            return Reason("a repeat, after " + ("one time" if votes == 1 else f"{votes} times"))
        if kind in (kinds.PATHS, kinds.NEIGHBOURS):
            path = tuple(source.work.paths.edges(witness))
            if kind == kinds.NEIGHBOURS:
                return Reason("a shared neighbour: {}", path=path)
            return Reason(
                f"the path {{}}, whose rule holds {count} ({hits / cases:.0%})", path=path
            )
        node, relation, shared = edge = source.links.edge(witness)
        is_log = model.signatures.is_log and model.relation_count == 1
        if kind == kinds.SIBLINGS:
            # One user's reasons must not name another.
            if is_log:
                return Reason(f"shares {'users' if relation else 'items'} with {{}}", (node,))
            back = shared, (relation + model.reverse_offset) % model.relation_rows, answer
            return Reason("like the known answer {}: {}", (node,), (edge, back))
        if is_log:
            verb = "follows" if kind == kinds.FOLLOWS else "goes with"
            return Reason(f"{verb} {{}}, {count}", (shared,))
        when = "later " * (kind == kinds.FOLLOWS)
        return Reason(f"others with the edge of {{}} {when}have this answer {count}", path=(edge,))
