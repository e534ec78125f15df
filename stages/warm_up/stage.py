"""`gemb warm-up`: compile the kernels of the usual runs, by making those runs on the samples."""

from pathlib import Path
from typing import Any

from stages.core.runtime.job import Job, Summary
from stages.core.runtime.kernel_cache import cache_root
from stages.core.storage.disk import temporary_folder
from stages.evaluate.options import EvaluateOptions
from stages.evaluate.stage import evaluate
from stages.label.options import LabelOptions
from stages.label.stage import label
from stages.partition.options import PartitionOptions
from stages.partition.stage import partition
from stages.predict.options import PredictOptions
from stages.predict.stage import predict
from stages.samples.stage import SHIPPED
from stages.train_embeddings.stage import make_options, train_embeddings
from stages.train_ranker.options import RankerOptions
from stages.train_ranker.stage import train_ranker

_BRIEFLY = {"epochs": 3, "device": "cpu"}
# For each model: its edges, and the options of partitioning and of training.
_RUNS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "complex": ("edges.tsv", {}, _BRIEFLY),
    "dot": ("films/ratings.csv", {"bipartite": True}, _BRIEFLY),
    "blend": ("films/ratings.csv", {"bipartite": True, "split_by": "time"}, {}),
    "spectral": ("films/ratings.csv", {"bipartite": True}, {}),
}


def warm_up(job: Job) -> Summary:
    silent = Job(job.threads)
    with temporary_folder() as folder:
        for name, (edges, shape, flags) in _RUNS.items():
            job.progress.note(f"compiling for --model {name}")
            graph, model = Path(folder, f"{name}-graph"), Path(folder, name)
            partition(
                {"train": [SHIPPED / edges]}, graph, PartitionOptions(holdout=0.01, **shape), silent
            )
            train_embeddings(graph, model, make_options({"model": name, **flags}), silent)
            evaluate(model, None, None, None, None, EvaluateOptions(), silent)
            asked = PredictOptions(all=True, neighbours=name == "complex")
            predict(model, None, None, None, Path(folder, "top.parquet"), asked, silent)
        job.progress.note("compiling for train-ranker")
        train_ranker(Path(folder, "complex"), None, Path(folder, "ranked"), RankerOptions(), silent)
        job.progress.note("compiling for label")
        given = {"train": [SHIPPED / "edges.tsv"], "labels": [SHIPPED / "labels.tsv"]}
        partition(
            given | {"features": [SHIPPED / "features.parquet"]},
            graph := Path(folder, "labelled"),
            PartitionOptions(),
            silent,
        )
        label(
            graph, Path(folder, "labeller"), None, LabelOptions(routes=("spread", "sage")), silent
        )
    return job.result({"models": list(_RUNS), "cache": str(cache_root())})
