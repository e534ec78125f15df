"""How the ranks begin a run: they compare what they were given, and take rank 0's plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

import stages
from stages.core.graph.graph import Graph
from stages.core.runtime.errors import GembError, InputError, explain, with_exit_code
from stages.core.runtime.job import Job
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.storage.fields import stored_options
from stages.families.common.record import Record
from stages.families.table.options import TableOptions
from stages.families.table.settings import Settings


class Start(NamedTuple):
    """What rank 0 has decided."""

    settings: Settings
    record: Record
    states: np.ndarray

    def send(self, group: ProcessGroup) -> None:
        fields = {"settings": self.settings.stored(), "record": self.record.stored()}
        group.broadcast(Message(fields, {"states": self.states}))

    @classmethod
    def receive(cls, group: ProcessGroup) -> "Start":
        sent = group.receive(0)
        settings, record = Settings(**sent.fields["settings"]), Record(**sent.fields["record"])
        return cls(settings, record, sent.arrays["states"])


@contextmanager
def naming_the_rank(group: ProcessGroup) -> Iterator[None]:
    """Rank 0's own GembErrors concern the whole run, or come from a rank that has named itself."""
    try:
        yield
    except (GembError, OSError, MemoryError) as caught:
        if group.size == 1 or (group.leads and isinstance(caught, GembError)):
            raise
        error = explain(caught)
        raise with_exit_code(f"rank {group.rank}: {error}", error.exit_code) from caught


def check_code(group: ProcessGroup) -> None:
    """Compare the ranks' source, since the version's number does not follow every change."""
    digest = xxhash.xxh3_64()
    for path in sorted(Path(stages.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    if not _same_as_rank_0(digest.hexdigest(), group):
        raise InputError("its gemb is another version than rank 0's: install one on all hosts")


def compare_commands(graph: Graph, options: TableOptions, job: Job, group: ProcessGroup) -> Job:
    """Returns `job` with the least memory that any rank has, so that all can follow one plan."""
    if not _same_as_rank_0(graph.artifact.fingerprint, group):
        raise InputError(
            f"{graph.path} is another GRAPH than rank 0's: put it on a file system that all "
            "ranks share"
        )
    if not _same_as_rank_0(stored_options(options), group):
        raise InputError(
            "its options differ from rank 0's: give all ranks one command or, for a model on "
            "each, --workers 1"
        )
    return group.with_least_memory(job)


def _same_as_rank_0(value: Any, group: ProcessGroup) -> bool:
    return value == group.broadcast(Message({"value": value})).fields["value"]
