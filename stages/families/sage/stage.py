"""`train-embeddings --model sage`: decide where to start, train, and write an ordinary MODEL."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.graph.origin import place_of
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.sampling.options import DEFAULT_BATCH_SIZE, MAX_BATCH_SIZE
from stages.core.sampling.requests import SHARED_FILES, Description, Request
from stages.core.scores.label_validation import Verdict
from stages.core.storage import npy
from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.fields import Identity, spell_out
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output, open_output
from stages.families.common import hardware
from stages.families.common.earlier_run import IDLE_OPTIONS, EarlierRun
from stages.families.common.model_writer import ModelWriter
from stages.families.common.record import diverged
from stages.families.sage.labels import Labels, check_validation
from stages.families.sage.options import SageOptions
from stages.families.sage.settings import STORED_SETTINGS, Settings, for_labels
from stages.families.sage.source import Source, open_source

if TYPE_CHECKING:
    from stages.families.sage.trainer import Trainer

# Each end of a link is scored against every seed of its batch.
_MAX_LINK_BATCH = 8192
_LEAST_PATIENCE = 5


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
            check_validation(description, options)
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
    options: SageOptions,
    description: Description,
    labels: Labels | None,
    source: Source,
    device: str,
    job: Job,
) -> Settings:
    from stages.families.sage.trainer import trial_step

    stored = source.stored
    size = options.batch_size or (stored["batch_size"] if stored else DEFAULT_BATCH_SIZE)
    if stored and size != stored["batch_size"]:
        raise InputError(f"the stored batches are of {stored['batch_size']}: drop --batch-size")
    if size > (most := MAX_BATCH_SIZE if labels else _MAX_LINK_BATCH):
        task = "labels" if labels else "links"
        raise InputError(f"a batch for {task} may have {most} nodes: lower --batch-size")
    settings = Settings(
        dim=options.dim,
        epochs=description.default_epochs(size) if options.epochs is None else options.epochs,
        batch_size=size,
        device=device,
        precision=hardware.choose_precision(options.precision, device, products=0),
        seed=options.seed,
        batch_seed=stored["seed"] if stored else options.seed,
        centred=bool(description.offset_columns),
        unit_rows=bool(description.rarity),
    )
    chosen: dict[str, Any] = for_labels(description, labels.target) if labels else {}
    chosen |= {key: getattr(options, key) for key in options.given("lr dropout")}
    settings = replace(settings, **chosen)
    if (options.device, device) == ("auto", "cuda"):
        batch = source.answer(Request("train", 0, 0, settings.batch_seed, size))
        one_step = partial(trial_step, description, settings, labels, batch)
        if not hardware.gpu_agrees(one_step, settings.precision, job.progress):
            precision = hardware.choose_precision(options.precision, "cpu", products=0)
            return replace(settings, device="cpu", precision=precision)
    return settings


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

    from stages.families.sage.trainer import Trainer

    labels = _read_labels(source, description, output, options)
    task = labels.target.kind if labels else "links"
    settings = _resolve(options, description, labels, source, device, job)
    earlier, record = EarlierRun(output).resume(settings.epochs)
    if earlier:
        # A run keeps the network that it began with, also where the defaults have changed since.
        now = {key: getattr(settings, key) for key in ("epochs", "device", "precision")}
        settings = Settings(**earlier.meta["settings"] | now)
    nodes = sum(description.vocabulary["sides"])
    output.check_disk_space(12 * nodes * settings.dim, "lower --dim")
    job.progress.note(
        f"plan: sage on {task}, dim {settings.dim}, {settings.epochs} epochs of "
        f"{description.batches_an_epoch(settings.batch_size)} batch(es), {description.dtype} "
        f"features, on {settings.device}"
    )
    if options.epochs is None and description.valid_seeds and not options.patience:
        options = replace(options, patience=max(_LEAST_PATIENCE, settings.epochs // 4))
    trainer = Trainer(settings, description, labels, record)
    if earlier:
        trainer.state.copy_(torch.from_numpy(_load(earlier, "network", trainer.state.shape)))
        if not options.patience:
            # The checkpoint's run may have had the default patience, which `--epochs` ends.
            record.best_epoch = record.best_mrr = None
        elif "best-network" in earlier.files:
            best = _load(earlier, "best-network", trainer.state.shape[1:])
            trainer.best = torch.from_numpy(best).to(settings.device)
    clock.started -= record.clock_seconds
    more: dict[str, Any] = {"classes": [], "fanout": description.fanout}
    more |= labels.target.meta if labels else {}
    more |= {"sparse_features": True} if settings.unit_rows else {}
    place = place_of(source.graph, output.path) if source.graph else {}
    more["graph"] = {**place, "fingerprint": description.graph}
    stored = spell_out(settings, STORED_SETTINGS)
    writer = ModelWriter(output, description.vocabulary, "sage", "dot", stored, more)

    def checkpoint() -> None:
        files = {"network": output.stage_array("network", trainer.state.cpu().numpy())}
        if trainer.best is not None:
            files["best-network"] = output.stage_array("best-network", trainer.best.cpu().numpy())
        writer.checkpoint(files, record)

    with job.stop.deferred():
        ended_by = trainer.run(source, options, clock, checkpoint)
        checkpoint()
        clock.checkpoint_saved()
    if trainer.best is not None:
        trainer.state[0] = trainer.best
    verdict = trainer.validate(source)
    files, received = _write_model(source, description, trainer, verdict, writer, job)
    metric = trainer.judge and trainer.judge.metric
    summary = {
        "task": task,
        **record.summary(ended_by),
        **({"best_epoch": record.best_epoch} if record.best_epoch else {}),
        **({"metric": metric, f"valid_{metric}": verdict.figure} if verdict else {}),
        "bytes_received": record.bytes_moved + trainer.validation_bytes + received,
        "training_bytes": record.bytes_moved,
        "dtype": description.dtype,
        "device": settings.device,
        "precision": settings.precision,
    }
    return writer.finish(files, record, summary)


def _read_labels(
    source: Source, description: Description, output: Output, options: SageOptions
) -> Labels | None:
    if not description.valid_seeds:
        output.progress.no_effect("without validation labels", metric=options.metric)
    if not description.has_labels:
        output.progress.no_effect("without labels", **options.given("classes numbers"))
        return None
    entry = source.copy_file("labels", description.files["labels"], output)
    return Labels.read(output.locate(entry), description, options)


def _load(earlier: Artifact, key: str, shape: Sequence[int]) -> np.ndarray:
    array = np.empty(shape, np.float32)
    npy.load_checked(earlier.file(key), earlier.files[key]["checksum"], array)
    return array


def _write_model(
    source: Source,
    description: Description,
    trainer: "Trainer",
    verdict: Verdict | None,
    writer: ModelWriter,
    job: Job,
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
    if verdict:
        weights, intercepts = arrays["classifier"][:-1], arrays["classifier"][-1]
        calibrated = weights * verdict.calibration.sharpness, verdict.calibration(intercepts)
        arrays["classifier"] = np.vstack(calibrated)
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
            embed_all(Layers(arrays, writer.settings), blocks(), nodes, overflow, scratch, job)
        )
    return files, sum(sizes)
