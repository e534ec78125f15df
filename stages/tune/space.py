"""Which settings are tried: the user's grid, or steps away from the defaults."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.scores.function import score_function
from stages.tune.options import Flags

_GRID_STREAM = 21
_RELATION_WEIGHTS = (0.0, 0.25, 2.0)
# Not N3, which `auto` adapts to suit a short run.
_SPELT_OUT = ("model", "lr", "relation_weight", "smooth")


@dataclass(frozen=True)
class Times:
    """A multiple of the default, so that what a dense core shows carries over to the graph."""

    factor: float


# A value or a `Times` for each flag that differs from the defaults.
Candidate = dict[str, Any]


class Result(NamedTuple):
    candidate: Candidate
    score: float


def grid(values: dict[str, list[Any]], seed: int) -> list[Candidate]:
    """Shuffled, so that a search that runs out of time has had a fair sample."""
    every = [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]
    order = np.random.default_rng([seed, _GRID_STREAM]).permutation(len(every))
    return [every[index] for index in order]


def first_steps(defaults: Flags, graph: Graph, pinned: Flags) -> list[Candidate]:
    """The defaults, and then one flag changed at a time."""
    steps: dict[str, list[Any]] = {"lr": [Times(0.5), Times(2)]}
    if defaults["n3"]:
        steps["n3"] = [Times(0.5), Times(2)]
    if defaults["smooth"]:
        steps["smooth"] = [Times(0.6), Times(1.6)]
    if graph.relation_count > 1 and score_function(defaults["model"]).has_relations:
        weight = defaults["relation_weight"]
        steps["relation_weight"] = [each for each in _RELATION_WEIGHTS if each != weight]
    if defaults["model"] == "complex":
        steps["model"] = ["rotate"]
    return [{}, *({name: step} for name in steps if name not in pinned for step in steps[name])]


def combined_steps(results: list[Result]) -> list[Candidate]:
    """All the first steps that beat the defaults at once, and the same taken twice as far."""
    defaults = next((score for candidate, score in results if not candidate), -np.inf)
    combined: Candidate = {}
    for candidate, score in sorted(results, key=lambda result: result.score):
        if score > defaults and "model" not in candidate:
            combined |= candidate
    further = {
        name: Times(step.factor**2) if isinstance(step, Times) else step
        for name, step in combined.items()
    }
    return [combined, further]


def with_more_n3(candidate: Candidate) -> Candidate:
    """A larger and longer run overfits sooner than the short ones that chose `candidate`."""
    if "model" in candidate:
        return candidate
    return {**candidate, "n3": Times(1.6 * candidate.get("n3", Times(1)).factor)}


def adapts_n3(defaults: Flags) -> bool:
    return score_function(defaults["model"]).adapts_n3 and not defaults.get("type_spread")


def for_a_large_run(candidate: Candidate, defaults: Flags) -> Candidate:
    """`--n3 auto` is aimed for the default's size, and leaves a much larger model too free."""
    if not adapts_n3(defaults) or not defaults["n3"] or {"n3", "model"} & set(candidate):
        return candidate
    return {**candidate, "n3": Times(1.2)}


def flags_of(candidate: Candidate, defaults: Flags) -> Flags:
    """A candidate's flags and the defaults, which a run of another size would choose anew."""
    if candidate.get("model", defaults["model"]) != defaults["model"]:
        return candidate
    flags = {name: defaults[name] for name in _SPELT_OUT if defaults[name]}
    for name, step in candidate.items():
        is_relative = isinstance(step, Times)
        flags[name] = float(f"{defaults[name] * step.factor:.3g}") if is_relative else step
    return flags
