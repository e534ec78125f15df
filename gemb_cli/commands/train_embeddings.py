from pathlib import Path
from typing import Annotated, Any

import typer

from gemb_cli import flags, sampling_flags
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.units import parse_count, parse_duration
from stages.families.common.options import FAMILIES
from stages.families.table.options import ALL_NEGATIVES


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _parse_negatives(text: str) -> int:
    if text.lower() == "all":
        return ALL_NEGATIVES
    if not (count := parse_count(text)):
        raise InputError(f"--negatives takes a count from 1, or `all`, not {clip(text)}")
    return count


def train_embeddings(
    out: flags.Out,
    graph: Annotated[
        Path | None,
        typer.Argument(
            metavar="[GRAPH]", help="The --out of `partition`. Optional with --batches."
        ),
    ] = None,
    order: Annotated[Path | None, _flag("DIR", "The --out of `order`.")] = None,
    model: Annotated[
        str | None, _flag("|".join(FAMILIES), "Default: dot or complex, by the graph.")
    ] = None,
    dim: Annotated[int | None, _flag("D", "Floats a node.")] = None,
    epochs: Annotated[
        int | None, _flag("N", "Passes over the edges. Raise it to train further.")
    ] = None,
    max_time: Annotated[
        str | None, _flag("TIME", "End with a usable model by then, like 6h.")
    ] = None,
    negatives: Annotated[str | None, _flag("K|all", "Negatives for each end of an edge.")] = None,
    degree_fraction: Annotated[float | None, _flag("X", "The share drawn by degree.")] = None,
    batch_size: Annotated[int | None, _flag("B", "Edges a step; for sage, nodes.")] = None,
    lr: Annotated[float | None, _flag("X", "The first learning rate. It falls to 0.")] = None,
    n3: Annotated[str, _flag("auto|X", "The weight of the N3 penalty.")] = "auto",
    smooth: Annotated[str, _flag("auto|X", "How much of its neighbours a node takes on.")] = "auto",
    relation_weight: Annotated[float | None, _flag("X", "That of relation prediction.")] = None,
    staleness: Annotated[int | None, _flag("S", "Steps by which node updates lag.")] = None,
    device: Annotated[str | None, _flag("auto|cpu|cuda", "Where to compute.")] = None,
    precision: Annotated[str | None, _flag("auto|fp32|bf16", "Of the matrix products.")] = None,
    init: Annotated[Path | None, _flag("MODEL|FILE", "Start from these vectors, by name.")] = None,
    freeze: Annotated[
        bool, typer.Option("--freeze", help="Keep the rows from --init as they are.")
    ] = False,
    validate: Annotated[
        bool, typer.Option("--validate", help="Rank the validation edges each epoch.")
    ] = False,
    patience: Annotated[
        int | None, _flag("N", "Validate, stop after N epochs without a gain, keep the best.")
    ] = None,
    metric: Annotated[str | None, _flag("NAME", "To validate by. Default: mrr.")] = None,
    ignore_direction: Annotated[
        bool, typer.Option("--ignore-direction", help="For spectral: take each edge both ways.")
    ] = False,
    classes: Annotated[
        bool, typer.Option("--classes", help="For sage: labels that are numbers name classes.")
    ] = False,
    batches: Annotated[
        str | None, _flag("DIR|URL", "For sage: the --out or --serve of `sample-quantize`.")
    ] = None,
    fanout: sampling_flags.Fanout = None,
    dtype: sampling_flags.Dtype = None,
    dropout: Annotated[float | None, _flag("X", "For sage: the share of units to drop.")] = None,
    token_file: sampling_flags.TokenFile = None,
    tls_ca: Annotated[
        Path | None, _flag("FILE", "Reach the sampler by TLS, trusting this.")
    ] = None,
    timeout: Annotated[
        str | None, _flag("TIME", "Give up on a silent rank or sampler. Default: 60s.")
    ] = None,
    workers: Annotated[
        int | None, _flag("N", "Local MPI ranks to start, each with its own --memory.")
    ] = None,
    checkpoint_every: flags.CheckpointEvery = "5m",
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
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
    from gemb_cli import mpi
    from stages.core.planning.rounds import MAX_WORKERS
    from stages.train_embeddings import stage

    given = {
        "model": model,
        "dim": dim,
        "seed": seed,
        "epochs": epochs,
        "max_time": None if max_time is None else parse_duration(max_time),
        "batch_size": batch_size,
        "lr": lr,
        "device": device,
        "precision": precision,
        "order": order,
        "init": init,
        "negatives": None if negatives is None else _parse_negatives(negatives),
        "degree_fraction": degree_fraction,
        "n3": flags.parse_auto("--n3", n3),
        "smooth": flags.parse_auto("--smooth", smooth),
        "metric": metric and metric.lower(),
        "relation_weight": relation_weight,
        "staleness": staleness,
        "freeze": freeze,
        "validate": validate,
        "patience": patience,
        "ignore_direction": ignore_direction,
        "classes": classes,
        "batches": batches,
        "fanout": fanout,
        "dtype": dtype,
        "dropout": dropout,
        "token_file": token_file,
        "tls_ca": tls_ca,
        "timeout": None if timeout is None else parse_duration(timeout),
    }
    # A network trains alone, and MPI may be its link to a sampler.
    if workers is None and (batches or model == "sage"):
        workers = 1
    if mpi.is_on_ranks(workers) and not batches:
        del given["timeout"]

    def train(job: Job, group: Any) -> Summary:
        options = stage.make_options(given, job.progress)
        return stage.train_embeddings(graph, out, options, job, group)

    resources = checkpoint_every, threads, memory, force, temp_dir
    run_flags = mpi.MpiFlags(workers, timeout or "60s", *resources, json, quiet)
    mpi.run_on_ranks(train, run_flags, MAX_WORKERS, own_out=out)
