from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags, sampling_flags
from gemb_cli.console import open_job, show
from gemb_cli.streams import write_out
from stages.core.runtime.errors import StoppedError
from stages.core.sampling.options import DEFAULT_BATCH_SIZE


def _announce(path: Path, url: str) -> None:
    from stages.core.storage.drafts import replace_file

    if str(path) == "-":
        write_out(url)
    else:
        with replace_file(path) as draft:
            draft.write_text(url + "\n")


def sample_quantize(
    graph: flags.GraphArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the batches as files.")
    ] = None,
    serve: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Serve them on grpc://HOST:PORT (0 picks a port), or on mpi://."
        ),
    ] = None,
    fanout: sampling_flags.Fanout = None,
    dtype: sampling_flags.Dtype = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="Epochs to write. A trainer repeats them.")
    ] = None,
    batch_size: Annotated[
        int, typer.Option(metavar="B", help="Seed nodes a batch, for --out alone.")
    ] = DEFAULT_BATCH_SIZE,
    token_file: sampling_flags.TokenFile = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The server's certificate, as PEM.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Serve other hosts with no TLS.")
    ] = False,
    address_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the URL here (- is stdout) once it serves."),
    ] = None,
    watch_stdin: Annotated[
        bool, typer.Option("--watch-stdin", help="Stop when standard input closes, as under ssh.")
    ] = False,
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Sample and shrink mini-batches for `train-embeddings --model sage`.

    A server takes the seed, the epochs and the batch size from each trainer. It runs until a
    signal, and then prints what it served.

    \b
    Examples:
      gemb sample-quantize graph --dtype int8 --epochs 3 --out batches
      gemb sample-quantize graph --serve grpc://127.0.0.1:7070
    """
    from stages.core.storage.drafts import check_not_input
    from stages.sample_quantize import stage
    from stages.sample_quantize.options import SampleOptions, ServeOptions

    options = SampleOptions(sampling_flags.sampling(fanout, dtype), epochs, batch_size, seed)
    guard = token_file, tls_cert, tls_key, insecure
    check_not_input(address_file if serve else None, token_file, tls_cert, tls_key)
    announce = partial(_announce, address_file) if address_file else None
    server = ServeOptions(serve or "", *guard, watch_stdin, announce)
    with open_job(quiet, threads, memory, force, temp_dir) as job:
        summary = stage.sample_quantize(graph, out, server, options, job)
    show(summary, json, quiet)
    if job.stop.signal:
        raise StoppedError(job.stop.signal)
