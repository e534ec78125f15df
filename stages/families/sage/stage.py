"""`train-embeddings --model sage`: decide where to start, train, and write an ordinary MODEL."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.graph.origin import place_of
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import InputError, clip_all
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.sampling.options import DEFAULT_BATCH_SIZE, MAX_BATCH_SIZE
from stages.core.sampling.requests import SHARED_FILES, Description, Request
from stages.core.storage import npy
from stages.core.storage.artifact import FileEntry
from stages.core.storage.fields import Identity, spell_out
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output, open_output
from stages.core.tables.classes import look_like_measures
from stages.families.common import hardware
from stages.families.common.earlier_run import IDLE_OPTIONS, EarlierRun
from stages.families.common.model_writer import ModelWriter
from stages.families.common.record import diverged
from stages.families.sage.options import SageOptions
from stages.families.sage.source import Source, open_source

if TYPE_CHECKING:
    from stages.families.sage.trainer import Settings, Trainer

# The learning rate and the dropout, for each task.
_DEFAULTS = {"classes": (0.005, 0.5), "links": (0.005, 0.0)}
# With fewer labels than this, a network would learn each node's own features by heart.
_FEW_LABELS = 2000
# Each end of a link is scored against every seed of its batch.
_MAX_LINK_BATCH = 8192


def train(graph: Path | None, out: Path, options: SageOptions, job: Job) -> Summary:
    started = time.monotonic()
    with open_source(graph, options, job.temp_dir or out, job) as source:
        inputs = {"batches": source.fingerprint}
        identity = Identity.of(options, IDLE_OPTIONS)
        with open_output(out, "model", identity, inputs, job) as output:
            clock = Clock(job, started, options.max_time)
            if stored := EarlierRun(output).reuse():
                return stored
            description = source.describe()
            if not options.classes and look_like_measures(description.classes):
                raise InputError(
                    f"the labels are numbers like {clip_all(description.classes, 3)}, and "
                    "GraphSAGE predicts classes: train it without --labels, and fit its vectors by "
                    "`gemb optimize-qn --loss squared` or, if they name classes, give --classes"
                )
            device = hardware.choose_device(options.device, job.progress)
            with _own_torch_state(job.threads, device), hardware.explaining_gpu_memory():
                return _train(source, description, output, options, device, clock, job)


@contextmanager
def _own_torch_state(threads: int, device: str) -> Iterator[None]:
    # Only now, since importing torch takes seconds that a finished run or an error can spare.
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        # Asking for a GPU's state would start CUDA, which fails under an old driver.
        with torch.random.fork_rng([torch.cuda.current_device()] if device == "cuda" else []):
            yield
    finally:
        torch.set_num_threads(before)


def _resolve(
    options: SageOptions, description: Description, source: Source, device: str, job: Job
) -> "Settings":
    from stages.families.sage.trainer import Settings, trial_step

    stored = source.stored
    size = options.batch_size or (stored["batch_size"] if stored else DEFAULT_BATCH_SIZE)
    if stored and size != stored["batch_size"]:
        raise InputError(f"the stored batches are of {stored['batch_size']}: drop --batch-size")
    if size > (most := MAX_BATCH_SIZE if description.classes else _MAX_LINK_BATCH):
        raise InputError(
            f"a batch for {description.task} may have {most} nodes: lower --batch-size"
        )
    batch_seed = stored["seed"] if stored else options.seed
    if (options.device, device) == ("auto", "cuda"):
        batch = source.answer(Request("train", 0, 0, batch_seed, size))
        one_step = partial(trial_step, description, options.dim, batch)
        precision = hardware.choose_precision(options.precision, device, products=0)
        device = "cuda" if hardware.gpu_agrees(one_step, precision, job.progress) else "cpu"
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
        precision=hardware.choose_precision(options.precision, device, products=0),
        seed=options.seed,
        batch_seed=batch_seed,
        centred=bool(description.offset_columns),
    )


def _train(
    source: Source,
    description: Description,
    output: Output,
    options: SageOptions,
    device: str,
    clock: Clock,
    job: Job,
) -> Summary:
    import torch

    from stages.families.sage.trainer import STORED_SETTINGS, Trainer

    settings = _resolve(options, description, source, device, job)
    earlier, record = EarlierRun(output).resume(settings.epochs)
    if earlier:
        settings = replace(settings, centred=earlier.meta["settings"].get("centred", False))
    nodes = sum(description.vocabulary["sides"])
    output.check_disk_space(12 * nodes * settings.dim, "lower --dim")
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
    more: dict[str, Any] = {"classes": description.classes, "fanout": description.fanout}
    place = place_of(source.graph, output.path) if source.graph else {}
    more["graph"] = {**place, "fingerprint": description.graph}
    stored = spell_out(settings, STORED_SETTINGS)
    writer = ModelWriter(output, description.vocabulary, "sage", "dot", stored, more)

    def checkpoint() -> None:
        files = {"network": output.stage_array("network", trainer.state.cpu().numpy())}
        writer.checkpoint(files, record)

    with job.stop.deferred():
        ended_by = trainer.run(source, clock, checkpoint, job.progress)
        checkpoint()
        clock.checkpoint_saved()
    files, received = _write_model(source, description, trainer, writer, job)
    summary = {
        "task": description.task,
        **record.summary(ended_by),
        "bytes_received": record.bytes_moved + received,
        "training_bytes": record.bytes_moved,
        "dtype": description.dtype,
        "device": settings.device,
        "precision": settings.precision,
    }
    return writer.finish(files, record, summary)


def _write_model(
    source: Source, description: Description, trainer: "Trainer", writer: ModelWriter, job: Job
) -> tuple[dict[str, FileEntry], int]:
    """The model's files, and the bytes that the pass over all nodes brought."""
    from stages.families.sage.inference import embed_all
    from stages.families.sage.layers import Layers

    output, settings, sizes = writer.output, trainer.settings, []
    files = {
        key: source.copy_file(key, each, output)
        for key, each in description.files.items()
        if key in SHARED_FILES
    }
    if description.seen:
        writer.more |= description.seen
    arrays = {"network": trainer.state.cpu().numpy(), **trainer.network.named_arrays()}
    files |= {key: output.stage_array(key, array) for key, array in arrays.items()}

    def blocks() -> Iterable[Message]:
        requests = (
            Request("all", index, seed=settings.batch_seed) for index in range(description.blocks)
        )
        for block in source.stream(requests):
            sizes.append(block.nbytes)
            job.progress.advance("reading features", len(sizes), description.blocks, "blocks")
            yield block

    with closing(Scratch(output.scratch)) as scratch:
        nodes, overflow = (
            sum(description.vocabulary["sides"]),
            diverged("a vector overflowed", settings.lr),
        )
        files |= writer.write_vectors(
            embed_all(Layers(arrays), blocks(), nodes, overflow, scratch, job)
        )
    return files, sum(sizes)
