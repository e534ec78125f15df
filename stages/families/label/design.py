"""Which columns a model of `gemb label` computes for each node. The MODEL keeps this value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.target import Known, Target
from stages.core.storage.fields import spell_out
from stages.families.common.propagation.plan import Plan, plan_products
from stages.families.label.encoder import Encoder

_MOST_RELATIONS = 64
_MOST_SHARED_CLASSES = 128
# Tables up to this width are cheap enough for a third hop.
_NARROW = 32
_FOLD_FLOATS, _LEAST_FOLDS, _MOST_FOLDS = 96, 4, 16
_SPECTRAL_DIM, _SPECTRAL_DIM_WITH_FEATURES = 128, 32
_STORED = "features encoded plain directed types relations shared prior density spectral"


@dataclass(frozen=True)
class Design:
    """The GRAPH has `features` columns. They are `encoded` in fewer, of which some are `plain`.

    `relations` are names, each with whether it is counted at its tails. The neighbours' labels
    are averaged for the `shared` classes, less their `prior` shares. `density` is the share of the
    nodes that have a training label, and `spectral` the width of the spectral vectors.
    """

    features: int
    encoded: int
    plain: int
    directed: bool
    types: list[str]
    relations: list[tuple[str, bool]]
    shared: list[int]
    prior: list[float]
    density: float
    spectral: int

    @classmethod
    def of(
        cls, graph: Graph, directed: bool, encoder: Encoder | None, target: Target, train: Known
    ) -> "Design":
        shares = target.mean_row(train.values)
        shared = np.sort(np.argsort(-shares, kind="stable")[:_MOST_SHARED_CLASSES])
        return cls(
            features=len(encoder.centres) if encoder else 0,
            encoded=encoder.width if encoder else 0,
            plain=len(encoder.plain) if encoder else 0,
            directed=directed,
            types=list(graph.types.names) if graph.layout.types > 1 else [],
            relations=_commonest_relations(graph),
            shared=shared.tolist(),
            prior=shares[shared].tolist(),
            density=len(train.nodes) / graph.layout.nodes,
            spectral=_SPECTRAL_DIM_WITH_FEATURES if encoder else _SPECTRAL_DIM,
        )

    @property
    def stored(self) -> dict[str, Any]:
        return spell_out(self, _STORED)

    @property
    def ways(self) -> list[str]:
        """The first is along all edges, and any others only out of a node, or into it."""
        return ["1", "out", "in"] if self.directed else ["1"]

    @property
    def folds(self) -> int:
        return min(max(_FOLD_FLOATS // (len(self.shared) + 1), _LEAST_FOLDS), _MOST_FOLDS)

    @property
    def structure_width(self) -> int:
        return len(self.ways) + len(self.types) + len(self.relations)

    @property
    def feature_tables(self) -> dict[str, int]:
        """Each table's name and width."""
        names = ["features", *self._means("features", self.encoded)]
        return dict.fromkeys(names, self.encoded) if self.encoded else {}

    @property
    def label_tables(self) -> dict[str, int]:
        return dict.fromkeys(self._means("labels", len(self.shared)), len(self.shared) + 1)

    @property
    def structure_tables(self) -> dict[str, int]:
        return dict.fromkeys(("structure", "structure-1"), self.structure_width)

    def _means(self, name: str, width: int) -> list[str]:
        return [f"{name}-{hop}" for hop in (*self.ways, "2", *["3"] * (width <= _NARROW))]

    def plan(self, nodes: int, edges: int, target: Target, more_floats: int, memory: int) -> Plan:
        """`more_floats` a node are for tables that this value does not know of."""
        tables = self.feature_tables | self.label_tables | self.structure_tables
        by_fold = self.folds * (len(self.shared) + 1)
        spreading = (2 + (self.encoded > self.plain)) * self.encoded
        # Besides: the tables of spreading the features and the labels, and of smoothing.
        floats = sum(tables.values()) + spreading + 2 * by_fold + 7 * target.width
        widest = max(*tables.values(), by_fold, self.spectral, 3 * target.width)
        count = -(-(floats + self.spectral + more_floats) // widest)
        return plan_products(nodes, edges * (1 + self.directed), widest, count, memory, remedy="")


def _commonest_relations(graph: Graph) -> list[tuple[str, bool]]:
    if graph.relation_count == 1:
        return []
    parts = (
        np.bincount(each[:, 1], minlength=graph.relation_count) for each in graph.blocks("train")
    )
    order = np.argsort(-sum(parts, np.zeros(graph.relation_count)), kind="stable")
    ends = [False] if graph.undirected else [False, True]
    names = graph.relation_names.take(order[: _MOST_RELATIONS // len(ends)]).to_pylist()
    return [(name, at_tails) for name in names for at_tails in ends]
