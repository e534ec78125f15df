"""Runs in the peers' environment: PyTorch Geometric's GraphSAGE, or its sampler, timed."""

import json
import sys
from typing import Any

import numpy as np
import torch
from batch_timer import time_batches
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE


def _graph(path: str) -> tuple[Data, Any]:
    arrays = np.load(path)
    targets = np.repeat(np.arange(len(arrays["features"])), np.diff(arrays["starts"]))
    links = torch.from_numpy(np.stack([arrays["neighbours"].astype(np.int64), targets]))
    return Data(x=torch.from_numpy(arrays["features"]), edge_index=links), arrays


def accuracy(path: str, settings: dict[str, Any]) -> list[float]:
    """gemb's network, optimizer and schedule, with each seed's test accuracy."""
    graph, arrays = _graph(path)
    train, test, labels = (torch.from_numpy(arrays[key]) for key in ("train", "test", "labels"))
    loader = NeighborLoader(graph, [25, 10], train, batch_size=512, shuffle=True, is_sorted=True)
    results = []
    for seed in range(5):
        torch.manual_seed(seed)
        network = GraphSAGE(graph.x.shape[1], settings["dim"], 2, dropout=settings["dropout"])
        head = torch.nn.Linear(settings["dim"], int(labels.max()) + 1)
        named = [*network.named_parameters(), *head.named_parameters()]
        parameters = [
            {
                "params": [each],
                **({"weight_decay": settings["own_decay"]} if "lin_r" in name else {}),
            }
            for name, each in named
        ]
        adam = torch.optim.Adam(parameters, settings["lr"], weight_decay=settings["weight_decay"])
        fall = torch.optim.lr_scheduler.LinearLR(adam, 1, 0, settings["epochs"] * len(loader))
        for _ in range(settings["epochs"]):
            for batch in loader:
                scores = head(network(batch.x, batch.edge_index)[: batch.batch_size])
                adam.zero_grad()
                torch.nn.functional.cross_entropy(
                    scores, labels[batch.n_id[: len(scores)]]
                ).backward()
                adam.step()
                fall.step()
        with torch.no_grad():
            guesses = head(network.eval()(graph.x, graph.edge_index)).argmax(dim=1)
        results.append(float((guesses[test] == labels[test]).float().mean()))
    return results


def sampling(path: str, batches: int) -> dict[str, Any]:
    """With torch's own threads, and with two loader processes."""
    (graph, arrays), results = _graph(path), {}
    seeds = torch.from_numpy(arrays["seeds"])
    for workers in (0, 2):
        loader = NeighborLoader(
            graph, [25, 10], seeds, batch_size=512, is_sorted=True, num_workers=workers
        )
        results[f"PyG, {workers} workers"] = time_batches((each.x for each in loader), batches)
    return results


if __name__ == "__main__":
    action: Any = {"accuracy": accuracy, "sampling": sampling}[sys.argv[1]]
    print(json.dumps({"result": action(sys.argv[2], json.loads(sys.argv[3]))}))
