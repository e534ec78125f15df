"""One step on synthetic rows, by which `--device auto` checks a GPU against the CPU."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.threads import open_team
from stages.families.table.batches import Batch
from stages.families.table.engines import make_engine
from stages.families.table.settings import Settings
from stages.families.table.state.buffer import Mirror
from stages.families.table.synthetic import synthetic_graph, synthetic_source

_TYPE_NODES, _EDGES, _NEGATIVES = 100, 128, 32
# Under so large a sum of squares, and a rate of its root, Adagrad subtracts the gradient itself.
_SQUARES = 1e12


@dataclass
class _Rows:
    vectors: np.ndarray
    state: np.ndarray
    mirror: Mirror | None = None


def trial_step(settings: Settings, graph: Graph, device: str, precision: str) -> list[np.ndarray]:
    """The loss, and the gradients of the nodes and the relations, for the run's own model."""
    settings = replace(settings, batch_size=_EDGES, chunks=2, negatives=_NEGATIVES)
    settings = replace(settings, device=device, precision=precision, staleness=0)
    rng, graph = np.random.default_rng(0), synthetic_graph(graph, _TYPE_NODES)
    nodes, relations = (
        rng.standard_normal(each, np.float32) / np.float32(settings.dim**0.25)
        for each in ((graph.layout.nodes, settings.dim), settings.relation_shape(graph))
    )
    source = synthetic_source(graph, settings, _EDGES)

    rows = _Rows(nodes.copy(), np.full((len(nodes), settings.accumulators), _SQUARES, np.float32))
    learned = relations.copy(), np.full_like(relations, _SQUARES)
    with open_team(1) as team, closing(make_engine(settings, graph, rows, learned, team)) as engine:
        if rows.mirror:
            rows.mirror.arrived(slice(None))
        loss = engine.train([Batch(source, 0, _SQUARES**0.5, settings.n3)])
        if rows.mirror:
            rows.mirror.leaving(slice(None))
        return [np.array(loss), nodes - rows.vectors, relations - engine.relations()[0]]
