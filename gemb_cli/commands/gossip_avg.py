from typing import Annotated

import typer

from gemb_cli import fit_flags, flags
from stages.core.runtime.units import parse_count


def gossip_avg(
    data: fit_flags.DataArgument,
    out: flags.Out,
    labels: fit_flags.Labels = None,
    multilabel: fit_flags.Multilabel = False,
    unit: fit_flags.Unit = False,
    holdout: fit_flags.Holdout = None,
    index_base: fit_flags.IndexBase = None,
    workers: fit_flags.Workers = None,
    topology: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE", help="expander (the default), ring, torus, complete, or links."
        ),
    ] = None,
    rounds: Annotated[
        str,
        typer.Option(
            metavar="K|auto|exact", help="Gossip steps a mini-batch. `exact` is an all-reduce."
        ),
    ] = "auto",
    accelerate: Annotated[
        bool,
        typer.Option("--accelerate/--no-accelerate", help="Chebyshev steps, or plain gossip."),
    ] = True,
    epochs: Annotated[int, typer.Option(metavar="N", help="Passes over the rows.")] = 1,
    batch_size: Annotated[
        int | None, typer.Option(metavar="B", help="Rows a mini-batch, over all ranks.")
    ] = None,
    loss: fit_flags.Loss = None,
    l2: fit_flags.L2 = None,
    intercept: fit_flags.Intercept = True,
    hidden: fit_flags.Hidden = 0,
    timeout: flags.Timeout = "30s",
    checkpoint_every: flags.CheckpointEvery = "10s",
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Learn in one streaming pass, on ranks that average with their neighbours.

    Each row is scored before it is learned from: that is `online_loss`. The result is the mean of
    the iterates. After a crash, the same command goes on from its last checkpoint.

    \b
    Examples:
      gemb gossip-avg train.svm --workers 8 --topology ring --out fit
      mpiexec -n 64 gemb gossip-avg model --labels labels.tsv --epochs 5 --out fit
    """
    given = locals() | {"rounds": parse_count(rounds) or rounds.lower()}
    from gemb_cli.mpi import run_fit
    from stages.gossip_avg import options, stage

    run_fit(stage.gossip_avg, options.GossipOptions, given)
