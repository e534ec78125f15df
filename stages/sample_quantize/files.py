"""`sample-quantize --out`: every batch of some epochs, and the pass over all nodes, as BATCHES."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.seen import SEEN_EDGES
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import open_team
from stages.core.runtime.units import format_size
from stages.core.sampling.reply import Reply
from stages.core.sampling.requests import Request
from stages.core.sampling.sampler import Sampler, open_sampler
from stages.core.storage import npy
from stages.core.storage.artifact import FileEntry
from stages.core.storage.fields import Identity
from stages.core.storage.store import Output, open_output
from stages.sample_quantize.options import SampleOptions

# A trainer repeats the stored epochs, so a few serve, and they take much disk.
_MOST_DEFAULT_EPOCHS = 10


def write_batches(graph: Graph, out: Path, options: SampleOptions, job: Job) -> Summary:
    inputs = {"graph": graph.artifact.fingerprint}
    with open_output(out, "batches", Identity.of(options), inputs, job) as output:
        if stored := output.reuse():
            return stored
        with open_sampler(graph, options.sampling, output.scratch, job) as sampler:
            return _write(graph, sampler, output, options, job)


def _write(
    graph: Graph, sampler: Sampler, output: Output, options: SampleOptions, job: Job
) -> Summary:
    description, size, seed = sampler.description, options.batch_size, options.seed
    epochs = options.epochs or min(_MOST_DEFAULT_EPOCHS, description.default_epochs(size))
    each = description.batches_an_epoch(size)
    counts = {"train": epochs * each, "all": description.blocks}
    if description.valid_seeds:
        counts["valid"] = description.batches_an_epoch(size, "valid")

    def request(kind: str, number: int) -> Request:
        epoch, index = divmod(number, each) if kind == "train" else (0, number)
        return Request(kind, index, epoch, seed, size)

    first_sizes = {kind: sampler.answer(request(kind, 0)).nbytes for kind in counts}
    need = sum(counts[kind] * first_sizes[kind] for kind in counts)
    job.progress.note(f"plan: {epochs} epoch(s) of {each} batch(es), in about {format_size(need)}")
    output.check_disk_space(need, "lower --epochs")

    files: dict[str, FileEntry] = {}
    arrays, sizes = {}, {}
    # Finished batches wait for the writer, one for each thread.
    batches_that_fit = job.memory // (4 * sampler.most_batch_bytes(size))
    threads = max(1, min(job.threads, batches_that_fit))

    def make(request: Request) -> Reply:
        """The writer gathers the features of a large batch, a chunk at a time."""
        reply = sampler.answer(request)
        return Reply(reply.whole()) if reply.nbytes <= job.memory // (8 * threads) else reply

    with open_team(threads) as team:
        for kind, count in counts.items():
            batches = team.map(make, (request(kind, number) for number in range(count)))
            written, arrays[kind], sizes[kind] = _write_kind(output, kind, batches, count, job)
            files |= written
    files |= {
        key: output.stage_copy(graph.artifact, key)
        for key in description.files
        if key != SEEN_EDGES
    }
    files[SEEN_EDGES] = output.stage_array(SEEN_EDGES, sampler.seen_edges)
    summary = {
        "batches": counts["train"],
        "bytes": sizes["train"],
        "bytes_of_all_nodes": sizes["all"],
        "epochs": epochs,
        "batch_size": size,
        "seed": seed,
        **sampler.quality,
    }
    meta = {"description": description.stored, "arrays": arrays}
    return output.commit(files, {**meta, "graph_path": str(graph.path.resolve())}, summary)


def _write_kind(
    output: Output, kind: str, batches: Iterable[Reply], count: int, job: Job
) -> tuple[dict[str, FileEntry], list[str], int]:
    writers: dict[str, npy.GrowingNpy] = {}
    lengths, size = [], 0
    with ExitStack() as stack:
        for batch in batches:
            rows: Counter[str] = Counter()
            gathered = (("features", chunk) for chunk in batch.features())
            for name, array in chain(batch.message.arrays.items(), gathered):
                if name not in writers:
                    path = output.work / f"{kind}-{name}.npy"
                    writers[name] = stack.enter_context(npy.GrowingNpy(path, array))
                writers[name].append(array)
                rows[name] += len(array)
                size += array.nbytes
            lengths.append(list(rows.values()))
            job.progress.advance(f"writing {kind}", len(lengths), count, "batches")
    index = np.cumsum([[0] * len(writers), *lengths], axis=0)
    npy.save(output.work / f"{kind}-index.npy", index)
    keys = [f"{kind}-{name}" for name in (*writers, "index")]
    return {key: output.stage(f"{key}.npy") for key in keys}, list(writers), size
