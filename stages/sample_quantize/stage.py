from pathlib import Path

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.sample_quantize.files import write_batches
from stages.sample_quantize.options import SampleOptions, ServeOptions


def sample_quantize(
    graph_path: Path, out: Path | None, server: ServeOptions, options: SampleOptions, job: Job
) -> Summary:
    if bool(out) == bool(server.url):
        raise InputError("give just one of --out and --serve")
    graph = Graph.open(graph_path)
    if out:
        return write_batches(graph, out, options, job)
    from stages.sample_quantize.serving import serve

    return job.result(serve(graph, options.sampling, server, job))
