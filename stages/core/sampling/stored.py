"""Reading BATCHES. Each array of a kind of batch is one file, cut by that kind's `index`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stages.core.runtime.message import Message
from stages.core.sampling.requests import Description, Request, file_part
from stages.core.storage import npy
from stages.core.storage.artifact import Artifact


@dataclass(frozen=True)
class StoredBatches:
    artifact: Artifact

    @classmethod
    def open(cls, path: Path) -> "StoredBatches":
        return cls(Artifact.open(path, "batches"))

    @cached_property
    def description(self) -> Description:
        return Description(**self.artifact.meta["description"])

    @cached_property
    def _indices(self) -> dict[str, np.ndarray]:
        kinds = self.artifact.meta["arrays"]
        return {kind: npy.load(self.artifact.file(f"{kind}-index")) for kind in kinds}

    def answer(self, request: Request) -> Message:
        """Epochs past the stored ones repeat them."""
        if request.kind == "describe":
            return Message(self.artifact.meta["description"])
        if request.kind == "file":
            return file_part(self.artifact.file(request.file), request.index)
        index, arrays = self._indices[request.kind], {}
        earlier = request.epoch * self.description.batches_an_epoch(request.batch_size)
        number = (earlier + request.index) % (len(index) - 1)
        for column, name in enumerate(self.artifact.meta["arrays"][request.kind]):
            # A file is checked whole at the first batch, before a checkpoint can hold any of it.
            with npy.NpyReader(self.artifact.file(f"{request.kind}-{name}")) as reader:
                arrays[name] = reader.read(*index[number : number + 2, column])
        return Message(arrays=arrays)
