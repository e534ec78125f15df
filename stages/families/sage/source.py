"""Batches from any transport, fetched ahead of the training that needs them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.threads import in_order
from stages.core.sampling.address import MPI_URL, is_url
from stages.core.sampling.options import Sampling
from stages.core.sampling.requests import Description, Request
from stages.core.sampling.stored import StoredBatches
from stages.core.storage.artifact import FileEntry
from stages.core.storage.store import Output
from stages.families.sage.options import SageOptions

_AHEAD = 2


@dataclass
class Source:
    """`stored` is the summary of BATCHES, whose seed and batch size are fixed.

    `graph` is where the GRAPH lies, if that is known on this host.
    """

    answer: Callable[[Request], Message]
    fingerprint: str
    pool: ThreadPoolExecutor
    stored: Summary | None = None
    graph: Path | None = None

    def describe(self) -> Description:
        return Description(**self.answer(Request("describe")).fields)

    def stream(self, requests: Iterable[Request]) -> Iterator[Message]:
        return in_order(self.pool, self.answer, requests, _AHEAD + 1)

    def copy_file(self, key: str, entry: FileEntry, output: Output) -> FileEntry:
        name = key + (".npy" if entry["name"].endswith(".npy") else ".parquet")
        with (output.work / name).open("wb") as file:
            index = 0
            while len(part := self.answer(Request("file", index, file=key)).arrays["bytes"]):
                file.write(part.data)
                index += 1
        if (copy := output.stage(name))["checksum"] != entry["checksum"]:
            raise GembError(f"the sampler's `{key}` file is damaged: partition its graph again")
        return copy


@contextmanager
def open_source(
    graph: Path | None, options: SageOptions, scratch: Path, job: Job
) -> Iterator[Source]:
    """With both a graph and `options.batches`, the sampler must hold that graph."""
    batches = options.batches
    if batches and (options.fanout or options.dtype):
        flag = "--fanout" if options.fanout else "--dtype"
        raise InputError(f"{flag} does not apply to --batches, whose sampler has its own: drop it")
    with ExitStack() as stack:
        if batches and is_url(batches):
            source = _remote(batches, options, stack, job)
        elif batches:
            source = _from_files(Path(batches), stack)
        elif graph:
            source = _local(Graph.open(graph), options, scratch, stack, job)
        else:
            raise InputError("give a GRAPH or, for --model sage, --batches")
        if batches and graph and source.describe().graph != Graph.open(graph).artifact.fingerprint:
            raise InputError(f"{batches} holds another graph than {graph}")
        yield replace(source, graph=graph) if graph else source


def _pool(stack: ExitStack) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(_AHEAD, "prefetch")
    stack.callback(pool.shutdown, cancel_futures=True)
    return pool


def _local(graph: Graph, options: SageOptions, scratch: Path, stack: ExitStack, job: Job) -> Source:
    """The sampler is built at the first request, which a finished run never makes."""
    from stages.core.sampling.sampler import Sampler, open_sampler, sampling_fingerprint

    fanout = Sampling.fanout if options.fanout is None else options.fanout
    sampling = Sampling(fanout, options.dtype or Sampling.dtype)
    holder = stack.enter_context(ExitStack())

    @cache
    def sampler() -> Sampler:
        return holder.enter_context(open_sampler(graph, sampling, scratch, job, options.kind))

    fingerprint = sampling_fingerprint(graph, sampling)
    return Source(lambda request: sampler().answer(request).whole(), fingerprint, _pool(stack))


def _from_files(path: Path, stack: ExitStack) -> Source:
    stored = StoredBatches.open(path)
    artifact, graph = stored.artifact, stored.artifact.meta["graph_path"]
    return Source(
        stored.answer, artifact.fingerprint, _pool(stack), artifact.summary, graph and Path(graph)
    )


def _remote(url: str, options: SageOptions, stack: ExitStack, job: Job) -> Source:
    fetch: Callable[[Request], np.ndarray]
    if url.lower() == MPI_URL:
        from stages.core.sampling.ring import open_ring

        ring, lock = stack.enter_context(open_ring(True, options.timeout)), threading.Lock()
        pool = _pool(stack)

        def fetch(request: Request) -> np.ndarray:
            with lock:
                ring.send(Message(asdict(request)))
                return ring.read()
    else:
        from stages.core.sampling.flight_client import FlightClient

        client = FlightClient(
            url, options.token_file, options.tls_ca, options.timeout, job.progress
        )
        pool = _pool(stack)
        stack.callback(client.closed.set)
        fetch = client.fetch

    def ask(request: Request, fingerprint: str | None) -> Message:
        message = Message.unpack(fetch(replace(request, fingerprint=fingerprint)))
        if "refusal" in message.fields:
            raise InputError(f"{url}: {message.fields['refusal']}")
        return message

    fingerprint = ask(Request("describe"), None).fields["fingerprint"]
    return Source(lambda request: ask(request, fingerprint), fingerprint, pool)
