from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import RunWithoutOut, only
from gemb_cli.streams import write_out
from stages.core.runtime.errors import StoppedError
from stages.core.runtime.options import Option
from stages.sample_quantize.options import SampleOptions, ServeOptions


def sample_quantize(
    *,
    graph: flags.GraphArgument,
    out: Annotated[Path | None, Option("Write the batches as files.", "DIR")] = None,
    options: SampleOptions,
    server: ServeOptions,
    run: Annotated[RunWithoutOut, only("memory threads temp_dir force")],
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

    if server.url and (path := server.address_file):
        check_not_input(path, server.token_file, server.tls_cert, server.tls_key)
        server = replace(server, announce=partial(_announce, path))
    job = run(partial(stage.sample_quantize, graph, out, server, options))
    if job.stop.signal:
        raise StoppedError(job.stop.signal)


def _announce(path: Path, url: str) -> None:
    from stages.core.storage.drafts import replace_file

    if str(path) == "-":
        write_out(url)
    else:
        with replace_file(path) as draft:
            draft.write_text(url + "\n")
