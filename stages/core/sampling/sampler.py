"""Answers to requests. Each is a pure function of the graph, the options and the request.

A batch lists its `nodes` once each: the seeds, and then those that each hop adds, with the
running totals in `counts`. The neighbours of node i are `sources[starts[i]:starts[i + 1]]`.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash

from stages.core.graph.graph import Graph, vocabulary_meta
from stages.core.graph.options import SPLITS
from stages.core.graph.seen import SEEN_EDGES, SeenEdges
from stages.core.graph.target import Target
from stages.core.runtime.arrays import starts_of
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import LEAST_MEMORY, block_rows, blocks
from stages.core.runtime.message import Message
from stages.core.runtime.units import format_size
from stages.core.sampling import kernels
from stages.core.sampling.budget import (
    BYTES_A_LINK,
    MemoryShares,
    most_working_bytes,
    working_bytes,
)
from stages.core.sampling.features import Features
from stages.core.sampling.neighbours import NeighbourLists
from stages.core.sampling.options import Sampling
from stages.core.sampling.reply import Reply
from stages.core.sampling.requests import (
    MOST_VALID_SEEDS,
    SHARED_FILES,
    Description,
    Request,
    file_part,
)
from stages.core.storage.artifact import FileEntry, digest_of
from stages.core.storage.fields import spell_out
from stages.core.storage.npy import header_bytes
from stages.core.storage.spill import Scratch

# The pass over all nodes takes this many times the widest fan-out, since only numbers move.
_PASS_WIDENING = 4
_PASS_BLOCK_WORDS = 1 << 22
_MOST_LINKS = 1 << 28
_KEPT_SHUFFLES = 8
_SHUFFLE_STREAM, _BATCH_STREAM, _PASS_STREAM, _VALID_STREAM = 11, 12, 13, 14


def sampling_fingerprint(graph: Graph, sampling: Sampling) -> str:
    return digest_of([graph.artifact.fingerprint, spell_out(sampling, "fanout dtype")])


@contextmanager
def open_sampler(
    graph: Graph, sampling: Sampling, folder: Path, job: Job, labels: str | None = None
) -> Iterator["Sampler"]:
    """`labels` is the kind of `Target`, if the user has said which."""
    with closing(Scratch(folder)) as scratch:
        yield Sampler(graph, sampling, scratch, job, labels)


class Sampler:
    """Threads may share it."""

    def __init__(
        self, graph: Graph, sampling: Sampling, scratch: Scratch, job: Job, labels: str | None
    ) -> None:
        self._graph, self._fanout = graph, sampling.fanout
        self._nodes, self._folder, self._progress = graph.layout.nodes, scratch.folder, job.progress
        self._memory = job.memory
        # The other half is for finished batches and the shuffles.
        self._shares = MemoryShares(self._memory // 2)
        self._target, self._labels = None, {}
        if "labels" in graph.artifact.files:
            self._target = Target.of_training(path := graph.checked("labels"), graph.path, labels)
            train, valid = (self._target.read(path, each, graph.path) for each in SPLITS[:2])
            self._labels = {"train": train, "valid": valid.at_most(MOST_VALID_SEEDS)}
        self._features = Features.build(graph, sampling.dtype, scratch, job.progress)
        self._lists = NeighbourLists.of(graph, scratch, job)
        self._seeds = self._labels["train"].nodes if self._target else self._lists.linked
        if not len(self._seeds):
            raise InputError(f"{graph.path} has no labels, and only self-loops to learn from")
        self._pass_fanout = _PASS_WIDENING * max(self._fanout)
        links = min(self._pass_fanout, len(self._lists.neighbours) // self._nodes)
        rows, columns = self._features.rows, self._features.columns
        self._block = max(1, _PASS_BLOCK_WORDS // (len(rows.values) // len(rows) + links + 256))
        self._order, self._shuffling = lru_cache(_KEPT_SHUFFLES)(self._shuffle), threading.Lock()
        inherited = SeenEdges.stored_in(graph)
        seen = SeenEdges.of_graph(graph) | inherited
        self.seen_edges = seen.rows
        self._seen_file = header_bytes(seen.rows.shape, np.uint64) + seen.rows.tobytes()
        checksum = xxhash.xxh3_64_hexdigest(self._seen_file)
        entry = FileEntry(name=f"{SEEN_EDGES}.npy", size=len(self._seen_file), checksum=checksum)
        files = {**graph.artifact.files, SEEN_EDGES: entry}
        self.description = Description(
            fingerprint=sampling_fingerprint(graph, sampling),
            graph=graph.artifact.fingerprint,
            vocabulary=vocabulary_meta(graph.artifact.meta),
            files={key: files[key] for key in SHARED_FILES if key in files},
            fanout=list(sampling.fanout),
            dtype=sampling.dtype,
            typical=columns.typical.tolist(),
            rarity=[] if rows.is_dense else columns.rarity.tolist(),
            offset_columns=self._features.offset_columns,
            classes=self._target.classes if self._target else [],
            valid_seeds=len(self._labels["valid"].nodes) if self._target else 0,
            seeds=len(self._seeds),
            blocks=-(-self._nodes // self._block),
            seen={"seen": seen.meta, "inherits": bool(len(inherited.rows))},
        )

    @property
    def quality(self) -> Summary:
        features = self._features
        return {
            "task": self._target.kind if self._target else "links",
            "dtype": self.description.dtype,
            "max_error": features.max_error,
            "relative_error": features.relative_error,
        }

    def answer(self, request: Request) -> Reply:
        description = self.description
        if request.fingerprint not in (None, description.fingerprint):
            raise InputError(
                "the sampler now holds another graph, --fanout or --dtype than this run began "
                "with: restart it as it was, or train again"
            )
        if request.kind == "describe":
            return Reply(Message(description.stored))
        if request.kind == "file" and request.file == SEEN_EDGES:
            # The seen edges are smaller than one part of a file.
            content = b"" if request.index else self._seen_file
            return Reply(Message(arrays={"bytes": np.frombuffer(content, np.uint8)}))
        if request.kind == "file" and request.file in description.files:
            return Reply(file_part(self._graph.checked(request.file), request.index))
        if request.kind == "all" and request.index < description.blocks:
            with self._shares.holding(self._most_bytes(self._block, [self._pass_fanout])):
                return self._with_features(self._block_of_all(request))
        is_batch = request.kind in ("train", "valid")
        if is_batch and request.index < description.batches_an_epoch(
            request.batch_size, request.kind
        ):
            with self._shares.holding(self.most_batch_bytes(request.batch_size)):
                return self._with_features(self._batch(request))
        raise InputError(f"the sampler has no such {request.kind}")

    def most_batch_bytes(self, batch_size: int) -> int:
        """What making any one batch can take, its features apart."""
        ends = 1 if self._target else 2
        return self._most_bytes(ends * batch_size, self._fanout)

    def _most_bytes(self, seeds: int, fanout: Sequence[int]) -> int:
        return most_working_bytes(seeds, fanout, self._nodes, len(self._lists.neighbours))

    def _with_features(self, arrays: dict[str, np.ndarray]) -> Reply:
        if working_bytes(len(arrays["sources"]), len(arrays["nodes"])) > self._memory:
            self._progress.warn(
                "one batch alone takes more than the sampler's --memory: raise that, or lower "
                "--fanout or --batch-size"
            )
        if self.description.dtype != "fp32":
            arrays["scales"] = self._features.scales[arrays["nodes"]]
        if (rows := self._features.rows).is_dense:
            return Reply(Message(arrays=arrays), rows.values.reshape(-1, rows.width))
        starts, columns, values = rows.take(arrays["nodes"]).arrays
        sparse = {"feature-starts": starts, "feature-columns": columns, "features": values}
        return Reply(Message(arrays=arrays | sparse))

    def _shuffle(self, seed: int, epoch: int) -> np.ndarray:
        order = self._numbers(len(self._seeds))
        np.random.default_rng([seed, _SHUFFLE_STREAM, epoch]).shuffle(order)
        return order

    def _numbers(self, count: int) -> np.ndarray:
        """The numbers below `count`, mapped from a file if the shuffles would crowd the budget."""
        if _KEPT_SHUFFLES * 4 * count <= self._memory // 8:
            return np.arange(count, dtype=np.int32)
        with closing(Scratch(self._folder)) as scratch:
            stored = scratch.reserve((count,), np.dtype(np.int32))
            for first, stop in blocks(0, count, block_rows(4, self._memory)):
                scratch.write(stored, np.arange(first, stop, dtype=np.int32), first)
            return scratch.mapped(stored, writable=True)

    def _draw(
        self, nodes: np.ndarray, fanout: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many neighbours each node gets, and which."""
        lists, counts = self._lists, np.minimum(self._lists.degrees(nodes), fanout)
        cuts = starts_of(counts)
        need = BYTES_A_LINK * int(cuts[-1])
        if need > max(self._memory, LEAST_MEMORY) or cuts[-1] > _MOST_LINKS:
            raise InputError(
                f"one batch would take {format_size(need)} on the sampler: lower --batch-size or "
                "--fanout, or raise its --memory"
            )
        picks, address = np.empty(cuts[-1], np.int32), rng.integers(2**64, dtype=np.uint64)
        kernels.draw(lists.starts, lists.neighbours, nodes, address, cuts, picks)
        return counts, picks

    def _places_of_seeds(self, request: Request) -> np.ndarray:
        description, is_training = self.description, request.kind == "train"
        count = description.seeds if is_training else description.valid_seeds
        batches = description.batches_an_epoch(request.batch_size, request.kind)
        low, high = (count * index // batches for index in (request.index, request.index + 1))
        if not is_training:
            return np.arange(low, high)
        with self._shuffling:
            return self._order(request.seed, request.epoch)[low:high]

    def _batch(self, request: Request) -> dict[str, np.ndarray]:
        """`targets` are the seeds' labels or, for links, pairs of places in `nodes`."""
        stream = _BATCH_STREAM if request.kind == "train" else _VALID_STREAM
        rng = np.random.default_rng([request.seed, stream, request.epoch, request.index])
        chosen = self._places_of_seeds(request)
        if self._target:
            picks, targets = self._labels[request.kind].take(chosen)
        else:
            picks = self._seeds[chosen]
            picks = targets = np.stack([picks, self._draw(picks, 1, rng)[1]], axis=1).ravel()

        nodes, counts, degrees, sources = np.zeros(0, np.int32), [0], [], []
        for fanout in self._fanout:
            nodes = self._extend(nodes, picks)
            drawn, picks = self._draw(nodes[counts[-1] :], fanout, rng)
            counts.append(len(nodes))
            degrees.append(drawn)
            sources.append(picks)
        nodes = self._extend(nodes, picks)
        return {
            "nodes": nodes,
            "counts": np.array([*counts[1:], len(nodes)], np.int32),
            "starts": starts_of(np.concatenate(degrees), np.int32),
            "sources": np.concatenate(sources),
            "targets": targets,
        }

    def _extend(self, known: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """`known` and the new ones among `picks`, which become places in the result."""
        nodes = np.empty(min(self._nodes, len(known) + len(picks)), np.int32)
        table = np.zeros(2 << math.ceil(math.log2(len(nodes))), np.int32)
        count = kernels.number(known.copy(), nodes, 0, table)
        return nodes[: kernels.number(picks, nodes, count, table)]

    def _block_of_all(self, request: Request) -> dict[str, np.ndarray]:
        """Here `sources` are the graph's own numbers, since the trainer goes layer by layer."""
        first = request.index * self._block
        nodes = np.arange(first, min(self._nodes, first + self._block), dtype=np.int32)
        rng = np.random.default_rng([request.seed, _PASS_STREAM])
        counts, picks = self._draw(nodes, self._pass_fanout, rng)
        return {
            "nodes": nodes,
            "starts": starts_of(counts, np.int32),
            "sources": picks,
        }
