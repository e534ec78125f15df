"""The edges that are known already, and so are no answers."""

from dataclasses import dataclass

import numpy as np

from stages.core.graph.adjacency import holds
from stages.core.graph.graph import Graph
from stages.core.graph.origin import own_graph
from stages.core.runtime.arrays import pack
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.scores.known import KnownEdges
from stages.core.scores.queries import Queries
from stages.predict.encoder import Encoder
from stages.predict.nodes import Nodes
from stages.predict.options import EXCLUDED_SPLITS, PredictOptions
from stages.predict.questions import QuestionFile, side_file_flags

_PART_ROWS = 1 << 20


@dataclass(frozen=True)
class Known:
    """Some splits of a graph, and `listed` rows of (head, relation, tail) from other files.

    `lack` is raised if the graph is needed and was not found.
    """

    graph: Graph | None
    exclude: str
    listed: np.ndarray
    undirected: bool
    job: Job
    lack: InputError | None = None

    def __bool__(self) -> bool:
        return bool(self.graph or len(self.listed))

    @property
    def splits(self) -> tuple[str, ...]:
        splits = EXCLUDED_SPLITS[self.exclude]
        return splits + self.graph.low_rows_of(splits) if self.graph else ()

    def stored(self) -> KnownEdges | None:
        if self.lack:
            raise self.lack
        return KnownEdges(self.graph, self.splits, self.job) if self.graph else None

    @property
    def summary(self) -> Summary:
        listed = {"excluded_edges": len(self.listed)} if len(self.listed) else {}
        return {"exclude": self.exclude if self.graph else "none", **listed}

    def holds(self, edges: np.ndarray) -> np.ndarray:
        """Whether each row of (head, relation, tail) is known."""
        is_known = np.zeros(len(edges), bool)
        if len(self.listed):
            queries, index = Queries.distinct(edges[:, 0], edges[:, 1], False)
            listed = queries.answers_in(self.listed, self.undirected)
            is_known |= np.isin(pack(index, edges[:, 2]), listed)
        if self.graph:
            is_known |= holds(self.graph, edges, self.splits, self.job)
        return is_known


def read_known(
    nodes: Nodes, graph: Graph | None, own: Graph | None, options: PredictOptions, job: Job
) -> Known:
    repeats = options.repeats and not options.edges
    listed = [nodes.new_edges[: 0 if repeats else None].astype(np.int32)]
    for path in options.exclude_edges:
        file = QuestionFile(path, side_file_flags(options), nodes.model, job.progress)
        encoder = Encoder(nodes)
        for questions in file.edges(_PART_ROWS, are_known=True):
            relation = None if "relation" in questions else options.relation
            edges = encoder.edges(questions.with_relation(relation))
            encoder.count(usable := edges.min(axis=1) >= 0)
            listed.append(edges[usable].astype(np.int32))
        if encoder.unknown:
            # A few such edges are harmless, since they could be no answers anyway.
            mostly = 2 * encoder.unknown > encoder.rows
            (job.progress.warn if mostly else job.progress.note)(
                f"{encoder.unknown} of the {encoder.rows} edge(s) of {path} name something that "
                f"the model lacks, such as {encoder.first_unknown}"
            )
    exclude, lack = "none" if repeats else options.exclude or "all", None
    if exclude == "none":
        graph = None
    elif not graph and not (options.near or options.neighbours):
        try:
            remedy = ", or --exclude none to allow those among the answers"
            graph = own or own_graph(nodes.model, "to leave out the edges that it knows", remedy)
        except InputError as error:
            if options.exclude:
                raise
            lack = error
    if graph and graph.artifact.meta["lacks_low_rows"]:
        job.progress.warn(
            f"{graph.path} is from a release that did not keep the rows below --min-weight, so "
            "they can be answers: run its `gemb partition` again; the model need not train again"
        )
    return Known(graph, exclude, np.concatenate(listed), nodes.model.undirected, job, lack)
