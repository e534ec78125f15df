"""The routes that suit a graph, and the tables that each one reads."""

from dataclasses import dataclass
from typing import Protocol

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.stored_features import StoredFeatures
from stages.core.graph.target import Known
from stages.core.runtime.errors import InputError
from stages.families.label.design import Design
from stages.families.label.encoder import has_components
from stages.families.label.inputs import Inputs
from stages.families.label.predictors import Linear, Predictor
from stages.label.boosting import TreeRoute
from stages.label.folds import Fold, Folds
from stages.label.linear import Fitter, LinearRoute
from stages.label.options import LabelOptions
from stages.label.self_training import nodes_to_guess

# Past these, a route would take longer than all the others together.
_MOST_TREE_CLASSES, _MOST_SAGE_NODES = 32, 50_000
# Trees read only the leading components, and the leading spectral coordinates.
_TREE_COLUMNS = 32
_LABEL_SHARE, _DEGREE_SHARE = 0.5, 0.3


class Route(Protocol):
    @property
    def most_rows(self) -> int:
        """Of more training labels than this, it fits a sample."""

    def tries(self, inputs: Inputs, fold: Fold, labels: int, /) -> list[Predictor]:
        """A predictor for each of its settings. There are so many training `labels` in all."""

    def refit(
        self, inputs: Inputs, train: Known, tried: int, by_fold: list[Predictor], /
    ) -> Predictor:
        """`tried` is the place of the best setting, which gave the predictors `by_fold`."""


@dataclass(frozen=True)
class SageRoute:
    """The network has been trained on the graph's own split, so its classifier is at hand."""

    model: Model
    most_rows: int

    def tries(self, *_: object) -> list[Predictor]:
        return [self.refit()]

    def refit(self, *_: object) -> Predictor:
        return Linear({"sage": self.model.dim}, self.model.read_whole("classifier"))


def names_of_routes(graph: Graph, folds: Folds, options: LabelOptions) -> list[str]:
    features = StoredFeatures.of(graph)
    if not options.routes:
        is_small = graph.layout.nodes <= _MOST_SAGE_NODES
        return [
            "spread" if features else "spectral",
            *["directions"] * (features is not None and has_components(features)),
            "hops",
            *["trees"] * (folds.target.width <= _MOST_TREE_CLASSES),
            *["sage"] * (features is not None and folds.is_given and is_small),
        ]
    for name in options.routes:
        if name in ("spread", "directions", "sage") and not features:
            raise InputError(f"--route {name} needs features: give `gemb partition` --features")
    if "sage" in options.routes and not folds.is_given:
        raise InputError(
            "--route sage needs validation labels: give more of them the split `valid`, or give "
            "`gemb partition` --holdout-labels 0.2"
        )
    return list(options.routes)


def reads_spectral(names: list[str], design: Design) -> bool:
    return bool({"spectral", "trees"} & set(names)) or ("hops" in names and not design.encoded)


def fitted_route(
    name: str, graph: Graph, design: Design, folds: Folds, fitter: Fitter, seed: int
) -> Route:
    spectral, structure = {"spectral": design.spectral}, design.structure_tables
    if name in ("spread", "directions"):
        return LinearRoute(
            {name: design.encoded}, {}, {name: design.plain}, fitter, nodes_to_guess(graph, folds)
        )
    if name == "spectral":
        return LinearRoute(spectral, {}, {}, fitter, nodes_to_guess(graph, folds))
    if name == "hops":
        columns = (design.feature_tables or spectral) | design.label_tables | structure
        shares = dict.fromkeys(design.label_tables, _LABEL_SHARE)
        shares |= dict.fromkeys(structure, 1.0 if design.relations else _DEGREE_SHARE)
        plain = dict.fromkeys(design.feature_tables, design.plain) | structure
        return LinearRoute(columns, shares, plain, fitter)
    leading = min(design.encoded, design.plain + _TREE_COLUMNS)
    columns = dict.fromkeys(design.feature_tables, leading) | {"spectral": _TREE_COLUMNS}
    return TreeRoute(columns | design.label_tables | structure, folds.target, seed, fitter.job)
