"""What a trainer may ask of a sampler, and what it is told of the graph."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.graph.seen import SEEN_EDGES, SEEN_LABELS
from stages.core.runtime.errors import InputError
from stages.core.runtime.message import Message
from stages.core.sampling.options import MAX_BATCH_SIZE
from stages.core.storage.fields import spell_out

KINDS = ("describe", "file", "train", "valid", "all")
SHARED_FILES = ("nodes", "relations", "degrees", "labels", SEEN_EDGES, SEEN_LABELS)
_FILE_PART_BYTES = 16 << 20
# Training takes at least this many steps by default, however few the labels.
_SHORT_RUN_STEPS, _LONG_RUN_STEPS = 200, 600
# With fewer labels than this, a network would learn each node's own features by heart.
FEW_LABELS = 2000
MOST_VALID_SEEDS = 4096


@dataclass(frozen=True)
class Request:
    """`train` and `valid` are mini-batches, and `file` is part of a file.

    `all` is a block of the pass over all nodes.
    """

    kind: str
    index: int = 0
    epoch: int = 0
    seed: int = 0
    batch_size: int = 1
    file: str = "nodes"
    fingerprint: str | None = None

    @classmethod
    def checked(cls, fields: Any) -> "Request":
        """A request from another process, which may send anything."""
        try:
            request = cls(**fields)
        except TypeError as error:
            raise InputError("the request is not one of gemb's") from error
        numbers = request.index, request.epoch, request.seed, request.batch_size
        if (
            request.kind not in KINDS
            or request.file not in SHARED_FILES
            or not all(type(each) is int and 0 <= each < 2**63 for each in numbers)
        ):
            raise InputError("the request is not one of gemb's")
        if not 1 <= request.batch_size <= MAX_BATCH_SIZE:
            raise InputError(f"a batch may have 1 to {MAX_BATCH_SIZE} nodes: change --batch-size")
        return request


@dataclass(frozen=True)
class Description:
    """`seeds` counts the nodes of an epoch. `rarity` is empty unless the features are sparse."""

    fingerprint: str
    graph: str
    vocabulary: dict[str, Any]
    files: dict[str, Any]
    fanout: list[int]
    dtype: str
    typical: list[float]
    classes: list[str]
    seeds: int
    blocks: int
    offset_columns: list[list[float]] = field(default_factory=list)
    # A MODEL's meta on the edges that it has seen. An earlier release's BATCHES have none.
    seen: dict[str, Any] = field(default_factory=dict)
    valid_seeds: int = 0
    rarity: list[float] = field(default_factory=list)

    @property
    def stored(self) -> dict[str, Any]:
        names = "fingerprint graph vocabulary files fanout dtype typical classes seeds blocks"
        return spell_out(self, names + " offset_columns seen valid_seeds rarity")

    @property
    def has_labels(self) -> bool:
        return "labels" in self.files

    @property
    def overfits_soon(self) -> bool:
        return self.has_labels and (self.seeds < FEW_LABELS or bool(self.rarity))

    def batches_an_epoch(self, batch_size: int, kind: str = "train") -> int:
        return -(-(self.seeds if kind == "train" else self.valid_seeds) // batch_size)

    def default_epochs(self, batch_size: int) -> int:
        steps = _SHORT_RUN_STEPS if self.overfits_soon else _LONG_RUN_STEPS
        return max(3, -(-steps // self.batches_an_epoch(batch_size)))


def file_part(path: Path, index: int) -> Message:
    offset = min(index * _FILE_PART_BYTES, path.stat().st_size)
    return Message(arrays={"bytes": np.fromfile(path, np.uint8, _FILE_PART_BYTES, offset=offset)})
