"""The options of `--model sage`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from stages.core.runtime.options import Idle, Option
from stages.core.runtime.units import parse_duration
from stages.core.sampling.options import DTYPE, FANOUT, TokenFile
from stages.families.common.options import DIM, MODEL, GradientOptions, TargetOptions

_NO_SERVER = Idle(
    "without a grpc:// sampler",
    lambda values: not (values.batches or "").lower().startswith("grpc"),
)


@dataclass(frozen=True)
class SageOptions(GradientOptions, TargetOptions):
    model: Annotated[str, MODEL] = "sage"
    dim: Annotated[int, DIM] = 128
    dropout: Annotated[
        float | None, Option("The share of units to drop.", "X", low=0, high=0.99)
    ] = None
    batches: Annotated[
        str | None, Option("The --out or --serve of `sample-quantize`.", "DIR|URL", stored=False)
    ] = None
    # These two are part of the sampler's fingerprint, and with `batches` the sampler has its own.
    fanout: Annotated[tuple[int, ...] | None, replace(FANOUT, stored=False)] = None
    dtype: Annotated[str | None, replace(DTYPE, stored=False)] = None
    token_file: Annotated[TokenFile, _NO_SERVER] = None
    tls_ca: Annotated[
        Path | None,
        Option("Reach the sampler by TLS, trusting this certificate.", "FILE", stored=False),
        _NO_SERVER,
    ] = None
    timeout: Annotated[
        float, Option("Give up on a silent sampler.", "TIME", parse=parse_duration, stored=False)
    ] = 60.0
