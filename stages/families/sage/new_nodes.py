"""`gemb embed` with a GraphSAGE model: its layers, on the wanted nodes and those around them."""

from collections.abc import Iterator

import numpy as np

from stages.core.graph.adjacency import Adjacency
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.memory import block_rows, blocks
from stages.core.runtime.threads import open_team
from stages.core.storage.spill import Scratch
from stages.families.common.new_nodes.joined import Joined
from stages.families.sage.layers import ForwardPass, Layers
from stages.families.sage.neighbours import Neighbours


def feature_width(model: Model) -> int:
    return Layers.of(model).width


def apply_network(joined: Joined, scratch: Scratch, job: Job) -> tuple[np.ndarray, np.ndarray]:
    layers, graph, edges = Layers.of(joined.model), joined.graph, joined.edges
    adjacency = Adjacency.of(graph, "train", job) if graph else None
    pairs = joined.pairs[:, ~edges.is_low] if edges else joined.pairs
    neighbours, features = Neighbours(adjacency, pairs, joined.nodes), joined.features
    needed = [joined.wanted]
    for _ in range(layers.count):
        needed.insert(0, neighbours.around(needed[0]))
    forward = ForwardPass(layers, neighbours.nodes, len(needed[0]), scratch, job.memory // 2)
    is_linked = np.zeros(neighbours.nodes, bool)

    def feed(block: np.ndarray) -> None:
        forward.feed(block, features.of(block))

    def targets(depth: int) -> Iterator[np.ndarray]:
        return neighbours.blocks(needed[depth + 1], layers.dim)

    def means(block: np.ndarray, table: np.ndarray) -> np.ndarray:
        matrix = neighbours.mean_matrix(block)
        is_linked[block] = np.diff(matrix.indptr) > 0
        return matrix @ table

    overflow = InputError("a vector overflowed: give features on the scale of training")
    spans = blocks(0, len(needed[0]), block_rows(8 * max(layers.width, layers.dim)))
    with open_team(job.threads) as team:
        for _ in team.map(feed, (needed[0][start:stop] for start, stop in spans)):
            job.progress.advance("embedding", 0, layers.count, "layers")
        return forward.finish(targets, means, overflow, team, job.progress), is_linked
