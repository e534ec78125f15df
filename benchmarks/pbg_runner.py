"""Drive PyTorch-BigGraph. This file runs in the peer's own environment, without gemb.

usage: pbg_runner.py import|adopt|train|dump WORK_DIR SETTINGS_JSON [EDGES.tsv|GRAPH]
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


def adopt(config: Any, graph: Path) -> None:
    """Store a plain GRAPH's own partitions in the peer's format, with no slow import."""
    manifest = json.loads((graph / "manifest.json").read_text())
    edges, buckets = (
        np.load(graph / manifest["files"][key]["name"]) for key in ("train", "buckets")
    )
    count, nodes = manifest["meta"]["partitions"], manifest["summary"]["nodes"]
    bounds = -(-np.arange(count + 1) * nodes // count)
    entity_folder, edge_folder = Path(config.entity_path), Path(config.edge_paths[0])
    for folder in (entity_folder, edge_folder):
        folder.mkdir(parents=True)
    for partition, size in enumerate(np.diff(bounds)):
        (entity_folder / f"entity_count_all_{partition}.txt").write_text(f"{size}\n")
    for bucket, rows in enumerate(np.split(edges.astype(np.int64), buckets[0, 1:-1])):
        left, right = divmod(bucket, count)
        with h5py.File(edge_folder / f"edges_{left}_{right}.h5", "w") as stored:
            stored.attrs["format_version"] = 1
            stored["lhs"], stored["rhs"] = rows[:, 0] - bounds[left], rows[:, 2] - bounds[right]
            stored["rel"] = rows[:, 1]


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
    elif action == "adopt":
        adopt(config, Path(sys.argv[4]))
    elif action == "train":
        train(config, buckets)
    else:
        dump(config, work)


if __name__ == "__main__":
    main()
