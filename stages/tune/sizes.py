"""How long a trial will take, and the flags that make it a given multiple of the default run."""

from collections.abc import Collection
from dataclasses import dataclass

from stages.core.graph.graph import Graph
from stages.core.planning.budget import plan_buffer
from stages.core.runtime.errors import InputError
from stages.core.scores.function import score_function
from stages.families.table.options import ALL_NEGATIVES
from stages.tune.options import Flags
from stages.tune.trials import Trial

# Reading and updating an edge's own rows takes as long as scoring this many negatives.
_ROW_WORK = 160
_FEWEST_NEGATIVES = 128
_MOST_EPOCHS_FACTOR = 8
# The powers of a run's size by which floats and negatives grow. With relations floats repay their
# time best, since the last step brings the negatives. With none, epochs do.
_GROWTH_WITH_RELATIONS = 0.6, 0.1
_GROWTH_WITHOUT_RELATIONS = 0.3, 0.15
_DIM_STEP = 16


def negatives_of(settings: Flags, graph: Graph) -> int:
    count = settings["negatives"]
    return max(graph.layout.sizes) if count == ALL_NEGATIVES else count


def at_most_all(negatives: int, graph: Graph) -> int:
    return ALL_NEGATIVES if negatives >= max(graph.layout.sizes) else negatives


def edge_work(settings: Flags, graph: Graph) -> float:
    """The work of training on one edge, in no particular unit."""
    relations = graph.relation_count if settings["relation_weight"] else 0
    return settings["dim"] * (_ROW_WORK + negatives_of(settings, graph) + relations)


@dataclass(frozen=True)
class Forecast:
    """Seconds on one graph, scaled from those that a trial took there."""

    graph: Graph
    known: Trial

    def training(self, settings: Flags) -> float:
        work = edge_work(settings, self.graph) / edge_work(self.known.settings, self.graph)
        edges = settings["epochs"] * self.graph.edge_count("train")
        return edges * work / self.known.edges_per_second

    def overhead(self, settings: Flags) -> float:
        """Making, writing and validating the model."""
        known = self.known
        seconds = max(known.seconds - known.train_seconds, known.validation_seconds)
        return seconds * (1 + settings["dim"] / known.settings["dim"]) / 2

    def total(self, settings: Flags) -> float:
        return self.training(settings) + self.overhead(settings)


def resized(
    settings: Flags, size: float, pinned: Collection[str], graph: Graph, memory: int
) -> Flags:
    """Flags for `size` times the work: other negatives and floats, and epochs for the rest.

    Of the `pinned` flags only the epochs change, and only for a shorter run.
    """
    flags = {}
    has_relations = score_function(settings["model"]).has_relations
    dim_power, power = _GROWTH_WITH_RELATIONS if has_relations else _GROWTH_WITHOUT_RELATIONS
    negatives = negatives_of(settings, graph)
    if "negatives" not in pinned:
        fewer = max(_FEWEST_NEGATIVES, round(negatives * size))
        if size < 1 and fewer < negatives:
            flags["negatives"] = fewer
        elif size > 1:
            flags["negatives"] = at_most_all(round(negatives * size**power), graph)
    if size > 1 and "dim" not in pinned:
        flags["dim"] = _largest_dim(settings["dim"], size**dim_power, graph, memory)
    factor = size * edge_work(settings, graph) / edge_work(settings | flags, graph)
    factor = min(factor, 1 if "epochs" in pinned else _MOST_EPOCHS_FACTOR)
    return {**flags, "epochs": max(1, round(settings["epochs"] * factor))}


def _largest_dim(dim: int, factor: float, graph: Graph, memory: int) -> int:
    """The largest dim that leaves the buffer as it is: swaps cost more than floats gain."""
    plan = plan_buffer(graph.layout, dim, memory)
    for larger in range(int(dim * factor) // _DIM_STEP * _DIM_STEP, dim, -_DIM_STEP):
        try:
            if (
                plan_buffer(graph.layout, larger, memory, plan.buffer).per_element
                == plan.per_element
            ):
                return larger
        except InputError:
            continue
    return dim
