"""Drive PyTorch-BigGraph. This file runs in the peer's own environment, without gemb.

usage: pbg_runner.py import|train|import+train|dump WORK_DIR SETTINGS_JSON [EDGES.tsv]
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from torchbiggraph.config import ConfigSchema
from torchbiggraph.converters.importers import TSVEdgelistReader, convert_input_data
from torchbiggraph.train_cpu import TrainingCoordinator


def configure(work: Path, settings: dict[str, Any]) -> Any:
    """The peer's own FB15k example, with `settings` on top."""
    typed = settings.pop("typed", True)
    operator = "complex_diagonal" if typed else "none"
    head, tail = ("head", "tail") if settings.pop("bipartite", False) else ("all", "all")
    entity = {"num_partitions": 1}
    return ConfigSchema.from_dict(
        {
            "entity_path": str(work / "entities"),
            "edge_paths": [str(work / "edges")],
            "checkpoint_path": str(work / "model"),
            "entities": {head: entity, tail: entity},
            "relations": [{"name": "all", "lhs": head, "rhs": tail, "operator": operator}],
            "dynamic_relations": typed,
            "dimension": 400,
            "global_emb": False,
            "comparator": "dot",
            "num_uniform_negs": 1000,
            "loss_fn": "softmax",
            "lr": 0.1,
            "eval_fraction": 0.0,
            "hogwild_delay": 0.0,
            **settings,
        }
    )


def import_edges(config: Any, edges: Path) -> None:
    typed = config.dynamic_relations
    convert_input_data(
        config.entities,
        config.relations,
        config.entity_path,
        config.edge_paths,
        [edges],
        TSVEdgelistReader(0, 2, 1) if typed else TSVEdgelistReader(0, 1),
        dynamic_relations=typed,
    )


def train(config: Any) -> None:
    """Print the clock and the edge count as each bucket ends."""
    coordinator = TrainingCoordinator(config)
    train_bucket = coordinator._coordinate_train

    def reporting(*arguments: Any) -> Any:
        stats = train_bucket(*arguments)
        print(json.dumps({"clock": time.time(), "edges": stats.count}), flush=True)
        return stats

    coordinator._coordinate_train = reporting
    coordinator.train()
    coordinator.close()


def dump(config: Any, work: Path) -> None:
    """Write each stored epoch as NPZ, forward relations first as gemb stores them."""
    for path in (work / "model").rglob("model.v*.h5"):
        version, arrays = path.suffixes[0], {}
        for entity in config.entities:
            with h5py.File(path.with_name(f"embeddings_{entity}_0{version}.h5")) as stored:
                arrays[entity] = stored["embeddings"][...]
        if config.dynamic_relations:
            with h5py.File(path) as stored:
                operators = stored["model/relations/0/operator"]
                arrays["relations"] = np.block(
                    [
                        [operators[side]["real"][...], operators[side]["imag"][...]]
                        for side in ("lhs", "rhs")
                    ]
                )
        np.savez(work / f"epoch-{version[2:]}.npz", **arrays)


def main() -> None:
    action, work = sys.argv[1], Path(sys.argv[2])
    settings = json.loads(sys.argv[3])
    config = configure(work, settings)
    if "import" in action:
        import_edges(config, Path(sys.argv[4]))
    if "train" in action:
        train(config)
    if action == "dump":
        dump(config, work)


if __name__ == "__main__":
    main()
