"""Queries as numbers: those that flags or a file ask, or with `--all` one for every node."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.predict.encoder import Encoder
from stages.predict.options import PredictOptions
from stages.predict.questions import Questions


@dataclass(frozen=True)
class Asked:
    """Queries for neighbours have no `relations`. `columns` say in the answers what was asked.

    `answer_type` narrows the answers of each query that can have that type.
    """

    anchors: np.ndarray
    relations: np.ndarray | None
    reverse: bool
    columns: dict[str, pa.Array]
    answer_type: int | None


@dataclass(frozen=True)
class Asker:
    encoder: Encoder
    options: PredictOptions
    progress: Progress

    @property
    def type(self) -> int | None:
        name = self.options.type
        return None if name is None else self.encoder.nodes.type_number(name)

    def asked(self, questions: Questions) -> Asked:
        """The rows that the model can answer."""
        role = next(role for role in questions.roles if role != "relation")
        if role == "node":
            anchors, relations = self._near(questions), None
        else:
            self.progress.no_effect("on a head or a tail", side=self.options.side)
            anchors, relations = self._link_ends(questions, role)
        is_known = (anchors >= 0) & (relations is None or relations >= 0)
        self.encoder.count(is_known)
        written = {each: questions[each].filter(is_known) for each in questions.roles}
        relations = None if relations is None else relations[is_known]
        return self._with_columns(anchors[is_known], relations, role, written)

    def everyone(self, most_rows: int) -> tuple[int, Iterator[Asked]]:
        """The count of queries, and the queries. Without `--all`, they are for new nodes alone."""
        nodes, (role, types, relation) = self.encoder.nodes, self._question_for_all()
        layout, new = nodes.model.layout, nodes.new_numbers
        new = new[np.isin(nodes.types(new), types)]
        runs: list[range | np.ndarray] = [new]
        if self.options.all:
            # Each part costs a pass over the model, so adjacent types share one range.
            adjacent = np.split(types, np.flatnonzero(np.diff(types) > 1) + 1)
            spans = (layout.starts[[each[0], each[-1] + 1]] for each in adjacent)
            runs = [*(range(*span) for span in spans), new[new >= layout.nodes]]

        def part(anchors: np.ndarray) -> Asked:
            relations = None if relation is None else np.full(len(anchors), relation)
            written = {role: nodes.describe(anchors)["node"]}
            if self.options.relation is not None:
                written["relation"] = pa.repeat(self.options.relation, len(anchors))
            return self._with_columns(anchors, relations, role, written)

        if not (count := sum(map(len, runs))):
            raise InputError(
                f"{self.options.with_edges} has no new {role} to answer for: give --type, or ask "
                "with --head, --tail or --near"
            )
        starts = ((run, start) for run in runs for start in range(0, len(run), most_rows))
        return count, (part(np.array(run[start : start + most_rows])) for run, start in starts)

    def _with_columns(
        self,
        anchors: np.ndarray,
        relations: np.ndarray | None,
        role: str,
        written: dict[str, pa.Array],
    ) -> Asked:
        nodes, title = self.encoder.nodes, "query" if role == "node" else role
        columns = {title if name == role else name: each for name, each in written.items()}
        if relations is not None and "relation" not in columns and nodes.model.relation_count > 1:
            columns["relation"] = nodes.model.relation_names.take(relations)
        if nodes.model.types.named:
            described = nodes.describe(anchors)
            columns |= {f"{title}_{key}": described[key] for key in described if key != "node"}
        # With `--all`, the type is that of the nodes asked about, and so of their neighbours.
        narrows = relations is None or bool(self.options.given("head tail queries"))
        return Asked(anchors, relations, role == "tail", columns, self.type if narrows else None)

    def _near(self, questions: Questions) -> np.ndarray:
        model, side = self.encoder.nodes.model, self.options.side
        choices = np.ones((2, model.layout.types), bool)
        choice_of = np.zeros(len(questions), np.int64)
        if side and model.types.are_sides:
            choices[0] = np.array(model.types.names) == side
        elif self.type is not None and "node_type" not in questions:
            # Where several types have a name, the one that the answers have is meant.
            choices[1] = np.arange(model.layout.types) == self.type
            choice_of[self.encoder.nodes.resolve(questions["node"], [self.type]) >= 0] = 1
        if not model.types.are_sides:
            self.progress.no_effect("unless the graph is bipartite", side=side)
        return self.encoder.among(questions, "node", choices, choice_of)

    def _link_ends(self, questions: Questions, role: str) -> tuple[np.ndarray, np.ndarray]:
        """Anchors and relations. A relation may go unsaid where the anchor's type has only one."""
        nodes, relations = self.encoder.nodes, self.encoder.relations(questions)
        signatures = nodes.model.signatures.rows[:, [0, 2, 1] if role == "tail" else [0, 1, 2]]
        if self.type is not None:
            signatures = self._of_type(signatures, relations, role)
        anchors = self.encoder.ends(questions, role, relations, signatures)
        if relations is not None:
            return anchors, relations
        relations, types = np.full(len(anchors), -1), nodes.types(anchors.clip(0))
        for type in np.unique(types[anchors >= 0]):
            choices = np.unique(signatures[signatures[:, 1] == type, 0])
            if len(choices) > 1:
                raise self.encoder.needs_relation(choices)
            relations[types == type] = choices[0]
        return anchors, relations

    def _of_type(
        self, signatures: np.ndarray, relations: np.ndarray | None, role: str
    ) -> np.ndarray:
        """The rows of (relation, anchor type, answer type) that `--type` leaves."""
        if relations is not None and (relations >= 0).any():
            signatures = signatures[np.isin(signatures[:, 0], relations)]
        # If no answer has the type, it can only be meant for the anchor.
        for column in (2, 1):
            if (fits := signatures[:, column] == self.type).any():
                return signatures[fits]
        names = [self.encoder.nodes.model.types.names[each] for each in np.unique(signatures[:, 2])]
        raise InputError(
            f"no answer to such a {role} has the type {clip(self.options.type)}: drop --type, or "
            f"give one of {clip_all(names, 12)}"
        )

    def _question_for_all(self) -> tuple[str, list[int], int | None]:
        """The role and the types of the nodes that are asked about, and the relation."""
        model, options = self.encoder.nodes.model, self.options
        type = self.type
        if type is None and options.side and model.types.are_sides:
            type = model.types.names.index(options.side)
        else:
            self.progress.no_effect("on this model, or beside --type", side=options.side)
        signatures = model.signatures.rows
        if options.relation is not None:
            given = Questions(pa.record_batch({"relation": [options.relation]}))
            signatures = signatures[signatures[:, 0] == self.encoder.relations(given)]
        if type is not None:
            signatures = signatures[(signatures[:, 1:] == type).any(axis=1)]
        relations = np.unique(signatures[:, 0])
        if options.relation is not None and not len(relations):
            raise InputError(
                f"the relation {clip(options.relation)} joins no node of the type "
                f"{clip(options.type)}: give another --type or --relation"
            )
        if len(relations) != 1 and not options.neighbours:
            if type is None:
                raise self.encoder.needs_relation(relations)
            raise InputError(
                f"the type {clip(model.types.names[type])} has {len(relations)} relations: give "
                "--neighbours, or give --relation, one of "
                f"{clip_all(model.relation_names.take(relations[:13]).to_pylist(), 12)}"
            )
        if len(relations) != 1 or options.neighbours:
            return "node", list(range(model.layout.types)) if type is None else [type], None
        heads = np.unique(signatures[:, 1]).tolist()
        if type is None:
            return "head", heads, int(relations[0])
        return "head" if type in heads else "tail", [type], int(relations[0])
