"""Which types of node each relation joins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stages.core.graph.layout import MAX_TYPES
from stages.core.storage.upgrade import types_record


@dataclass(frozen=True)
class Signatures:
    """Distinct, sorted rows of (relation, head type, tail type), over the edges of all splits.

    A relation may have several. An edge trains and is ranked within the types of its own ends.
    """

    rows: np.ndarray
    undirected: bool

    @classmethod
    def of(cls, meta: dict[str, Any]) -> "Signatures":
        return cls(np.array(types_record(meta)["signatures"], np.int64), meta["undirected"])

    @cached_property
    def pairs(self) -> np.ndarray:
        """The distinct rows of (head type, tail type)."""
        return np.unique(self.rows[:, 1:], axis=0)

    @property
    def is_log(self) -> bool:
        """Whether all edges lead from one type to another, as from users to items."""
        return len(self.pairs) == 1 and not self.within_types

    @cached_property
    def within_types(self) -> bool:
        """Whether each edge has the same type at both ends."""
        return bool((self.pairs[:, 0] == self.pairs[:, 1]).all())

    def has_pairs(self, pairs: np.ndarray) -> bool:
        """Whether each row of (head type, tail type) is joined by some relation."""
        return bool(np.isin(pairs @ (MAX_TYPES, 1), self.pairs @ (MAX_TYPES, 1)).all())

    def answer_types(
        self, relation: int, reverse: bool, anchor_type: int | None = None
    ) -> list[int]:
        """The types of a relation's tails, or with `reverse` of its heads.

        In an undirected graph an anchor of a given type may stand at either end.
        """
        low, high = self.rows[:, 0].searchsorted([relation, relation + 1])
        ends = self.rows[low:high, :0:-1] if reverse else self.rows[low:high, 1:]
        if anchor_type is not None:
            ends = np.vstack([ends, ends[:, ::-1]]) if self.undirected else ends
            ends = ends[ends[:, 0] == anchor_type]
        return np.unique(ends[:, 1]).tolist()
