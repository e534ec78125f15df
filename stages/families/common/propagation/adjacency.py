"""The names that the spectral family imports. See `matrix`."""

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.families.common.propagation.matrix import Finish, load_matrix, power
from stages.families.common.propagation.matrix import Matrix as Adjacency
from stages.families.common.propagation.workspace import Workspace

__all__ = ["Adjacency", "Finish", "load_adjacency", "power"]


def load_adjacency(graph: Graph, space: Workspace) -> Adjacency:
    return load_matrix(graph, space, Job())
