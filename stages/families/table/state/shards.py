"""The files of a model in training: how each begins, and which version of it is the newest."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.layout import Shard
from stages.core.graph.model import is_sound
from stages.core.runtime import memory
from stages.core.storage.artifact import FileEntry
from stages.core.storage.checksums import FileCheck
from stages.core.storage.npy import NpyReader, NpyWriter, load_checked
from stages.core.storage.store import Output
from stages.families.common.record import diverged
from stages.families.table.settings import Settings
from stages.families.table.streams import Stream

# Vectors, and their Adagrad state.
Learned = tuple[np.ndarray, np.ndarray]


def _noise(rng: np.random.Generator, shape: tuple[int, int], scale: float) -> np.ndarray:
    """Uniform, since that is several times quicker to draw than normal."""
    noise = rng.random(shape, np.float32)
    noise -= np.float32(0.5)
    noise *= np.float32(scale * 12**0.5)
    return noise


def start_blocks(settings: Settings, graph: Graph, shard: Shard) -> Iterator[Learned]:
    """A shard's rows as they are before any training."""
    rng = np.random.default_rng([settings.seed, Stream.NODE_START, shard.type, shard.partition])
    centre = settings.centres(graph)[shard.type]
    # Four arrays of a block's size are alive at once.
    for start, stop in memory.blocks(0, shard.size, memory.block_rows(16 * settings.dim)):
        rows = stop - start
        vectors = _noise(rng, (rows, settings.dim), settings.score.start_scale)
        vectors += centre
        yield vectors, np.zeros((rows, settings.accumulators), np.float32)


def adapt_state(state: np.ndarray, width: int) -> np.ndarray:
    """Adagrad's sums for each element as one for each row, or the other way round."""
    if state.shape[1] == width:
        return state
    return np.repeat(state.mean(axis=1, keepdims=True), width, axis=1)


def start_relations(settings: Settings, graph: Graph) -> Learned:
    rng = np.random.default_rng([settings.seed, Stream.RELATION_START])
    vectors = _noise(rng, settings.relation_shape(graph), settings.score.relation.start_scale)
    return vectors, np.zeros_like(vectors)


class ShardFiles:
    """A changed shard goes to the work folder, so that committed files are never overwritten."""

    def __init__(
        self, output: Output, graph: Graph, settings: Settings, entries: dict[str, FileEntry]
    ) -> None:
        self._output, self._graph, self._settings = output, graph, settings
        self.entries, self.layout, self.progress = entries, graph.layout, output.progress
        # Where in the work folder new files go.
        self.folder = ""

    def has(self, shard: Shard) -> bool:
        return shard.key("vectors") in self.entries

    def read(self, shard: Shard, vectors: np.ndarray, state: np.ndarray) -> int:
        """Returns the bytes read. A shard that was never written comes from the seed."""
        if self.has(shard):
            self.load(shard.key("vectors"), vectors)
            self.load(shard.key("state"), state)
            return vectors.nbytes + state.nbytes
        row = 0
        for block in start_blocks(self._settings, self._graph, shard):
            rows = slice(row, row := row + len(block[0]))
            vectors[rows], state[rows] = block
        return 0

    def take(self, shard: Shard, rows: np.ndarray) -> np.ndarray:
        """A few vectors. A shard that was never written counts as zeros."""
        out = np.zeros((len(rows), self._settings.dim), np.float32)
        if self.has(shard):
            with NpyReader(self._output.locate(self.entries[shard.key("vectors")])) as reader:
                for at, row in enumerate(rows.tolist()):
                    reader.read_into(out[at], row)
        return out

    def load(self, key: str, out: np.ndarray) -> None:
        entry = self.entries[key]
        load_checked(self._output.locate(entry), entry["checksum"], out)

    def reader(self, key: str) -> NpyReader:
        """It checks the file as it is read."""
        entry = self.entries[key]
        path = self._output.locate(entry)
        return NpyReader(path, FileCheck(path, entry["size"], entry["checksum"]))

    def blocks(self, shard: Shard) -> Iterator[tuple[int, Learned]]:
        """A shard's rows, each block with its first node."""
        first = shard.start
        for block in (
            self._stored_blocks(shard)
            if self.has(shard)
            else start_blocks(self._settings, self._graph, shard)
        ):
            yield first, block
            first += len(block[0])

    def _stored_blocks(self, shard: Shard) -> Iterator[Learned]:
        with self.reader(shard.key("vectors")) as vectors, self.reader(shard.key("state")) as state:
            for span in memory.blocks(0, shard.size, memory.block_rows(16 * self._settings.dim)):
                yield vectors.read(*span), state.read(*span)

    def rewrite(self, shard: Shard, change: Callable[[int, Learned], Learned]) -> None:
        """Change a shard a block at a time. Files that no commit names make way, and then go."""
        keys = [key for key in map(shard.key, ("vectors", "state")) if key in self.entries]
        earlier, drafts = ShardFiles(self._output, self._graph, self._settings, {}), []
        for key in keys:
            earlier.entries[key] = entry = self.entries[key]
            if (path := self._output.locate(entry)).is_relative_to(self._output.work):
                drafts.append(path.replace(path.with_stem(f"earlier-{path.stem}")))
                name = str(drafts[-1].relative_to(self._output.work))
                earlier.entries[key] = self._output.stage(name, entry["checksum"])
        self.write(shard, (change(*each) for each in earlier.blocks(shard)))
        for key in keys:
            earlier.drop(key)
        for path in drafts:
            path.unlink()

    def drop(self, key: str) -> None:
        if key in self.entries:
            self._output.unstage(self.entries.pop(key))

    def write_array(self, key: str, array: np.ndarray) -> None:
        self.entries[key] = self._output.stage_array(str(Path(self.folder, key)), array)

    def write(self, shard: Shard, blocks: Iterable[Learned]) -> None:
        widths = self._settings.dim, self._settings.accumulators
        keys = shard.key("vectors"), shard.key("state")
        self._write(keys, [(shard.size, width) for width in widths], blocks)

    def write_relations(self, table: Learned) -> None:
        self._write(("relation-vectors", "relation-state"), [each.shape for each in table], [table])

    def _write(
        self, keys: tuple[str, str], shapes: list[tuple[int, ...]], blocks: Iterable[Learned]
    ) -> None:
        for key in keys:
            self.drop(key)
        names = [Path(self.folder, f"{key}.npy") for key in keys]
        paths = [self._output.work / name for name in names]
        with (
            NpyWriter(paths[0], shapes[0], np.float32) as vector_file,
            NpyWriter(paths[1], shapes[1], np.float32) as state_file,
        ):
            for vectors, state in blocks:
                if not is_sound(vectors):
                    raise diverged("a vector overflowed", self._settings.lr)
                vector_file.append(vectors)
                state_file.append(state)
        for key, name, file in zip(keys, names, (vector_file, state_file), strict=True):
            self.entries[key] = self._output.stage(str(name), file.checksum)
