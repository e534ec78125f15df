"""Runs in the peers' environment: PyTorch Geometric's sampler, timed."""

import json
import sys
from typing import Any

import numpy as np
import torch
from batch_timer import time_batches
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader


def _graph(path: str) -> tuple[Data, Any]:
    arrays = np.load(path)
    targets = np.repeat(np.arange(len(arrays["features"])), np.diff(arrays["starts"]))
    links = torch.from_numpy(np.stack([arrays["neighbours"].astype(np.int64), targets]))
    return Data(x=torch.from_numpy(arrays["features"]), edge_index=links), arrays


def sampling(path: str, batches: int) -> dict[str, Any]:
    """Time the sampler with torch's own threads, and with two loader processes."""
    (graph, arrays), results = _graph(path), {}
    seeds = torch.from_numpy(arrays["seeds"])
    for workers in (0, 2):
        loader = NeighborLoader(
            graph, [25, 10], seeds, batch_size=512, is_sorted=True, num_workers=workers
        )
        results[f"PyG, {workers} workers"] = time_batches((each.x for each in loader), batches)
    return results


if __name__ == "__main__":
    print(json.dumps({"result": sampling(sys.argv[1], int(sys.argv[2]))}))
