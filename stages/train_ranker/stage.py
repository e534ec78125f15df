"""`gemb train-ranker`: a copy of a MODEL, with links, rules and weights to rank its answers."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.graph.adjacency import holds
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.names import rows_in
from stages.core.graph.origin import is_own_graph, origin_of, own_graph
from stages.core.graph.seen import FITTED_EDGES, SeenEdges, check_unseen
from stages.core.ranker.evidence.rules import Rules
from stages.core.ranker.evidence_source import EvidenceSource
from stages.core.ranker.kinds import KINDS
from stages.core.ranker.links import Links
from stages.core.ranker.weights import Weights
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import Team, open_team
from stages.core.storage.artifact import CHECKPOINT, Artifact, FileEntry
from stages.core.storage.fields import Identity
from stages.core.storage.resuming import Goal
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output, open_output
from stages.train_ranker.counting import count_rules
from stages.train_ranker.examples import gather_examples
from stages.train_ranker.fitting import fit
from stages.train_ranker.link_files import EDGE_BYTES, write_links
from stages.train_ranker.options import RankerOptions

# The most paths of each length. Long paths tell much only in a sparse graph of several relations.
_BUDGETS = {
    "log": [],
    "plain": [1024, 8192, 2048],
    "dense": [1024, 2048, 1024],
    "sparse": [1024, 2048, 1024, 768, 768],
}
_DENSE_EDGES_A_NODE = 8
# Known answers are ranked too if this share of the validation edges repeat one.
_LEAST_REPEATS, _SAMPLE_EDGES = 0.01, 2000
_STEPS = Goal(3, "steps", lambda earlier: 3 if earlier.is_finished else earlier.meta["steps"])


def train_ranker(
    path: Path, graph_path: Path | None, out: Path, options: RankerOptions, job: Job
) -> Summary:
    model = Model.open(path)
    graph = Graph.open(graph_path) if graph_path else own_graph(model, "to count evidence in")
    init = Model.open(options.init) if options.init else None
    _check(model, graph, init, out)
    inputs = {"model": model, "graph": graph} | ({"init": init} if init else {})
    fingerprints = {role: each.artifact.fingerprint for role, each in inputs.items()}
    with open_output(out, "model", Identity.of(options), fingerprints, job) as output:
        if stored := output.reuse():
            return stored
        with open_team(job.threads) as team:
            return _Run(model, graph, init, output, options, team, job).finish()


def _check(model: Model, graph: Graph, init: Model | None, out: Path) -> None:
    if model.is_ranked:
        raise InputError(f"{model.path} has a ranker already: give the model that it was made of")
    if model.target:
        raise InputError(
            f"{model.path} predicts labels, and a ranker orders links: give it the --out of `gemb "
            "train-embeddings` on a graph without labels"
        )
    if out.resolve() == model.path.resolve():
        raise InputError(f"--out would replace {model.path}: give another folder")
    if not is_own_graph(model.artifact, graph):
        raise InputError(
            f"{model.path} was not trained on {graph.path}: drop --graph, or run `gemb "
            f"train-embeddings {graph.path} --init {model.path}` and give that model"
        )
    if init:
        _check_init(model, graph, init)
    elif not graph.edge_count("valid"):
        raise InputError(
            f"{graph.path} has no validation edges to fit a ranker on: run `gemb partition` with "
            "--holdout 0.05 and train again, or give the --init of a ranker that had some"
        )
    else:
        check_unseen(model, graph, "valid")


def _check_init(model: Model, graph: Graph, init: Model) -> None:
    if not init.is_ranked:
        raise InputError(f"--init {init.path} has no ranker: give the --out of `gemb train-ranker`")
    for name, theirs, ours in (
        ("kind of model", init.name, model.name),
        ("direction of edges", init.undirected, graph.undirected),
        ("use of times", init.artifact.meta["ranker"]["has_times"], graph.has_times()),
    ):
        if theirs != ours:
            raise InputError(
                f"--init {init.path} was fitted for another {name} than {model.path} has: run "
                "`gemb train-ranker` on a model like it that has validation edges, and give that"
            )


def _plan(graph: Graph, without: tuple[str, ...], job: Job) -> dict[str, Any]:
    """The kinds of evidence that a graph can have, and how far its paths are walked."""
    is_plain = graph.relation_count == 1
    is_log, sample = is_plain and graph.signatures.is_log, graph.sample("valid", _SAMPLE_EDGES)
    is_dense = graph.edge_count("train") > _DENSE_EDGES_A_NODE * graph.layout.nodes
    density = "dense" if is_dense else "sparse"
    applies = {
        "links": not is_log and not (is_plain and graph.undirected),
        "paths": not is_log,
        "neighbours": not is_log,
        "follows": graph.has_times(),
        "repeats": holds(graph, sample, ("train",), job).sum() > _LEAST_REPEATS * len(sample),
    }
    return {
        "kinds": [kind for kind in KINDS if applies.get(kind, True) and kind not in without],
        "budgets": _BUDGETS["log" if is_log else "plain" if is_plain else density],
        "has_times": graph.has_times(),
    }


@dataclass
class _Run:
    model: Model
    graph: Graph
    init: Model | None
    output: Output
    options: RankerOptions
    team: Team
    job: Job
    files: dict[str, FileEntry] = field(default_factory=dict)

    def finish(self) -> Summary:
        """The links and the rules each end in a checkpoint. The fit takes a bounded time."""
        model, graph, output, init = self.model, self.graph, self.output, self.init
        plan = (
            init.artifact.meta["ranker"] if init else _plan(graph, self.options.without, self.job)
        )
        if earlier := output.resume(_STEPS):
            self.files = dict(earlier.files)
        else:
            size = sum(each["size"] for each in model.artifact.files.values())
            output.check_disk_space(size + EDGE_BYTES * graph.edge_count("train"), "use no ranker")
            self._checkpoint(write_links(graph, output, self.job), steps=1)
        links, relations = Links.of(self._so_far()), graph.relation_rows
        if "rules" not in self.files:
            rules = count_rules(links, relations, plan["budgets"], self.team, self.job.progress)
            self._checkpoint({"rules": output.stage_array("rules", rules)}, steps=2)
        rules = self._so_far().read_whole("rules")
        source = EvidenceSource(model, links, Rules.of(rules), plan["kinds"], plan["budgets"])
        weights, seen, found = self._carried(init) if init else self._fitted(source, relations)

        arrays = weights.arrays() | {FITTED_EDGES: seen.rows}
        files = self.files | {key: output.stage_array(key, each) for key, each in arrays.items()}
        files |= {key: output.stage_copy(model.artifact, key) for key in model.artifact.files}
        ranker = {
            **plan,
            "reorders": found["reorders"],
            "seen": seen.meta,
            "is_carried": bool(init),
        }
        meta = model.artifact.meta | {
            "ranker": ranker,
            "graph": origin_of(graph, output.path, model.artifact),
            "keeps_vectors_of": model.vector_ids,
        }
        found = {**found, "evidence": plan["kinds"], "rules": len(rules)}
        return output.commit(
            dict(sorted(files.items())), meta, model.artifact.summary | {"ranker": found}
        )

    def _checkpoint(self, files: dict[str, FileEntry], steps: int) -> None:
        self.files |= files
        self.output.commit(self.files, self.model.artifact.meta | {"steps": steps}, {}, CHECKPOINT)

    def _so_far(self) -> Model:
        return Model(Artifact.read(self.output.path, self.output.own_checkpoint))

    def _carried(self, init: Model) -> tuple[Weights, SeenEdges, Summary]:
        rows = rows_in(self.graph.relation_names, init.relation_names)
        if self.graph.relation_count == init.relation_count == 1:
            rows = np.zeros(1, np.int64)
        if not self.graph.undirected:
            rows = np.r_[rows, np.where(rows < 0, rows, rows + init.reverse_offset)]
        found = init.artifact.summary["ranker"]
        return Weights.of(init).for_relations(rows), SeenEdges.fitted_by(init), found

    def _fitted(self, source: EvidenceSource, relations: int) -> tuple[Weights, SeenEdges, Summary]:
        graph, job = self.graph, self.job
        with closing(Scratch(self.output.scratch)) as scratch:
            if not (examples := gather_examples(graph, source, scratch, self.team, job)):
                raise InputError(
                    f"every validation edge of {graph.path} is a repeat: drop --without repeats"
                )
            job.progress.note(f"fitting the ranker on {len(examples)} queries")
            is_random = not graph.is_cut_in_order and "repeats" not in source.kinds
            fitted = fit(examples, relations, is_random, self.options.seed, self.team)
        if not fitted.reorders:
            job.progress.note("the evidence shows no gain, so answers keep the vectors' order")
        found = {
            "reorders": fitted.reorders,
            "queries": len(examples),
            "valid_mrr": fitted.ranker_mrr,
            "vectors_valid_mrr": fitted.vectors_mrr,
        }
        start = graph.artifact.summary.get("held_out_from", {}).get("test")
        return fitted.weights, replace(SeenEdges.of_graph(graph, "valid"), before=start), found
