"""Score PyTorch-BigGraph's vectors with gemb's ranker, so that both are judged alike."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.names import rows_in
from stages.core.runtime.job import machine_threads
from stages.core.runtime.threads import open_team
from stages.core.scores.validation import validate
from stages.core.storage.artifact import Artifact


@dataclass(frozen=True)
class _ArrayModel(Model):
    nodes: np.ndarray
    relations: np.ndarray

    def read(self, start: int, stop: int, content: str = "vectors") -> np.ndarray:
        return self.nodes[start:stop]

    def take(self, nodes: np.ndarray) -> np.ndarray:
        return self.nodes[nodes]

    def read_whole(self, key: str) -> np.ndarray:
        return self.relations


def peer_validation_mrr(work: Path, epoch: int, graph_path: Path) -> float:
    graph = Graph.open(graph_path)

    def names(file: str) -> pa.Array:
        return pa.array(json.loads((work / "entities" / file).read_text()))

    with np.load(work / f"epoch-{epoch}.npz") as stored:
        peer_nodes, peer_relations = stored["nodes"], stored["relations"]
    # The peer imports training edges alone, so a node that only held-out edges name stays 0.
    nodes = np.zeros((graph.layout.nodes, peer_nodes.shape[1]), np.float32)
    nodes[graph.names.find(names("entity_names_all_0.json"), 0)] = peer_nodes
    rows = rows_in(graph.relation_names, names("dynamic_rel_names.json"))
    relations = peer_relations[np.concatenate([rows, rows + len(rows)])]
    meta = {**graph.artifact.meta, "model": "complex", "dim": nodes.shape[1]}
    model = _ArrayModel(Artifact(work, {"meta": meta}), nodes, relations)
    with open_team(machine_threads()) as team:
        return validate(model, graph, "mrr", team, 1 << 32)
