"""The settings of a run that goes on: its first ones, as far as this host allows."""

from dataclasses import replace

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import Artifact
from stages.train_embeddings.record import Record
from stages.train_embeddings.table.settings import Settings


def carried_over(
    earlier: Artifact, fresh: Settings, record: Record, graph: Graph, has_order: bool, job: Job
) -> Settings:
    """`fresh` is what a new run would get here. It gives the length, device, ranks and buffer."""
    settings = replace(Settings(**earlier.meta["settings"]), epochs=fresh.epochs)
    if settings.device != fresh.device:
        settings = replace(settings, device=fresh.device, precision=fresh.precision)
    same_ranks = settings.workers == fresh.workers
    if same_ranks and settings.plan(graph).fits(job.memory):
        return settings
    most = settings.buffer if same_ranks else fresh.buffer
    for buffer in range(most, (most if has_order else min(2, most)) - 1, -1):
        fitted = replace(
            settings, workers=fresh.workers, buffer=buffer, piece_edges=fresh.piece_edges
        )
        if (plan := fitted.plan(graph)).fits(job.memory):
            again = f"epoch {record.epoch + 1} begins again"
            if same_ranks:
                job.progress.warn(
                    f"this host has less memory than the one that began {earlier.path}: {again}, "
                    f"with a buffer of {buffer} partitions"
                )
            elif record.epoch_edges:
                job.progress.warn(
                    f"{earlier.path} stopped within an epoch on {settings.workers} worker(s): "
                    f"{again} on {fresh.workers}"
                )
            record.restart_epoch()
            return fitted
    raise InputError(
        f"the run in {earlier.path} needs a buffer of {format_size(plan.memory)}, and this host "
        f"allows {format_size(job.memory)}: go on where there is more memory, or start again "
        "with --force"
    )
