from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from gemb_cli import flags
from gemb_cli.run import RunOnRanks
from stages.core.graph.options import MAX_WORKERS
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import Given, Option, check_range
from stages.families.registry import family_of
from stages.train_embeddings.options import flags_of_families


def train_embeddings(
    *,
    graph: Annotated[
        Path | None,
        Option(
            "The --out of `partition`. It is optional with --batches.", "GRAPH", is_argument=True
        ),
    ] = None,
    out: flags.Out,
    given: Annotated[dict[str, Any], Given(flags_of_families())],
    run: RunOnRanks,
) -> None:
    """Learn a vector for each node and relation.

    Defaults follow from the graph's size and shape. After a crash, the same command goes on from
    its last checkpoint.

    \b
    Examples:
      gemb train-embeddings graph --out model
      gemb train-embeddings today --init yesterday --max-time 6h --memory 8G --out model
      mpiexec -n 8 --bind-to none gemb train-embeddings graph --out model
      gemb train-embeddings --model sage --batches grpc://127.0.0.1:7070 --out model
    """
    from gemb_cli.mpi import run_on_ranks
    from stages.train_embeddings import stage

    check_range("workers", run.workers or 1, 1, MAX_WORKERS)
    options = stage.make_options(given)
    if run.workers is None and family_of(options.model).samples_over_mpi:
        run = replace(run, workers=1)

    def train(job: Job, group: Any) -> Summary:
        return stage.train_embeddings(graph, out, options, job, group)

    run_on_ranks(train, out, run)
