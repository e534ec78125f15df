"""A stored GraphSAGE network, applied with numpy to all of each node's neighbours."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from stages.core.graph.model import Model, is_sound
from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.job import Job
from stages.core.runtime.threads import Team
from stages.core.runtime.units import format_size
from stages.core.sampling.adjacency import Adjacency
from stages.core.storage.spill import Scratch

_BLOCK_FLOATS = 1 << 19


@dataclass(frozen=True)
class Neighbours:
    """Those in a GRAPH, whose nodes come first, and those that further edges add."""

    stored: Adjacency
    added: csr_array

    @classmethod
    def of(cls, stored: Adjacency, ends: np.ndarray, nodes: int) -> "Neighbours":
        """As in training, an edge links both ways, and a node is not its own neighbour."""
        ends = ends[:, ends[0] != ends[1]]
        pairs = ends.ravel(), ends[::-1].ravel()
        return cls(stored, csr_array((np.ones(ends.size, np.float32), pairs), (nodes, nodes)))

    @property
    def nodes(self) -> int:
        return self.added.shape[0]

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        """An added edge that the GRAPH has too counts twice here."""
        return (
            self._stored_spans(nodes)[1] + self.added.indptr[nodes + 1] - self.added.indptr[nodes]
        )

    def means(self, nodes: np.ndarray) -> csr_array:
        """The matrix that takes a table of all nodes to the mean over each one's neighbours."""
        firsts, counts = self._stored_spans(nodes)
        cuts = np.append(0, counts.cumsum())
        columns = self.stored.neighbours[
            np.repeat(firsts - cuts[:-1], counts) + np.arange(cuts[-1])
        ]
        matrix = csr_array((np.ones(cuts[-1], np.float32), columns, cuts), (len(nodes), self.nodes))
        matrix += self.added[nodes]
        counts = np.diff(matrix.indptr)
        matrix.data[:] = 1 / np.repeat(counts, counts)
        return matrix

    def blocks(self, nodes: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """Parts of `nodes` whose rows and links are few."""
        for start in range(0, len(nodes), _BLOCK_FLOATS):
            part = nodes[start : start + _BLOCK_FLOATS]
            shares = (self.degrees(part) + width).cumsum() // _BLOCK_FLOATS
            yield from np.split(part, np.flatnonzero(np.diff(shares)) + 1)

    def around(self, nodes: np.ndarray) -> np.ndarray:
        """Some distinct nodes and their neighbours, sorted."""
        if len(nodes) == self.nodes:
            return nodes
        is_near = np.zeros(self.nodes, bool)
        for block in self.blocks(nodes, 1):
            is_near[block] = is_near[self.means(block).indices] = True
        return np.flatnonzero(is_near)

    def _stored_spans(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = self.stored.starts
        firsts, stops = (starts[np.minimum(nodes + step, len(starts) - 1)] for step in (0, 1))
        return firsts, stops - firsts


class Layers:
    def __init__(self, model: Model) -> None:
        files = model.artifact.files
        if "feature-scales" not in files:
            raise InputError(
                f"{model.path} is from a release that did not store how it scales features: run "
                "the command that trained it again, with one more of --epochs"
            )
        self._model, self._scales = model, model.read_whole("feature-scales")
        self._centres = model.read_whole("feature-centres") if "feature-centres" in files else 0
        self._layers = [
            [model.read_whole(f"layer-{depth}-{part}") for part in ("own", "neighbours")]
            for depth in range(len(model.artifact.meta["fanout"]))
        ]

    @property
    def width(self) -> int:
        return len(self._scales)

    def check_width(self, width: int, source: object) -> None:
        if width != self.width:
            raise InputError(
                f"{source} has {width} features a node, and {self._model.path} was trained on "
                f"{self.width}: give the same features, in the same order"
            )

    def apply(
        self,
        nodes: np.ndarray,
        neighbours: Neighbours,
        features: Callable[[np.ndarray], np.ndarray],
        scratch: Scratch,
        team: Team,
        job: Job,
    ) -> np.ndarray:
        """A table with a row for every node, of which those of `nodes` hold their embeddings."""
        needed = [nodes]
        for _ in self._layers:
            needed.insert(0, neighbours.around(needed[0]))
        shape = neighbours.nodes, self._model.dim
        own, others = _tables(shape, len(needed[0]), scratch, job.memory)

        def project(block: np.ndarray) -> None:
            """A mean commutes with a layer's product, so that goes first."""
            inputs = own[block].clip(0) if depth else self._scaled(features(block))
            for_own, for_others = self._layers[depth]
            with np.errstate(all="ignore"):
                own[block], others[block] = inputs @ for_own[:-1] + for_own[-1], inputs @ for_others

        def aggregate(block: np.ndarray) -> None:
            with np.errstate(all="ignore"):
                own[block] = sums = own[block] + neighbours.means(block) @ others
            if not is_sound(sums):
                raise InputError("a vector overflowed: give features on the scale of training")

        width = max(self.width, self._model.dim)
        for depth, (sources, targets) in enumerate(pairwise(needed)):
            for step, rows in ((project, sources), (aggregate, targets)):
                for _ in team.map(step, neighbours.blocks(rows, width)):
                    job.progress.advance("embedding", depth, len(self._layers), "layers")
        return own

    def _scaled(self, features: np.ndarray) -> np.ndarray:
        """A 0 in a centred column stands for a missing value."""
        with np.errstate(over="ignore"):
            return (features - self._centres * (features != 0)) * self._scales


def _tables(shape: tuple[int, int], used: int, scratch: Scratch, memory: int) -> list[np.ndarray]:
    """Two tables, in memory or else in a mapped file, where only the `used` rows take room."""
    if 8 * shape[0] * shape[1] <= memory // 2:
        return [np.zeros(shape, np.float32) for _ in range(2)]
    # A write to a mapped page of a full disk would kill the process.
    need = 8 * min(shape[0] * shape[1], used * (shape[1] + 1024))
    if need > shutil.disk_usage(scratch.folder).free:
        raise GembError(f"{scratch.folder} needs {format_size(need)} free: give another --temp-dir")
    tables = [scratch.reserve(shape, np.dtype(np.float32)) for _ in range(2)]
    scratch.write(tables[-1], np.zeros((1, shape[1]), np.float32), shape[0] - 1)
    return [scratch.mapped(table, writable=True) for table in tables]
