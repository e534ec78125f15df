"""The options of `gemb sample-quantize`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from stages.core.runtime.options import Idle, Option, Options, Seed
from stages.core.sampling.options import DEFAULT_BATCH_SIZE, MAX_BATCH_SIZE, Sampling, TokenFile

_SERVED = Idle("with --serve, since each trainer brings its own", lambda values: values.serve)
_FILES = Idle("with --out", lambda values: values.out)
_RING = Idle("with --serve mpi://", lambda values: values.serve.lower() == "mpi://")


@dataclass(frozen=True)
class SampleOptions(Options):
    sampling: Sampling = field(default_factory=Sampling)
    epochs: Annotated[
        int | None, Option("The epochs to write, which a trainer repeats.", "N", low=1), _SERVED
    ] = None
    batch_size: Annotated[
        int,
        Option("The seed nodes of a batch, for --out.", "B", low=1, high=MAX_BATCH_SIZE),
        _SERVED,
    ] = DEFAULT_BATCH_SIZE
    seed: Annotated[Seed, _SERVED] = 0


@dataclass(frozen=True)
class ServeOptions(Options):
    url: Annotated[
        str,
        Option(
            "Serve them on grpc://HOST:PORT (0 picks a port), or on mpi://.", "URL", name="serve"
        ),
    ] = ""
    token_file: Annotated[TokenFile, _FILES, _RING] = None
    tls_cert: Annotated[
        Path | None, Option("The server's certificate, as PEM.", "FILE"), _FILES, _RING
    ] = None
    tls_key: Annotated[
        Path | None, Option("The certificate's private key.", "FILE"), _FILES, _RING
    ] = None
    insecure: Annotated[bool, Option("Serve other hosts with no TLS."), _FILES, _RING] = False
    watch_stdin: Annotated[
        bool, Option("Stop when standard input closes, as under ssh."), _FILES, _RING
    ] = False
    address_file: Annotated[
        Path | None,
        Option("Write the URL here (- is stdout) once it serves.", "FILE"),
        _FILES,
        _RING,
    ] = None
    # It is called with the URL, once that is served.
    announce: Callable[[str], None] | None = None
