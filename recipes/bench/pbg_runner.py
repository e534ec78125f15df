"""Drive PyTorch-BigGraph. This file runs in the peer's own environment, without gemb.

usage: pbg_runner.py import|train|dump WORK_DIR SETTINGS_JSON [EDGES.tsv]
"""

import json
import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from torchbiggraph.config import ConfigSchema
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.train import train_and_report_stats


def configure(work: Path, settings: dict[str, Any]) -> Any:
    """The peer's own FB15k example, with `settings` on top."""
    typed = settings.pop("typed", True)
    operator = "complex_diagonal" if typed else "none"
    return ConfigSchema.from_dict(
        {
            "entity_path": str(work / "entities"),
            "edge_paths": [str(work / "edges")],
            "checkpoint_path": str(work / "model"),
            "entities": {"all": {"num_partitions": settings.pop("partitions", 1)}},
            "relations": [{"name": "all", "lhs": "all", "rhs": "all", "operator": operator}],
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
        lhs_col=0,
        rhs_col=2 if typed else 1,
        rel_col=1 if typed else None,
        dynamic_relations=typed,
    )


def train(config: Any, buckets: int | None) -> None:
    """Print the clock and the edge count as each bucket ends, for all or the first `buckets`."""
    for _, _, stats, _ in islice(train_and_report_stats(config), buckets):
        print(json.dumps({"clock": time.time(), "edges": stats.count}), flush=True)


def dump(config: Any, work: Path) -> None:
    """Write each preserved epoch as NPZ, forward relations first as gemb stores them."""
    for epoch in range(1, config.num_epochs + 1):
        folder = work / "model" / f"epoch_{epoch}"
        with h5py.File(next(folder.glob("embeddings_all_0*.h5"))) as stored:
            nodes = stored["embeddings"][...]
        with h5py.File(next(folder.glob("model*.h5"))) as stored:
            operators = stored["model/relations/0/operator"]
            relations = [
                np.hstack([operators[side]["real"][...], operators[side]["imag"][...]])
                for side in ("lhs", "rhs")
            ]
        np.savez(work / f"epoch-{epoch}.npz", nodes=nodes, relations=np.vstack(relations))


def main() -> None:
    action, work = sys.argv[1], Path(sys.argv[2])
    settings = json.loads(sys.argv[3])
    buckets = settings.pop("buckets", None)
    config = configure(work, settings)
    if action == "import":
        import_edges(config, Path(sys.argv[4]))
    elif action == "train":
        train(config, buckets)
    else:
        dump(config, work)


if __name__ == "__main__":
    main()
