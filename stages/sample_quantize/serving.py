"""`sample-quantize --serve`: answer trainers until told to stop."""

import os
import tempfile
import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.sampling.address import MPI_URL, Address, read_token
from stages.core.sampling.flight_server import FlightServer, Guard, check_port
from stages.core.sampling.options import Sampling
from stages.core.sampling.reply import Reply
from stages.core.sampling.requests import Request
from stages.core.sampling.ring import open_ring
from stages.core.sampling.sampler import Sampler, open_sampler
from stages.sample_quantize.options import ServeOptions

_MPI_TIMEOUT = 60.0


@dataclass
class _Service:
    """No more threads sample at once than `--threads`, however many trainers ask."""

    sampler: Sampler
    turns: threading.Semaphore
    _batches: int = 0
    _bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def answer(self, fields: Any) -> Reply:
        try:
            request = Request.checked(fields)
            with self.turns:
                reply = self.sampler.answer(request)
        except InputError as error:
            return Reply(Message({"refusal": str(error)}))
        if request.kind == "train":
            with self._lock:
                self._batches, self._bytes = self._batches + 1, self._bytes + reply.nbytes
        return reply

    @property
    def summary(self) -> Summary:
        return {"batches": self._batches, "bytes": self._bytes, **self.sampler.quality}


def serve(graph: Graph, sampling: Sampling, options: ServeOptions, job: Job) -> Summary:
    """Returns what was served, once `job.stop` is requested or the trainer's side has closed."""
    prepared = open_sampler(graph, sampling, job.temp_dir or Path(tempfile.gettempdir()), job)
    if options.url.lower() == MPI_URL:
        return _serve_ring(prepared)
    guard = _guard(options)
    if guard.address.tls or guard.address.is_loopback:
        job.progress.no_effect("with TLS or on loopback", insecure=options.insecure)
    check_port(guard.address)
    stdin_closed = threading.Event()
    if options.watch_stdin:
        threading.Thread(target=_watch_stdin, args=[stdin_closed], daemon=True).start()
    with prepared as sampler, job.stop.deferred():
        service = _Service(sampler, threading.Semaphore(job.threads))
        server = FlightServer(guard, service.answer)
        try:
            job.progress.note(f"serving {graph.path} on {server.address}")
            if options.announce:
                options.announce(str(server.address))
            while not (stdin_closed.wait(0.1) or job.stop.signal):
                pass
        finally:
            server.stop()
        return service.summary


def _watch_stdin(closed: threading.Event) -> None:
    while os.read(0, 4096):
        pass
    closed.set()


def _guard(options: ServeOptions) -> Guard:
    address = Address.parse(options.url, tls=bool(options.tls_cert))
    token, pair = read_token(options.token_file), (options.tls_cert, options.tls_key)
    if (address.tls or any(pair)) and not all(pair):
        raise InputError("TLS needs both --tls-cert and --tls-key")
    if not address.is_loopback and not token:
        raise InputError(f"other hosts can reach {address}: give --token-file, or set GEMB_TOKEN")
    if not address.is_loopback and not (address.tls or options.insecure):
        raise InputError(
            f"on {address} the token and the data would travel in the clear: give --tls-cert and "
            "--tls-key or, on a link that you trust, --insecure"
        )
    return Guard.checked(address, token, options.tls_cert, options.tls_key)


def _serve_ring(prepared: AbstractContextManager[Sampler]) -> Summary:
    with open_ring(trainer=False, timeout=_MPI_TIMEOUT) as ring, prepared as sampler:
        service = _Service(sampler, threading.Semaphore())
        while "done" not in (fields := ring.receive().fields):
            ring.write(service.answer(fields))
        return service.summary
