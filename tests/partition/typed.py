"""Writing small typed inputs, and reading typed graphs with no gemb code."""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.support import ROOT, file_of, relation_names

FILMS, MEDICINE = ROOT / "sample_data" / "films", ROOT / "sample_data" / "medicine"


def write(name, text):
    """` / ` separates lines, and `→` is a tab."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text.replace(" / ", "\n").replace("→", "\t") + "\n")
    return name


def node_table(folder):
    return pd.read_parquet(file_of(folder, "nodes"))


def typed_ids(folder):
    table = node_table(folder)
    return (table["type"] + ":" + table["node"]).tolist()


def typed_edges(graph, split="train"):
    """Each like `user:1 rates film:2`."""
    nodes, relations = typed_ids(graph), relation_names(graph)
    edges = np.load(file_of(graph, split))
    return sorted(
        f"{nodes[head]} {relations[relation]} {nodes[tail]}" for head, relation, tail in edges
    )
