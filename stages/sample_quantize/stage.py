from pathlib import Path

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.sampling.options import DEFAULT_BATCH_SIZE
from stages.sample_quantize.files import write_batches
from stages.sample_quantize.options import SampleOptions, ServeOptions


def sample_quantize(
    graph_path: Path, out: Path | None, server: ServeOptions, options: SampleOptions, job: Job
) -> Summary:
    if bool(out) == bool(server.url):
        raise InputError("give just one of --out and --serve")
    graph = Graph.open(graph_path)
    if out:
        server.warn_unused("with --out", job)
        return write_batches(graph, out, options, job)
    from stages.sample_quantize.serving import serve

    job.progress.no_effect("with --serve", force=job.force)
    job.progress.no_effect(
        "with --serve, since each trainer brings its own",
        epochs=options.epochs,
        batch_size=options.batch_size != DEFAULT_BATCH_SIZE,
        seed=options.seed != 0,
    )
    return job.result(serve(graph, options.sampling, server, job))
