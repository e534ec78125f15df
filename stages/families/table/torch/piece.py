"""A piece's edges on the device, which shuffles them and draws their negatives.

It finds the order of `chunks.shuffled` and the rows of `negatives.draw_step`, many steps at once.
torch lacks arithmetic on uint64, so the hashes are int64 with the same bits.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from stages.core.storage.hashing import SCRAMBLE_FACTORS, STRIDE
from stages.families.table.batches import Batch
from stages.families.table.chunks import HASH_BITS, pairs_of
from stages.families.table.negatives import NO_ROW, Source
from stages.families.table.torch.device import Device
from stages.families.table.torch.objective import Inputs

# So many steps share the launches of the small kernels that draw.
DRAWN_STEPS = 16
_STRIDE, _FIRST_FACTOR, _SECOND_FACTOR = np.array([STRIDE, *SCRAMBLE_FACTORS]).view("i8").tolist()


def _shifted(bits: Tensor, count: int) -> Tensor:
    return (bits >> count) & (2 ** (64 - count) - 1)


def _scramble(state: Tensor) -> Tensor:
    state = (state ^ _shifted(state, 30)) * _FIRST_FACTOR
    state = (state ^ _shifted(state, 27)) * _SECOND_FACTOR
    return state ^ _shifted(state, 31)


def _below(limit: Tensor, bits: Tensor) -> Tensor:
    return ((bits & 0xFFFFFFFF) * limit) >> 32


def _take(values: Tensor, places: Tensor) -> Tensor:
    """A place past the end belongs to padding, whose value is not used."""
    return values[..., places.clamp(max=values.shape[-1] - 1)]


class DevicePiece:
    def __init__(self, source: Source, degrees: Tensor, chunk_edges: int, device: Device) -> None:
        """`degrees` is the device's copy of the source's."""
        self.source, self._degrees, self._device = source, degrees, device
        self._within_chunk = torch.arange(chunk_edges, device=device.name)
        self.edges = [self._send(each) for each in source[:3]]
        if source.shuffle_key:
            order = self._order()
            self.edges = [each[..., order] for each in self.edges]
        self._chunks, self._pool = self._send(source.chunks), self._send(source.pool)
        self._whole_rows = self._send(np.append(source.whole_rows, NO_ROW))
        self._slot_ranges = self._send(source.slot_ranges)
        pool_starts, whole_starts = source.pool_starts, source.whole_starts
        by_class = [
            *(pool_starts[:-1], np.diff(pool_starts), source.pool_hubs - pool_starts[:-1]),
            *source.hub_ranges.T,
            *(whole_starts[:-1], np.diff(whole_starts), source.type_sizes, source.type_degrees),
        ]
        self._by_class = self._send(np.array(by_class, np.int64))

    def inputs(self, batches: Sequence[Batch]) -> Iterator[Inputs]:
        # One copy for all, since each makes the host wait for the device.
        steps = self._send(np.array([batch.step for batch in batches]))
        rates = self._send(np.array([[[batch.lr], [batch.n3]] for batch in batches], np.float32))
        for numbers, own in zip(steps.split(DRAWN_STEPS), rates.split(DRAWN_STEPS), strict=True):
            yield from map(Inputs, *self._draw(numbers), own[:, 0], own[:, 1])

    def _send(self, array: np.ndarray) -> Tensor:
        return self._device.copy_of(torch.from_numpy(array))

    def _order(self) -> Tensor:
        count = len(self.source.weights)
        pairs, sizes = map(self._send, pairs_of(self.source.chunks))
        pairs = pairs.repeat_interleave(sizes, output_size=count)
        places = torch.arange(count, device=self._device.name)
        hashes = _scramble(places + self.source.shuffle_key + _STRIDE) & (2**HASH_BITS - 1)
        picks = (pairs << HASH_BITS | hashes).argsort(stable=True)
        return places.index_copy_(0, pairs.argsort(stable=True), picks)

    def _draw(self, steps: Tensor) -> list[Tensor]:
        """The first six of `Inputs`, with a first axis of steps."""
        chunks = self._chunks[steps]
        starts, stops, heads, tails = chunks[..., None].unbind(2)
        sets = []
        for end, room in enumerate(np.diff(self.source.set_starts).tolist()):
            if room:
                # Where both ends have one class, the first set fills the second's room too.
                streams = 2 * starts + end * (heads != tails)
                rows, corrections = self._negatives(tails if end else heads, streams, room)
                sets.append((rows.masked_fill(starts == stops, NO_ROW), corrections))
        places = starts + self._within_chunk
        ends, relations, weights = (_take(each, places) for each in self.edges)
        padding = places >= stops
        return [
            torch.cat([*(rows for rows, _ in sets), *ends.masked_fill(padding, NO_ROW)], -1).int(),
            torch.cat([corrections for _, corrections in sets], -1),
            relations.masked_fill(padding, 0),
            weights.masked_fill(padding, 0),
            (steps[:, None] + torch.arange(chunks.shape[1], device=steps.device)) % 2,
            chunks[..., 2:],
        ]

    def _negatives(self, classes: Tensor, streams: Tensor, room: int) -> tuple[Tensor, Tensor]:
        source, own = self.source, self._by_class[:, classes]
        pool_start, pool_size, others, first_hub, hubs, first_whole, whole, size, degree = own
        draws = torch.arange(room, device=classes.device)
        by_degree = round(source.degree_fraction * source.negatives)
        state = _scramble(streams + int(source.address.view(np.int64))) + (draws + 1) * _STRIDE
        bits, is_by_degree = _scramble(state), draws < by_degree

        among = torch.where(is_by_degree, pool_size, others)
        rows = _take(self._pool, pool_start + _below(among, bits >> 32)).long()
        slots = (rows // source.slot_rows).clamp(max=self._slot_ranges.shape[1] - 1)
        first_row, count = self._slot_ranges[classes, slots].unbind(-1)
        near = first_row + _below(count, bits)
        takes_hub = (hubs > 0) & ((others == 0) | (self._degrees[near] < 0))
        near = torch.where(takes_hub, first_hub + _below(hubs, _scramble(bits) >> 32), near)
        rows = torch.where(is_by_degree, rows, near)
        expected = (source.negatives - by_degree) / size + by_degree * self._degrees[rows] / degree

        rows = torch.where(whole > 0, _take(self._whole_rows, first_whole + draws), rows)
        expected = torch.where(whole > 0, whole / size, expected)
        padding = draws >= torch.where(whole > 0, whole, source.negatives)
        return rows.masked_fill(padding, NO_ROW), -expected.log()
