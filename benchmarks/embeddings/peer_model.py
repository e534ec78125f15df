"""Score PyTorch-BigGraph's vectors with gemb's evaluator, so that both are judged alike."""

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
from stages.core.scores.held_out import Protocol
from stages.core.scores.validation import default_metric, validate
from stages.core.storage.artifact import Artifact


@dataclass(frozen=True)
class _ArrayModel(Model):
    nodes: np.ndarray
    relations: np.ndarray

    def read(self, start: int, stop: int, content: str = "vectors") -> np.ndarray:
        return self.nodes[start:stop]

    def take(self, nodes: np.ndarray, content: str = "vectors") -> np.ndarray:
        return self.nodes[nodes]

    def trained(self, nodes: np.ndarray) -> np.ndarray:
        return self.nodes[nodes].any(axis=1)

    def read_whole(self, key: str) -> np.ndarray:
        return self.relations


def validation_score(model: Model, graph: Graph) -> float:
    """MRR, or Recall@20 for users and items, on all validation edges and against all nodes."""
    with open_team(machine_threads()) as team:
        protocol = Protocol.choose(graph, "valid", "full")
        return validate(model, graph, default_metric(graph), team, 1 << 32, protocol)


def peer_model(work: Path, epoch: int, graph: Graph) -> Model:
    def names(file: str) -> pa.Array:
        return pa.array(json.loads((work / "entities" / file).read_text()))

    stored = dict(np.load(work / f"epoch-{epoch}.npz"))
    entities = ("head", "tail") if graph.signatures.is_log else ("all",)
    # The peer imports training edges alone, so a node that only held-out edges name stays 0.
    nodes = np.zeros((graph.layout.nodes, stored[entities[0]].shape[1]), np.float32)
    for side, entity in enumerate(entities):
        nodes[graph.names.find(names(f"entity_names_{entity}_0.json"), side)] = stored[entity]
    score, relations = "dot", np.zeros((2, 0), np.float32)
    if "relations" in stored:
        rows = rows_in(graph.relation_names, names("dynamic_rel_names.json"))
        score, relations = "complex", stored["relations"][np.concatenate([rows, rows + len(rows)])]
    meta = {**graph.artifact.meta, "model": score, "score": score, "dim": nodes.shape[1]}
    return _ArrayModel(Artifact(work, {"meta": meta, "files": {}}), nodes, relations)
