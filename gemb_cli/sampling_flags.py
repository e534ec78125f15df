"""Flags that the sampler and its trainer share, each declared once."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stages.core.sampling.options import Sampling, parse_fanout

Fanout = Annotated[
    str | None,
    typer.Option(metavar="K,K", help="Neighbours a node at each hop, or `all`. Default: 25,10."),
]
Dtype = Annotated[
    Literal["fp32", "fp16", "int8"] | None,
    typer.Option(help="Of the features in a batch. Default: fp16."),
]
TokenFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The sampler's token. Default: $GEMB_TOKEN.")
]


def sampling(fanout: str | None, dtype: str | None) -> Sampling:
    usual = Sampling()
    return Sampling(usual.fanout if fanout is None else parse_fanout(fanout), dtype or usual.dtype)
