"""An embedding for every node, a layer at a time, so that each node's features move only once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stages.core.runtime.message import Message
from stages.core.storage.spill import Scratch, Stored
from stages.families.sage.network import Network, neighbour_means


class _Block(NamedTuple):
    rows: slice
    starts: Stored
    sources: Stored


@torch.no_grad()
def embed_all(
    network: Network, blocks: Iterable[Message], shape: tuple[int, int], scratch: Scratch
) -> Iterator[np.ndarray]:
    """In the nodes' order. A mean commutes with a layer's product, so that goes first."""
    network.eval()
    own, others, next_others = (scratch.reserve(shape, np.dtype(np.float32)) for _ in range(3))

    def store(depth: int, rows: slice, inputs: Tensor, for_others: Stored) -> None:
        for stored, part in zip(
            (own, for_others), network.project(depth, inputs, inputs), strict=True
        ):
            scratch.write(stored, part.cpu().numpy(), rows.start)

    links, row = [], 0
    for block in blocks:
        rows = slice(row, row := row + len(block.arrays["nodes"]))
        store(0, rows, network.features(block), others)
        links.append(
            _Block(rows, *(scratch.put(block.arrays[key]) for key in ("starts", "sources")))
        )
    for depth in range(len(network.layers)):
        table = torch.from_numpy(scratch.mapped(others, writable=True))
        for rows, starts, sources in links:
            cuts, picks = (torch.from_numpy(scratch.get(each)) for each in (starts, sources))
            sums = neighbour_means(table, cuts, picks).numpy()
            sums += scratch.gather([own], [rows.start], [rows.stop])
            if depth + 1 == len(network.layers):
                yield sums
            else:
                inputs = network.activate(depth, network.on_device(sums))
                store(depth + 1, rows, inputs, next_others)
        others, next_others = next_others, others
