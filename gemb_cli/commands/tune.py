from typing import Annotated, Literal

import typer

from gemb_cli import flags
from gemb_cli.commands.evaluate import Direction, Relation
from gemb_cli.console import open_job, show
from stages.core.runtime.units import parse_duration

_SHOWN = ("best", "command", "tune_seconds", "trials", "reused")


def tune(
    graph: flags.GraphArgument,
    out: flags.Out,
    max_time: Annotated[
        str, typer.Option(metavar="TIME", help="For the whole search, like 10m or 2h.")
    ],
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="To raise. Default: recall_at_20 for users and items, else mrr."
        ),
    ] = None,
    relation: Relation = None,
    direction: Direction = "both",
    tries: Annotated[
        list[str] | None,
        typer.Option(
            "--try",
            metavar="FLAG=A,B",
            help="Values for a flag of `train-embeddings`; one value fixes it. May be repeated.",
        ),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], typer.Option(help="Where to train.")
    ] = "auto",
    checkpoint_every: flags.CheckpointEvery = "5m",
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Search for better settings, and keep the best MODEL.

    Trials are compared on the validation edges, and the weaker half is dropped after each round.
    The result has the command that trains the best again. After a crash, the same command goes on.

    \b
    Examples:
      gemb tune graph --out model --max-time 10m
      gemb tune graph --out model --max-time 10m --relation rates --direction tails
      gemb tune graph --out model --max-time 1h --try n3=0.01,0.03,0.1 --try model=complex,rotate
    """
    from stages.tune import stage
    from stages.tune.options import TuneOptions

    seconds = parse_duration(max_time)
    options = TuneOptions(seconds, metric, tuple(tries or ()), device, seed, relation, direction)
    with open_job(quiet, threads, memory, force, temp_dir, checkpoint_every) as job:
        summary = stage.tune(graph, out, options, job)
    show(summary if json else {key: summary[key] for key in _SHOWN}, json, quiet)
