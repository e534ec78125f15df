"""The spectral method that suits a graph, and its plan for the memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.runtime.threads import Team
from stages.families.common.propagation.matrix import load_matrix
from stages.families.common.propagation.plan import Plan, plan_products
from stages.families.common.propagation.workspace import open_workspace
from stages.families.spectral.logs import LogMethod
from stages.families.spectral.method import SpectralMethod, working_width
from stages.families.spectral.plain import PlainMethod
from stages.families.spectral.settings import Settings
from stages.families.spectral.sides import sides_of

# For each element of a Gram matrix: its float64 sum, and what its eigenvectors take.
_SQUARE_BYTES = 48


def method_for(graph: Graph) -> type[SpectralMethod]:
    return LogMethod if sides_of(graph) else PlainMethod


def plan_for(graph: Graph, dim: int, memory: int, more_tables: int = 0) -> Plan:
    tables = method_for(graph).table_count + more_tables
    width = working_width(graph.layout.nodes, sides_of(graph), dim)
    squares = min(memory // 2, _SQUARE_BYTES * width**2)
    edges = graph.edge_count("train")
    return plan_products(graph.layout.nodes, edges, dim, tables, memory - squares)


@contextmanager
def open_method(
    graph: Graph, settings: Settings, plan: Plan, team: Team, folder: Path, job: Job
) -> Iterator[SpectralMethod]:
    with open_workspace(graph.layout.nodes, plan, team, folder) as space:
        yield method_for(graph)(load_matrix(graph, space, job), sides_of(graph), settings)
