"""PyTorch Geometric's GraphSAGE, from a node set's files to its scores, in the peers' environment.

Usage: pyg_runner.py FOLDER SEED OUT. Row i of the NPY file OUT has node i's probabilities. It
trains on the whole graph at once, by a sparse matrix, and keeps the epoch that validates best.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import torch
from torch.nn import functional
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

HIDDEN, LAYERS, MOST_EPOCHS, PATIENCE = 64, 2, 300, 50
TABS = pyarrow.csv.ParseOptions(delimiter="\t")


def read_edges(folder: Path) -> torch.Tensor:
    path = next(folder.glob("edges.*"))
    if ".csv" in path.name:
        table = pyarrow.csv.read_csv(path)
    else:
        unnamed = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
        table = pyarrow.csv.read_csv(path, unnamed, TABS)
    return torch.from_numpy(np.stack([column.to_numpy() for column in table.columns]))


def read_features(folder: Path) -> torch.Tensor:
    table = pq.read_table(folder / "features.parquet")
    rows = table["features"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return torch.from_numpy(rows[table["node"].cast("int64").to_numpy().argsort()])


def main(folder: Path, seed: int, out: str) -> None:
    torch.manual_seed(seed)
    features = read_features(folder)
    links = to_torch_csr_tensor(to_undirected(read_edges(folder)), size=len(features))
    labels = pyarrow.csv.read_csv(folder / "labels.tsv", parse_options=TABS)
    classes, numbers = np.unique(labels["label"].to_numpy(), return_inverse=True)
    (train, train_truth), (valid, valid_truth) = (
        (torch.tensor(labels["node"].to_numpy()[rows]), torch.tensor(numbers[rows]))
        for rows in (labels["split"].to_numpy() == split for split in ("train", "valid"))
    )
    is_wide = features.shape[1] > HIDDEN
    model = GraphSAGE(features.shape[1], HIDDEN, LAYERS, len(classes), 0.5 if is_wide else 0.1)
    adam = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4 if is_wide else 0)
    best, best_epoch = (0.0, 0.0), 0
    for epoch in range(MOST_EPOCHS):
        adam.zero_grad()
        functional.cross_entropy(model.train()(features, links)[train], train_truth).backward()
        adam.step()
        with torch.no_grad():
            scores = model.eval()(features, links)
        accuracy = float((scores[valid].argmax(1) == valid_truth).float().mean())
        loss = float(functional.cross_entropy(scores[valid], valid_truth))
        # Two classes are scored by AUC, which follows the loss more closely than the accuracy.
        if (merit := (accuracy * (len(classes) > 2), -loss)) > best or not epoch:
            best, best_epoch, kept = merit, epoch, scores
        elif epoch - best_epoch >= PATIENCE:
            break
    np.save(out, kept.softmax(1).numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
