"""A vector for every node after training, from the features and neighbours that a sampler sends."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from stages.core.runtime.errors import GembError
from stages.core.runtime.job import Job
from stages.core.runtime.memory import block_rows, blocks, working_memory
from stages.core.runtime.message import Message
from stages.core.runtime.threads import open_team
from stages.core.storage.spill import Scratch, Stored
from stages.families.sage.layers import ForwardPass, Layers
from stages.families.sage.network import features_of
from stages.families.sage.products import mean_matrix, product


def embed_all(
    layers: Layers,
    messages: Iterable[Message],
    nodes: int,
    overflow: GembError,
    scratch: Scratch,
    job: Job,
) -> Iterator[np.ndarray]:
    """The vectors in the nodes' order. Each message comes once, and its links are kept on disk."""
    forward = ForwardPass(layers, nodes, nodes, scratch, working_memory(job.memory))
    rows = block_rows(4 * max(layers.dense_width, layers.dim), job.memory)
    spilled: dict[int, tuple[Stored, Stored]] = {}

    def parts() -> Iterator[tuple[dict[str, np.ndarray], int, int]]:
        for message in messages:
            for start, stop in blocks(0, len(message.arrays["nodes"]), rows):
                yield message.arrays, start, stop

    def receive(part: tuple[dict[str, np.ndarray], int, int]) -> slice:
        arrays, start, stop = part
        first, starts = int(arrays["nodes"][start]), arrays["starts"][start : stop + 1]
        sources = arrays["sources"][starts[0] : starts[-1]]
        spilled[first] = scratch.put(starts - starts[0]), scratch.put(sources)
        features = features_of(arrays, layers.width, np.arange(start, stop))
        forward.feed(block := slice(first, first + stop - start), features)
        return block

    def means(block: slice, table: np.ndarray) -> np.ndarray:
        """torch's kernel is several times quicker than scipy's, which `gemb embed` has to use."""
        starts, sources = map(scratch.get, spilled[block.start])
        return product(mean_matrix(starts, sources, nodes), torch.from_numpy(table)).numpy()

    # The team's threads take a block each.
    torch.set_num_threads(1)
    with open_team(job.threads) as team:
        targets = list(team.map(receive, parts()))
        vectors = forward.finish(lambda _: targets, means, overflow, team, job.progress)
    return (vectors[block] for block in targets)
