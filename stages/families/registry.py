"""What a model family declares, and how the rest of gemb finds that declaration.

A family is a folder, whose `family.py` has a `FAMILY`. A MODEL names its own score function, so
evaluating and predicting need nothing from its family.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Job, Summary
from stages.core.storage.artifact import Artifact, is_artifact
from stages.families.common.options import FAMILIES, TrainOptions

if TYPE_CHECKING:
    import numpy as np

    from stages.core.graph.graph import Graph
    from stages.core.graph.model import Model
    from stages.core.storage.spill import Scratch
    from stages.families.common.new_nodes.embedder import RowFit
    from stages.families.common.new_nodes.joined import Joined


@dataclass(frozen=True)
class Family:
    """A family embeds new nodes in one of two ways: by `fit_rows`, or by `apply_network`."""

    options: type[TrainOptions]
    # Takes (graph, out, options, job) and, if it `trains_on_ranks`, the group of ranks.
    train: Callable[..., Summary] | None
    # Makes a new node's vector from its neighbours' vectors.
    fit_rows: "Callable[[Model], RowFit] | None" = None
    # Whether `fit_rows` takes a node's events, with their repeats and times, and not their sums.
    reads_events: bool = False
    # Computes a table with the wanted nodes' vectors, and one of which nodes have a neighbour.
    apply_network: "Callable[[Joined, Scratch, Job], tuple[np.ndarray, np.ndarray]] | None" = None
    # How many features a node needs for that.
    feature_width: "Callable[[Model], int]" = lambda _: 0
    trains_on_ranks: bool = False
    # Whether the other ranks of an MPI job may be its samplers, and so run another command.
    samples_over_mpi: bool = False
    # Whether the given flags ask for this family, though they have no `--model`.
    is_implied: Callable[[dict[str, Any]], bool] = lambda _: False
    # Whether it is a graph's default, so long as it takes all the flags that were given.
    is_default: "Callable[[Graph, int | None], bool]" = lambda _graph, _dim: False
    # Whether `gemb tune` should try it on a graph, beside the default family.
    is_worth_trying: "Callable[[Graph], bool]" = lambda _: False


def lazy(name: str) -> Callable[..., Any]:
    """The function "module:name", imported when it is called, so that a declaration stays light."""
    return lambda *arguments: resolve_name(name)(*arguments)


def family_of(model: str | None) -> Family:
    """None stands for the default model, which is a table."""
    # `gemb label` makes its models, so it is no choice of `--model`.
    folders = FAMILIES | {"label": "label"}
    if model and model not in folders:
        raise InputError(f"this gemb has no model {clip(model)}: upgrade gemb")
    return import_module(f"stages.families.{folders[model] if model else 'table'}.family").FAMILY


def implied_model(given: dict[str, Any]) -> str | None:
    """None leaves the choice to the default family."""
    return next((model for model in FAMILIES if family_of(model).is_implied(given)), None)


def default_model(graph: "Graph", dim: int | None) -> str | None:
    """None leaves the choice to the table family."""
    return next((model for model in FAMILIES if family_of(model).is_default(graph, dim)), None)


def starts_from(model: str, given: dict[str, Any]) -> bool:
    """Whether `--init` is a MODEL of that kind, which is not to be kept as it is."""
    keeps = "freeze" in given or given.get("epochs") == 0
    if keeps or "init" not in given or not is_artifact(given["init"]):
        return False
    return Artifact.open(given["init"], "model").meta["model"] == model


def models_worth_trying(graph: "Graph") -> list[str]:
    return [model for model in FAMILIES if family_of(model).is_worth_trying(graph)]
