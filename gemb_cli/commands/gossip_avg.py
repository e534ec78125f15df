from typing import Annotated

import typer

from gemb_cli import fit_flags, flags
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.units import parse_count

_MAX_STEPS = 100_000


def _parse_rounds(text: str) -> int | str:
    if text.lower() in ("auto", "exact"):
        return text.lower()
    if not (steps := parse_count(text)) or steps > _MAX_STEPS:
        raise InputError(f"--rounds takes 1 to {_MAX_STEPS}, `auto` or `exact`, not {clip(text)}")
    return steps


def gossip_avg(
    data: fit_flags.DataArgument,
    out: flags.Out,
    labels: fit_flags.Labels = None,
    workers: fit_flags.Workers = None,
    topology: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE", help="ring, torus, expander, complete, or a list of linked ranks."
        ),
    ] = "expander",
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
    epochs: Annotated[int, typer.Option(min=1, metavar="N", help="Passes over the rows.")] = 1,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="B", help="Rows a mini-batch, over all ranks.")
    ] = None,
    loss: fit_flags.Loss = "logistic",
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
    from gemb_cli.ranks import RankFlags, run_on_ranks
    from stages.core.fitting.data.source import Data
    from stages.gossip_avg.options import TOPOLOGIES, GossipOptions
    from stages.gossip_avg.stage import GossipAvg

    options = GossipOptions(
        loss=loss,
        hidden=hidden,
        l2=l2,
        intercept=intercept,
        seed=seed,
        topology=topology.lower() if topology.lower() in TOPOLOGIES else topology,
        rounds=_parse_rounds(rounds),
        accelerate=accelerate,
        epochs=epochs,
        batch_size=batch_size,
    )
    task = GossipAvg(Data(data, labels), out, options)
    shared = RankFlags(
        workers, timeout, checkpoint_every, threads, memory, force, temp_dir, json, quiet
    )
    run_on_ranks(task.run, task.stored, shared)
