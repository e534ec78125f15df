"""The scorers that need no model, which `evaluate` sets beside one on a question of one relation.

Each module of this folder is a baseline, and its name is its key in the result. Its `BASELINE` is
a subclass of `Baseline`.
"""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.scores.question import Question
from stages.core.scores.scorer import Scorer


@dataclass
class Baseline(Scorer):
    """A baseline may learn from the graph's training edges alone."""

    # What a warning calls it, such as "offering everyone the newest nodes".
    description: ClassVar[str]

    graph: Graph
    question: Question
    job: Job


def baselines(graph: Graph, question: Question, job: Job) -> dict[str, Baseline]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {
        name: import_module(f"{__name__}.{name}").BASELINE(graph, question, job) for name in names
    }
