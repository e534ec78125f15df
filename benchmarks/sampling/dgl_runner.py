"""Runs in DGL's environment: its sampler and GraphBolt's, timed with the gathering of features."""

import json
import os
import sys
from typing import Any

import numpy as np
import torch
from batch_timer import time_batches

# Otherwise DGL picks one, says so on stdout, and writes that into the home directory.
os.environ["DGLBACKEND"] = "pytorch"

import dgl
from dgl import graphbolt


def sampling(path: str, batches: int) -> dict[str, Any]:
    """Time each sampler with torch's own threads, and with two loader processes."""
    arrays, results = np.load(path), {}
    features, starts = torch.from_numpy(arrays["features"]), torch.from_numpy(arrays["starts"])
    neighbours, seeds = torch.from_numpy(arrays["neighbours"]), torch.from_numpy(arrays["seeds"])

    graph = dgl.graph(("csc", (starts, neighbours.long(), [])))
    # This sampler lists the last hop first.
    sampler = dgl.dataloading.NeighborSampler([10, 25])
    for workers in (0, 2):
        loader = dgl.dataloading.DataLoader(
            graph, seeds, sampler, batch_size=512, shuffle=False, num_workers=workers
        )
        rows = (features.index_select(0, nodes) for nodes, _, _ in loader)
        results[f"DGL, {workers} workers"] = time_batches(rows, batches)

    fused = graphbolt.fused_csc_sampling_graph(starts, neighbours)
    table = graphbolt.TorchBasedFeature(features)
    store = graphbolt.BasicFeatureStore({("node", None, "x"): table})
    for workers in (0, 2):
        items = graphbolt.ItemSampler(graphbolt.ItemSet(seeds.int(), "seeds"), 512, shuffle=False)
        pipe = items.sample_neighbor(fused, [25, 10]).fetch_feature(store, ["x"])
        rows = (each.node_features["x"] for each in graphbolt.DataLoader(pipe, workers))
        results[f"GraphBolt, {workers} workers"] = time_batches(rows, batches)
    return results


if __name__ == "__main__":
    print(json.dumps({"result": sampling(sys.argv[1], int(sys.argv[2]))}))
