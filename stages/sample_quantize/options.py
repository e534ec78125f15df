from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from stages.core.runtime.job import Job
from stages.core.runtime.options import MAX_SEED, Options, within
from stages.core.sampling.options import DEFAULT_BATCH_SIZE, MAX_BATCH_SIZE, Sampling


@dataclass(frozen=True)
class SampleOptions(Options):
    sampling: Sampling = field(default_factory=Sampling)
    epochs: int | None = within(None, 1)
    batch_size: int = within(DEFAULT_BATCH_SIZE, 1, MAX_BATCH_SIZE)
    seed: int = within(0, 0, MAX_SEED)


@dataclass(frozen=True)
class ServeOptions:
    """`announce` gets the URL once it is served."""

    url: str = ""
    token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    insecure: bool = False
    watch_stdin: bool = False
    announce: Callable[[str], None] | None = None

    def warn_unused(self, when: str, job: Job) -> None:
        keys = {"token_file": self.token_file, "tls_cert": self.tls_cert, "tls_key": self.tls_key}
        others = {"watch_stdin": self.watch_stdin, "address_file": self.announce}
        job.progress.no_effect(when, **keys, insecure=self.insecure, **others)
