"""The direct-memory transport: the sampler puts chunks into a ring in the trainer's window.

Small messages say that a slot is full, and that it is free again.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from stages.core.runtime.errors import InputError
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.runtime.mpi.launchers import under_launcher
from stages.core.runtime.mpi.wire import Wire
from stages.core.sampling.reply import CHUNK_BYTES, Reply

_SLOTS = 12
_USAGE = (
    "mpi:// joins one sampler and one trainer: run `mpiexec -n 1 gemb sample-quantize GRAPH "
    "--serve mpi:// : -n 1 gemb train-embeddings --batches mpi:// ...`"
)


@contextmanager
def open_ring(trainer: bool, timeout: float) -> Iterator["Ring"]:
    """After an error the process just ends, and its launcher then ends the other."""
    if not under_launcher():
        raise InputError(_USAGE)
    ring = Ring(wire := Wire(timeout), trainer)
    yield ring
    if trainer:
        ring.send(Message({"done": True}))
    wire.close(all_there=True, exit_code=0)


class Ring:
    def __init__(self, wire: Wire, trainer: bool) -> None:
        self._wire, self._group, self._peer = wire, ProcessGroup(wire), 1 - wire.rank
        if wire.size != 2:
            raise InputError(_USAGE)
        self.send(Message({"trainer": trainer}))
        if self.receive().fields["trainer"] == trainer:
            raise InputError(_USAGE)
        self._memory = wire.open_window(_SLOTS * CHUNK_BYTES * trainer)

    def send(self, message: Message) -> None:
        self._group.send([self._peer], message)

    def receive(self) -> Message:
        return self._group.receive(self._peer)

    def write(self, reply: Reply) -> None:
        held = 0
        for number, chunk in enumerate(reply.chunks()):
            if held == _SLOTS:
                self.receive()
            held = min(_SLOTS, held + 1)
            offset = number % _SLOTS * CHUNK_BYTES
            self._wire.put(self._peer, chunk, offset)
            self.send(Message({"offset": offset, "size": len(chunk), "total": reply.nbytes}))
        for _ in range(held):
            self.receive()

    def read(self) -> np.ndarray:
        notice, at = self.receive().fields, 0
        packed = np.empty(notice["total"], np.uint8)
        while True:
            self._wire.see_puts()
            packed[at : at + notice["size"]] = self._memory[notice["offset"] :][: notice["size"]]
            self.send(Message())
            if (at := at + notice["size"]) == len(packed):
                return packed
            notice = self.receive().fields
