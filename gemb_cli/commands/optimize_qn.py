from typing import Annotated, Any, Literal

import typer

from gemb_cli import fit_flags, flags
from stages.core.runtime.units import parse_duration


def _number(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def optimize_qn(
    data: fit_flags.DataArgument,
    out: flags.Out,
    labels: fit_flags.Labels = None,
    multilabel: fit_flags.Multilabel = False,
    unit: fit_flags.Unit = False,
    holdout: fit_flags.Holdout = None,
    index_base: fit_flags.IndexBase = None,
    method: Annotated[
        Literal["lbfgs", "dave"],
        typer.Option(help="`dave` never waits for a slow worker, but takes weights² of memory."),
    ] = "lbfgs",
    workers: fit_flags.Workers = None,
    loss: fit_flags.Loss = None,
    l2: fit_flags.L2 = None,
    intercept: fit_flags.Intercept = True,
    hidden: fit_flags.Hidden = 0,
    batch_fraction: Annotated[
        float, _number("R", "The share of the rows in a first batch. It grows as needed.")
    ] = 1.0,
    overlap: Annotated[
        float | None, _number("O", "The share of a batch that the next repeats. Default: 0.25.")
    ] = None,
    sampling: Annotated[
        Literal["consecutive", "independent"] | None,
        typer.Option(help="Cut batches from shuffled passes (the default), or draw each anew."),
    ] = None,
    step: Annotated[float | None, _number("X", "A fixed step; the batch never grows.")] = None,
    tol: Annotated[
        float | None, _number("X", "Stop at this scaled gradient. Default: 1e-6; --hidden: 1e-3.")
    ] = None,
    max_iterations: Annotated[int, _number("N", "Raise it to take a fit further.")] = 5000,
    deadline: Annotated[
        str | None, _number("TIME", "Go on with the ranks that have answered, like 0.5s.")
    ] = None,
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
    """Fit a classifier or a regression to its optimum.

    If a rank is lost, the fit goes on without its shard, and exits with 1. The same command then
    finishes it on all the data.

    \b
    Examples:
      gemb optimize-qn train.svm --workers 4 --out fit
      gemb optimize-qn model --labels labels.tsv --out fit
      mpiexec -n 16 --bind-to none gemb optimize-qn train.parquet --method dave --out fit
    """
    given = locals() | {"deadline": None if deadline is None else parse_duration(deadline)}
    from gemb_cli.mpi import run_fit
    from stages.optimize_qn import options, stage

    run_fit(stage.optimize_qn, options.QnOptions, given)
