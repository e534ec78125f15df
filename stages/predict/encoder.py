"""Turning the names in questions into numbers, and counting the rows that have no answer."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stages.core.graph.names import rows_in
from stages.core.graph.resolver import AmbiguousError
from stages.core.graph.spelling import spelling_advice
from stages.core.runtime.arrays import equal_rows
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.predict.nodes import Nodes
from stages.predict.questions import Questions


@dataclass
class Encoder:
    """If it is `strict`, as for flags, a name that the model lacks is an error.

    With `fallback`, a head that it lacks is the stranger, and is counted among the `strangers`.
    """

    nodes: Nodes
    strict: bool = False
    fallback: bool = False
    strangers: int = 0
    rows: int = 0
    unknown: int = 0
    first_unknown: str = ""

    def relations(self, questions: Questions) -> np.ndarray | None:
        """Each row's relation, or None if the questions give none and the model has several."""
        model = self.nodes.model
        if "relation" not in questions:
            return np.zeros(len(questions), np.int64) if model.relation_count == 1 else None
        relations = rows_in(questions["relation"], model.relation_names)
        if (relations < 0).any() and not self.first_unknown:
            name = questions["relation"][int(relations.argmin())].as_py()
            known = f"give one of {clip_all(model.relation_names[:13].to_pylist(), 12)}"
            near = spelling_advice(name, [model.relation_names], "")
            self._lacks("relation", name, f"{near} Else {known}" if near else known)
        return relations

    def needs_relation(self, choices: np.ndarray) -> InputError:
        model = self.nodes.model
        return InputError(
            f"{model.path} has {model.relation_count} relations: give --relation, one of "
            f"{clip_all(model.relation_names.take(choices[:13]).to_pylist(), 12)}"
        )

    def edges(self, questions: Questions) -> np.ndarray:
        """Rows of (head, relation, tail), with -1 for what the model lacks."""
        model = self.nodes.model
        if (relations := self.relations(questions)) is None:
            raise self.needs_relation(np.arange(model.relation_count))
        signatures = model.signatures.rows
        heads = self.ends(questions, "head", relations, signatures[:, [0, 1]])
        tails = self.ends(questions, "tail", relations, signatures[:, [0, 2]])
        return np.column_stack([heads, relations, tails])

    def ends(
        self, questions: Questions, role: str, relations: np.ndarray | None, allowed: np.ndarray
    ) -> np.ndarray:
        """The nodes of one end. `allowed` has rows of (relation, a type that the end may have)."""
        model = self.nodes.model
        # The last row serves a question with no relation.
        table = np.zeros((model.relation_count + 1, model.layout.types), bool)
        table[allowed[:, 0], allowed[:, 1]] = table[-1, allowed[:, 1]] = True
        choices, choice_of = np.unique(table, axis=0, return_inverse=True)
        rows = np.full(len(questions), -1) if relations is None else relations
        return self.among(questions, role, choices, choice_of[rows])

    def among(
        self, questions: Questions, role: str, choices: np.ndarray, choice_of: np.ndarray
    ) -> np.ndarray:
        """Row i's node has one of the types that `choices[choice_of[i]]` marks."""
        model, types = self.nodes.model, self.nodes.model.layout.types
        stated = np.full(len(questions), types)
        if f"{role}_type" in questions:
            stated = model.types.numbers(questions[f"{role}_type"])
        found = np.full(len(questions), -1)
        for rows in equal_rows(choice_of * (types + 2) + stated + 1):
            choice, own = choices[choice_of[rows[0]]], stated[rows[0]]
            allowed = [each for each in np.flatnonzero(choice).tolist() if own in (each, types)]
            names = questions[role] if len(rows) == len(found) else questions[role].take(rows)
            try:
                found[rows] = self.nodes.resolve(names, allowed, numbers_are_ids=not self.strict)
            except AmbiguousError as error:
                raise InputError(f"{questions.where(rows[error.row])}{error}") from error
            missing = found[rows] < 0
            if self.fallback and role == "head" and self.nodes.user_type in allowed:
                found[rows[missing]] = self.nodes.stranger
                self.strangers += int(missing.sum())
            elif missing.any() and not self.first_unknown:
                name = names[int(missing.argmax())].as_py()
                self._lacks(role, name, self._advice(name, allowed))
        return found

    def count(self, is_known: np.ndarray) -> None:
        self.rows += len(is_known)
        self.unknown += int((~is_known).sum())

    def _lacks(self, role: str, name: str, remedy: str) -> None:
        self.first_unknown = f"the {role} {clip(name)}: {remedy}"
        if role == "head" and self.nodes.model.chart is not None and not self.fallback:
            self.first_unknown += " (--fallback gives an unknown user the chart)"
        if self.strict:
            raise InputError(f"{self.nodes.model.path} lacks {self.first_unknown}")

    def _advice(self, name: str, allowed: list[int]) -> str:
        model = self.nodes.model
        # Where each type counts its own ids, a number that another type has is mere chance.
        by_chance = name.isdecimal() and not model.types.shared_names
        for other in sorted(set(range(model.layout.types)) - set(allowed)) if not by_chance else ():
            with suppress(AmbiguousError):
                if self.nodes.resolve(pa.array([name]), [other])[0] >= 0:
                    return (
                        f"a node of that name has the {model.types.column} "
                        f"{clip(model.types.names[other])}, which does not fit there: check the "
                        "name, and which end of the relation it is"
                    )
        return self.nodes.advice(name, allowed)
