"""`train-embeddings --model sage`: decide where to start, train, and write an ordinary MODEL."""

import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.graph.layout import Layout
from stages.core.graph.model import is_sound
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.sampling.options import DEFAULT_BATCH_SIZE, MAX_BATCH_SIZE
from stages.core.sampling.requests import SHARED_FILES, Description, Request
from stages.core.storage import npy
from stages.core.storage.artifact import CHECKPOINT, FileEntry
from stages.core.storage.fields import Identity
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output, open_output
from stages.train_embeddings import hardware
from stages.train_embeddings.record import diverged, where_to_start
from stages.train_embeddings.sage.options import Origin, SageOptions
from stages.train_embeddings.sage.source import Source, open_source

if TYPE_CHECKING:
    from stages.train_embeddings.sage.trainer import Settings, Trainer

# The rate and the dropout, for each task.
_DEFAULTS = {"classes": (0.005, 0.5), "links": (0.005, 0.0)}
# With fewer labels than this, a network would learn each node's own features by heart.
_FEW_LABELS = 2000
# Each end of a link is scored against every seed of its batch.
_MAX_LINK_BATCH = 8192


def train_sage(origin: Origin, out: Path, options: SageOptions, job: Job) -> Summary:
    started = time.monotonic()
    with open_source(origin, job.temp_dir or out, job) as source:
        inputs = {"batches": source.fingerprint}
        with open_output(out, "model", Identity(asdict(options)), inputs, job) as output:
            clock = Clock(job, started, options.max_time)
            return output.reuse() or _train(source, output, options, clock, job)


def _resolve(options: SageOptions, description: Description, stored: Summary | None) -> "Settings":
    from stages.train_embeddings.sage.trainer import Settings

    size = options.batch_size or (stored["batch_size"] if stored else DEFAULT_BATCH_SIZE)
    if stored and size != stored["batch_size"]:
        raise InputError(f"the stored batches are of {stored['batch_size']}: drop --batch-size")
    if size > (most := MAX_BATCH_SIZE if description.classes else _MAX_LINK_BATCH):
        raise InputError(
            f"a batch for {description.task} may have {most} nodes: lower --batch-size"
        )
    device = hardware.choose_device(options.device)
    lr, dropout = _DEFAULTS[description.task]
    decay = 1 / description.seeds if description.classes else 0.0
    return Settings(
        dim=options.dim,
        epochs=description.default_epochs(size) if options.epochs is None else options.epochs,
        batch_size=size,
        lr=lr if options.lr is None else options.lr,
        dropout=dropout if options.dropout is None else options.dropout,
        weight_decay=decay,
        own_decay=decay * (1 + _FEW_LABELS / description.seeds),
        device=device,
        precision=hardware.choose_precision(options.precision, device, flops=0),
        seed=options.seed,
        batch_seed=stored["seed"] if stored else options.seed,
    )


def _train(source: Source, output: Output, options: SageOptions, clock: Clock, job: Job) -> Summary:
    # Only now, since importing torch takes seconds that a finished run or an error can spare.
    description = source.describe()
    import torch

    from stages.train_embeddings.sage.trainer import Trainer

    torch.set_num_threads(job.threads)
    settings = _resolve(options, description, source.stored)
    earlier, record = where_to_start(output, settings.epochs, job.progress)
    nodes = sum(description.vocabulary["sides"])
    output.check_disk_space(16 * nodes * settings.dim, "lower --dim")
    job.progress.note(
        f"plan: sage on {description.task}, dim {settings.dim}, {settings.epochs} epochs of "
        f"{description.batches_an_epoch(settings.batch_size)} batch(es), {description.dtype} "
        f"features, on {settings.device}"
    )
    trainer = Trainer(settings, description, record)
    if earlier:
        state = np.empty(trainer.state.shape, np.float32)
        npy.load_checked(earlier.file("network"), earlier.files["network"]["checksum"], state)
        trainer.state.copy_(torch.from_numpy(state))
    clock.started -= record.clock_seconds

    def checkpoint() -> None:
        files = {"network": output.stage_array("network", trainer.state.cpu().numpy())}
        output.commit(files, _meta(description, trainer), {}, CHECKPOINT)

    with job.stop.deferred():
        ended_by = trainer.run(source, clock, checkpoint, job.progress)
        checkpoint()
        clock.checkpoint_saved()
    files, received = _write_model(source, description, trainer, output, job)
    summary = {
        "model": "sage",
        "task": description.task,
        "dim": settings.dim,
        "nodes": nodes,
        **record.summary(ended_by),
        "bytes_received": record.bytes_moved + received,
        "training_bytes": record.bytes_moved,
        "dtype": description.dtype,
        "device": settings.device,
        "precision": settings.precision,
    }
    return output.commit(files, _meta(description, trainer), summary)


def _meta(description: Description, trainer: "Trainer") -> dict[str, Any]:
    return {
        **description.vocabulary,
        "model": "sage",
        "dim": trainer.settings.dim,
        "classes": description.classes,
        "settings": asdict(trainer.settings),
        "record": asdict(trainer.record),
    }


def _write_model(
    source: Source, description: Description, trainer: "Trainer", output: Output, job: Job
) -> tuple[dict[str, FileEntry], int]:
    """The files, and the bytes that the pass over all nodes brought."""
    from stages.train_embeddings.sage.inference import embed_all

    vocabulary, settings, sizes = description.vocabulary, trainer.settings, []
    layout = Layout(tuple(vocabulary["sides"]), vocabulary["partitions"])
    files = {
        key: source.copy_file(key, each, output)
        for key, each in description.files.items()
        if key in SHARED_FILES
    }
    relation_rows = vocabulary["relations"] * (1 if vocabulary["undirected"] else 2)
    arrays = {
        "network": trainer.state.cpu().numpy(),
        "relation-vectors": np.zeros((relation_rows, 0), np.float32),
    }
    if head := trainer.network.head:
        arrays["classifier"] = np.vstack(
            [each.detach().cpu().numpy().T for each in (head.weight, head.bias[:, None])]
        )
    files |= {key: output.stage_array(key, array) for key, array in arrays.items()}

    def blocks() -> Iterable[Message]:
        requests = (
            Request("all", index, seed=settings.batch_seed) for index in range(description.blocks)
        )
        for block in source.stream(requests):
            sizes.append(block.nbytes)
            job.progress.advance("embedding", len(sizes), description.blocks, "blocks")
            yield block

    with closing(Scratch(output.scratch)) as scratch:
        vectors = embed_all(trainer.network, blocks(), (layout.nodes, settings.dim), scratch)
        rest = np.zeros((0, settings.dim), np.float32)
        for shard in layout.all_shards:
            name, left = f"{shard.key('vectors')}.npy", shard.size
            with npy.NpyWriter(output.work / name, (left, settings.dim), np.float32) as writer:
                while left:
                    rest = rest if len(rest) else next(vectors)
                    if not is_sound(rows := rest[:left]):
                        raise diverged("a vector overflowed", settings.lr)
                    writer.append(rows)
                    rest, left = rest[len(rows) :], left - len(rows)
            files[shard.key("vectors")] = output.stage(name, writer.checksum)
    return files, sum(sizes)
