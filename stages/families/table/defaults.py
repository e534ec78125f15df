"""Turning options into settings, with defaults that follow the graph's size and shape."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from stages.core.graph.graph import Graph
from stages.core.planning.budget import default_dim, plan_for_graph
from stages.core.runtime.errors import UnsuitedError
from stages.core.runtime.job import Job
from stages.core.runtime.memory import working_memory
from stages.core.scores.function import ScoreFunction, score_function
from stages.families.common import hardware
from stages.families.table.options import ALL_NEGATIVES, TableOptions
from stages.families.table.settings import Settings
from stages.families.table.step_shape import chunk_count, default_batch_size, fit_step
from stages.families.table.trial_step import trial_step

Number = TypeVar("Number", int, float)
# At the full rate, a trained model loses more in its first epochs than a short run wins back.
_WARM_RATE_SHARE = 0.25
_SMOOTH = 0.5
_PLAIN_DIM = 128
# With several pairs of types, nodes start around their types' centres. A lower rate keeps those.
_TYPE_SPREAD, _TYPED_RATE, _TYPED_N3 = 0.15, 0.3, 0.07
_SPARSE_EDGES_A_NODE = 8
_FEW_EDGES = 50_000
PIECE_EDGE_BYTES = 128
_MAX_PIECE_EDGES = 1 << 22


def resolve(
    options: TableOptions,
    graph: Graph,
    job: Job,
    buffer: int | None,
    fixed: dict[str, Any],
    inherited: dict[str, Any],
    workers: int = 1,
    local_ranks: int = 1,
) -> Settings:
    """Fill in the defaults, and check that the run fits in memory.

    `buffer` comes from an ORDER. `fixed` has the dim of an `--init` and perhaps its model, and
    `inherited` its settings, if it is a table model. This host has `local_ranks` of the `workers`.
    """
    nodes, edges = graph.layout.nodes, graph.edge_count("train")
    plain = graph.relation_count == 1
    symmetric = plain and (graph.undirected or graph.signatures.is_log)
    model = options.model or fixed.get("model") or ("dot" if symmetric else "complex")
    score = score_function(model)
    dim = options.dim or fixed.get("dim") or _default_dim(nodes, score)
    if score.paired and dim % 2:
        raise UnsuitedError(f"--dim counts floats, and {model} pairs them: {dim} must be even")
    if options.relation_weight and not score.has_relations:
        raise UnsuitedError(
            f"--relation-weight needs a model with relations: drop it, or --model {model}"
        )

    device = hardware.choose_device(options.device, job.progress)
    is_mixed = len(graph.signatures.pairs) > 1 and score.has_relations and not score.distance
    usual = {
        "negatives": _default_negatives(max(graph.layout.sizes), edges, score),
        "degree_fraction": 0.5,
        "n3": _TYPED_N3 if is_mixed else score.n3,
        "relation_weight": 0.0,
        # Outside vectors have had whatever smoothing they need.
        "smooth": _SMOOTH if plain and not score.has_relations and not fixed else 0.0,
    }
    chosen = {
        name: _given(getattr(options, name), inherited.get(name, usual[name])) for name in usual
    }
    # All nodes are too many, once a graph has outgrown that default.
    if options.negatives is None and chosen["negatives"] == ALL_NEGATIVES:
        chosen["negatives"] = usual["negatives"]
    if plain:
        chosen["relation_weight"] = 0.0
    negatives = chosen["negatives"]
    # Where all of a type's rows in the buffer are negatives, hubs would outweigh the others.
    plan = plan_for_graph(graph, dim, job.memory, buffer, workers, negatives or nodes)
    usual_batch = default_batch_size(edges // workers, negatives or nodes, device)
    batch_size = min(edges, options.batch_size or usual_batch)
    epochs = _given(options.epochs, _default_epochs(edges, score))
    usual_lr = _default_rate(edges / nodes, plan.per_element, score, is_mixed)
    cold_lr = inherited.get("cold_lr") or usual_lr
    lr = _given(options.lr, cold_lr * (_WARM_RATE_SHARE if inherited and not options.freeze else 1))
    settings = Settings(
        model=model,
        dim=dim,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        cold_lr=cold_lr if inherited else lr,
        **chosen,
        staleness=_given(options.staleness, 0 if device == "cpu" else 4),
        device=device,
        precision="fp32",
        seed=options.seed,
        buffer=plan.buffer,
        per_element=plan.per_element,
        workers=workers,
        hubs=plan.hubs,
        type_spread=_TYPE_SPREAD if is_mixed else 0.0,
        # Earlier vectors lie around the centres that they were trained with, if any.
        centre_seed=(inherited.get("centre_seed") if fixed else options.seed) if is_mixed else None,
        chunks=chunk_count(batch_size, negatives or nodes, device),
        piece_edges=min(
            _MAX_PIECE_EDGES, max(1 << 16, working_memory(job.memory) // PIECE_EDGE_BYTES)
        ),
    )
    products = dim * max(settings.negative_counts(graph))
    settings = replace(
        settings, precision=hardware.choose_precision(options.precision, device, products)
    )
    if (options.device, device) == ("auto", "cuda") and not hardware.gpu_agrees(
        partial(trial_step, settings, graph), settings.precision, job.progress
    ):
        return resolve(
            replace(options, device="cpu"),
            graph,
            job,
            buffer,
            fixed,
            inherited,
            workers,
            local_ranks,
        )
    return fit_step(settings, graph, job, options.batch_size is None, local_ranks)


def _given(value: Number | None, default: Number) -> Number:
    return default if value is None else value


def _default_dim(nodes: int, score: ScoreFunction) -> int:
    return default_dim(nodes) if score.has_relations else min(default_dim(nodes), _PLAIN_DIM)


def _default_negatives(candidates: int, edges: int, score: ScoreFunction) -> int:
    """With no relation to learn, more epochs repay their time better than more negatives."""
    count = 128
    if score.has_relations and edges <= 50_000_000:
        count = 512 if edges <= 2_000_000 else 256
    return ALL_NEGATIVES if candidates <= count else count


def _default_epochs(edges: int, score: ScoreFunction) -> int:
    """A small knowledge graph still gains from more, and they take only seconds."""
    scale = 750 if score.has_relations and edges < _FEW_EDGES else 500
    return min(50, max(3, round(scale / edges**0.3)))


def _default_rate(
    edges_a_node: float, per_element: bool, score: ScoreFunction, is_mixed: bool
) -> float:
    if not per_element:
        return 0.6 * score.lr_factor
    if is_mixed:
        return _TYPED_RATE
    is_sparse = edges_a_node < _SPARSE_EDGES_A_NODE
    return 0.4 * score.lr_factor * (score.sparse_lr_factor if is_sparse else 1)
