from typing import Annotated, Any, Literal

import typer

from gemb_cli import fit_flags, flags
from stages.core.runtime.units import parse_duration


def _positive(text: str, metavar: str, most: float | None = None) -> Any:
    return typer.Option(max=most, metavar=metavar, callback=flags.positive, help=text)


def optimize_qn(
    data: fit_flags.DataArgument,
    out: flags.Out,
    labels: fit_flags.Labels = None,
    method: Annotated[
        Literal["lbfgs", "dave"],
        typer.Option(help="`dave` never waits for a slow worker, but takes weights² of memory."),
    ] = "lbfgs",
    workers: fit_flags.Workers = None,
    loss: fit_flags.Loss = "logistic",
    l2: fit_flags.L2 = None,
    intercept: fit_flags.Intercept = True,
    hidden: fit_flags.Hidden = 0,
    batch_fraction: Annotated[
        float, _positive("The share of the rows in a first batch. It grows as needed.", "R", 1)
    ] = 1.0,
    overlap: Annotated[
        float, _positive("The share of a batch that the next one repeats.", "O", 0.5)
    ] = 0.25,
    sampling: Annotated[
        Literal["consecutive", "independent"],
        typer.Option(help="Cut batches from shuffled passes, or draw each anew."),
    ] = "consecutive",
    step: Annotated[
        float | None, _positive("A fixed step, with a batch that never grows.", "X")
    ] = None,
    tol: Annotated[
        float | None,
        _positive("Stop at this scaled gradient. Default: 1e-6, or 1e-3 with --hidden.", "X"),
    ] = None,
    max_iterations: Annotated[
        int, typer.Option(min=1, metavar="N", help="Raise it to take a fit further.")
    ] = 5000,
    deadline: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Go on with the ranks that have answered, like 0.5s."),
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

    If a rank is lost, the fit goes on without its shard and says so. The same command then
    finishes it on all the data.

    \b
    Examples:
      gemb optimize-qn train.svm --workers 4 --out fit
      gemb optimize-qn model --labels labels.tsv --out fit
      mpiexec -n 16 gemb optimize-qn train.parquet --method dave --out fit
    """
    from gemb_cli.ranks import RankFlags, run_on_ranks
    from stages.core.fitting.data.source import Data
    from stages.optimize_qn.options import QnOptions
    from stages.optimize_qn.stage import OptimizeQn

    options = QnOptions(
        loss=loss,
        hidden=hidden,
        l2=l2,
        intercept=intercept,
        seed=seed,
        method=method,
        batch_fraction=batch_fraction,
        overlap=overlap,
        sampling=sampling,
        step=step,
        tol=tol or (1e-3 if hidden else 1e-6),
        max_iterations=max_iterations,
        deadline=None if deadline is None else parse_duration(deadline),
    )
    task = OptimizeQn(Data(data, labels), out, options)
    shared = RankFlags(
        workers, timeout, checkpoint_every, threads, memory, force, temp_dir, json, quiet
    )
    run_on_ranks(task.run, task.stored, shared)
