"""A trained network's pass over a graph, a layer at a time, in numpy.

Training ends with this pass, and `gemb embed` makes it without torch.
"""

import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from stages.core.graph.model import Model, is_sound
from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import block_rows, blocks
from stages.core.runtime.threads import Team
from stages.core.runtime.units import format_size
from stages.core.storage.spill import Scratch
from stages.families.common.sparse_features import weighed

Rows = TypeVar("Rows", slice, np.ndarray)

LAYER_FILES = "feature-", "layer-"
_PAGE_BYTES = 4096


class Layers:
    """`arrays` are those of `Network.named_arrays`, which a MODEL stores under the same names.

    `settings` are the run's, as they are stored.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> None:
        self._skips, self._unit_rows = settings["skips"], settings["unit_rows"]
        self.count = sum(key.endswith("-own") for key in arrays)
        self.width, self.dim = arrays["layer-0-neighbours"].shape
        self.dense_width = 0 if self._unit_rows else self.width
        self._arrays = arrays

    @classmethod
    def of(cls, model: Model) -> "Layers":
        keys = [key for key in model.artifact.files if key.startswith(LAYER_FILES)]
        if not keys:
            raise InputError(
                f"{model.path} is from a release that did not store how it scales features: run "
                "the command that trained it again, with one more of --epochs"
            )
        meta = model.artifact.meta
        return cls({key: model.read_whole(key) for key in keys}, meta.get("sage", meta["settings"]))

    def project_features(self, features: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """What each node adds to its own sum, and what it gives to its neighbours' means."""
        scales, centres = self._arrays["feature-scales"], self._arrays.get("feature-centres")
        with np.errstate(all="ignore"):
            if self._unit_rows:
                return self._products(0, weighed(features, scales, centres))
            table = features.dense()
            # A 0 in a centred column stands for a missing value.
            table = table if centres is None else table - centres * (table != 0)
            return self._products(0, table * scales)

    def project(self, depth: int, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for a later layer, from the sums of the one before."""
        with np.errstate(all="ignore"):
            own, others = self._products(depth, sums.clip(0))
            return (own + sums, others + sums) if self._skips else (own, others)

    def _products(self, depth: int, inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        own, others = (self._arrays[f"layer-{depth}-{part}"] for part in ("own", "neighbours"))
        return inputs @ own[:-1] + own[-1], inputs @ others


class ForwardPass:
    """`feed` it the features of the nodes that it needs, from any threads, and then `finish` it.

    A mean commutes with a layer's product, so the product goes first, and features are read once.
    """

    def __init__(
        self, layers: Layers, nodes: int, needed: int, scratch: Scratch, memory: int
    ) -> None:
        self._layers = layers
        self._own, self._others = _tables(nodes, layers.dim, needed, scratch, memory)

    def feed(self, rows: slice | np.ndarray, features: Matrix) -> None:
        self._own[rows], self._others[rows] = self._layers.project_features(features)

    def finish(
        self,
        targets: Callable[[int], Iterable[Rows]],
        means: Callable[[Rows, np.ndarray], np.ndarray],
        overflow: GembError,
        team: Team,
        progress: Progress,
    ) -> np.ndarray:
        """A table with a row for every node, in which the last layer's targets have their vectors.

        `targets(depth)` are blocks of the nodes that a layer computes. `means(block, table)` gives
        each of those the mean of its neighbours' rows, or zeros if it has no neighbour.
        """
        own, others, layers = self._own, self._others, self._layers

        def aggregate(block: Rows) -> None:
            with np.errstate(all="ignore"):
                own[block] = sums = own[block] + means(block, others)
            if not is_sound(sums):
                raise overflow

        def project(depth: int, block: Rows) -> None:
            own[block], others[block] = layers.project(depth, own[block])

        for depth in range(layers.count):
            if depth:
                for _ in team.map(partial(project, depth), targets(depth - 1)):
                    progress.advance("embedding", depth, layers.count, "layers")
            for _ in team.map(aggregate, targets(depth)):
                progress.advance("embedding", depth, layers.count, "layers")
        return own


def _tables(nodes: int, dim: int, needed: int, scratch: Scratch, memory: int) -> list[np.ndarray]:
    """Two tables, in memory or else in a mapped file, where only the `needed` rows take room."""
    row_bytes = 4 * dim
    if 2 * nodes * row_bytes <= memory:
        return [np.zeros((nodes, dim), np.float32) for _ in range(2)]
    # A write to a mapped page of a full disk would kill the process.
    size = 2 * min(nodes * row_bytes, needed * (row_bytes + _PAGE_BYTES))
    if size > shutil.disk_usage(scratch.folder).free:
        raise GembError(f"{scratch.folder} needs {format_size(size)} free: give another --temp-dir")
    tables = [scratch.reserve((nodes, dim), np.dtype(np.float32)) for _ in range(2)]
    # Whole tables take their room at once. Others get only their length, from a last row.
    for start, stop in blocks(0 if needed == nodes else nodes - 1, nodes, block_rows(row_bytes)):
        for table in tables:
            scratch.write(table, np.zeros((stop - start, dim), np.float32), start)
    return [scratch.mapped(table, writable=True) for table in tables]
