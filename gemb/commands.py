"""A function for each command. `python -m gemb_cli.bindings` writes this file."""

from __future__ import annotations

from typing import Literal

from gemb._running import run
from gemb._training import run_both
from gemb._values import Location, Name, Repeated, Result, Spec, Table
from gemb.model import Model

__all__ = [
    "compare",
    "embed",
    "evaluate",
    "export",
    "gossip_avg",
    "info",
    "optimize_qn",
    "order",
    "partition",
    "predict",
    "prune",
    "recipes",
    "report",
    "sample_quantize",
    "samples",
    "train",
    "train_embeddings",
    "tune",
]


def train(
    edges: Repeated[Table] | None = None,
    *,
    head: Name | None = None,
    tail: Name | None = None,
    relation: Name | None = None,
    weight: Name | None = None,
    time: Name | None = None,
    out: Location | None = None,
    nodes: Repeated[Table] | None = None,
    valid: Repeated[Table] | None = None,
    test: Repeated[Table] | None = None,
    holdout: float = 0.0,
    split_by: str = "hash",
    train_all: bool = False,
    min_weight: float | None = None,
    format: str | None = None,
    strict: bool = False,
    columns: Spec | None = None,
    columns_of: Repeated[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: bool | None = None,
    quotes: bool | None = None,
    skip_lines: int = 0,
    undirected: bool = False,
    bipartite: bool = False,
    partitions: int | None = None,
    workers: int | None = None,
    dim: int | None = None,
    features: Repeated[Table] | None = None,
    labels: Repeated[Table] | None = None,
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
    model: str | None = None,
    epochs: int | None = None,
    max_time: str | None = None,
    negatives: str | float | None = None,
    degree_fraction: float | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    n3: str | float = "auto",
    smooth: str | float = "auto",
    relation_weight: float | None = None,
    staleness: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    init: Table | None = None,
    freeze: bool = False,
    validate: bool = False,
    patience: int | None = None,
    metric: str | None = None,
    ignore_direction: bool = False,
    classes: bool = False,
    batches: str | None = None,
    fanout: Spec | None = None,
    dtype: Literal["fp32", "fp16", "int8"] | None = None,
    dropout: float | None = None,
    token_file: Location | None = None,
    tls_ca: Location | None = None,
    timeout: str | None = None,
    checkpoint_every: str = "5m",
) -> Model:
    """Partition edges and train a model on them.

    `head`, `tail`, `relation`, `weight` and `time` name the columns. `out` keeps the work, as
    `out/graph` and `out/model`; without it, the files last as long as the Model. The other keywords
    are the flags of `gemb partition` and `gemb train-embeddings`.
    """
    return run_both(partition, train_embeddings, locals())


def partition(
    edges: Repeated[Table] | None = None,
    *,
    out: Location,
    nodes: Repeated[Table] | None = None,
    valid: Repeated[Table] | None = None,
    test: Repeated[Table] | None = None,
    holdout: float = 0.0,
    split_by: str = "hash",
    train_all: bool = False,
    min_weight: float | None = None,
    format: str | None = None,
    strict: bool = False,
    columns: Spec | None = None,
    columns_of: Repeated[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: bool | None = None,
    quotes: bool | None = None,
    skip_lines: int = 0,
    undirected: bool = False,
    bipartite: bool = False,
    partitions: int | None = None,
    workers: int | None = None,
    dim: int | None = None,
    features: Repeated[Table] | None = None,
    labels: Repeated[Table] | None = None,
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Read edge lists into a GRAPH.

    The keywords are the flags of `gemb partition --help`.
    """
    return run(partition, locals())


def order(
    graph: Location,
    *,
    out: Location,
    buffer: int | None = None,
    dim: int | None = None,
    strategy: Literal["best", "beta", "hilbert", "row"] = "best",
    plot: Location | None = None,
    workers: int = 1,
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Plan the swaps of partitions between disk and memory, or between ranks.

    The keywords are the flags of `gemb order --help`.
    """
    return run(order, locals())


def sample_quantize(
    graph: Location,
    *,
    out: Location | None = None,
    serve: str | None = None,
    fanout: Spec | None = None,
    dtype: Literal["fp32", "fp16", "int8"] | None = None,
    epochs: int | None = None,
    batch_size: int = 512,
    token_file: Location | None = None,
    tls_cert: Location | None = None,
    tls_key: Location | None = None,
    insecure: bool = False,
    address_file: Location | None = None,
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Sample and shrink mini-batches for `train-embeddings --model sage`.

    The keywords are the flags of `gemb sample-quantize --help`.
    """
    return run(sample_quantize, locals())


def train_embeddings(
    graph: Location | None = None,
    *,
    out: Location,
    order: Location | None = None,
    model: str | None = None,
    dim: int | None = None,
    epochs: int | None = None,
    max_time: str | None = None,
    negatives: str | float | None = None,
    degree_fraction: float | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    n3: str | float = "auto",
    smooth: str | float = "auto",
    relation_weight: float | None = None,
    staleness: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    init: Table | None = None,
    freeze: bool = False,
    validate: bool = False,
    patience: int | None = None,
    metric: str | None = None,
    ignore_direction: bool = False,
    classes: bool = False,
    batches: str | None = None,
    fanout: Spec | None = None,
    dtype: Literal["fp32", "fp16", "int8"] | None = None,
    dropout: float | None = None,
    token_file: Location | None = None,
    tls_ca: Location | None = None,
    timeout: str | None = None,
    workers: int | None = None,
    checkpoint_every: str = "5m",
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Learn a vector for each node and relation.

    The keywords are the flags of `gemb train-embeddings --help`.
    """
    return run(train_embeddings, locals())


def tune(
    graph: Location,
    *,
    out: Location,
    max_time: str,
    metric: str | None = None,
    relation: Name | None = None,
    direction: Literal["heads", "tails", "both"] = "both",
    try_: Repeated[str] | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    checkpoint_every: str = "5m",
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Search for better settings, and keep the best MODEL.

    The keywords are the flags of `gemb tune --help`.
    """
    return run(tune, locals())


def optimize_qn(
    data: Table,
    *,
    out: Location,
    labels: Table | None = None,
    multilabel: bool = False,
    unit: bool = False,
    holdout: str | float | None = None,
    index_base: int | None = None,
    method: Literal["lbfgs", "dave"] = "lbfgs",
    workers: int | None = None,
    loss: Literal["logistic", "squared"] | None = None,
    l2: float | None = None,
    intercept: bool = True,
    hidden: int = 0,
    batch_fraction: float = 1.0,
    overlap: float | None = None,
    sampling: Literal["consecutive", "independent"] | None = None,
    step: float | None = None,
    tol: float | None = None,
    max_iterations: int = 5000,
    deadline: str | None = None,
    timeout: str = "30s",
    checkpoint_every: str = "10s",
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Fit a classifier or a regression to its optimum.

    The keywords are the flags of `gemb optimize-qn --help`.
    """
    return run(optimize_qn, locals())


def gossip_avg(
    data: Table,
    *,
    out: Location,
    labels: Table | None = None,
    multilabel: bool = False,
    unit: bool = False,
    holdout: str | float | None = None,
    index_base: int | None = None,
    workers: int | None = None,
    topology: Location | None = None,
    rounds: str | float = "auto",
    accelerate: bool = True,
    epochs: int = 1,
    batch_size: int | None = None,
    loss: Literal["logistic", "squared"] | None = None,
    l2: float | None = None,
    intercept: bool = True,
    hidden: int = 0,
    timeout: str = "30s",
    checkpoint_every: str = "10s",
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Learn in one streaming pass, on ranks that average with their neighbours.

    The keywords are the flags of `gemb gossip-avg --help`.
    """
    return run(gossip_avg, locals())


def evaluate(
    model: Location,
    *,
    graph: Location | None = None,
    data: Table | None = None,
    labels: Table | None = None,
    index_base: int | None = None,
    split: Literal["test", "valid"] = "test",
    relation: Name | None = None,
    direction: Literal["heads", "tails", "both"] = "both",
    protocol: Literal["auto", "full", "sampled"] = "auto",
    candidates: int | None = None,
    top: int = 20,
    per_relation: bool = False,
    per_class: bool = False,
    out: Location | None = None,
    min: Repeated[str] | None = None,
    baseline: Location | None = None,
    metric: str | None = None,
    max_drop: float | None = None,
    seed: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Score a MODEL on held-out edges or labels, or a FIT on labelled rows.

    The keywords are the flags of `gemb evaluate --help`.
    """
    return run(evaluate, locals())


def compare(
    new: Location,
    earlier: Location,
    *,
    model: Location | None = None,
    max: Repeated[str] | None = None,
    out: Location | None = None,
    threads: int | None = None,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Measure how much a GRAPH or a MODEL differs from an earlier one.

    The keywords are the flags of `gemb compare --help`.
    """
    return run(compare, locals())


def export(
    model: Location,
    *,
    to: Location,
    split: str | None = None,
    relations: bool = False,
    reverse: bool = False,
    memory: str | None = None,
    threads: int | None = None,
    quiet: bool = True,
) -> Result:
    """Write a model's vectors, or a graph's edges, for other tools.

    The keywords are the flags of `gemb export --help`.
    """
    return run(export, locals())


def predict(
    model: Location,
    *,
    near: Repeated[Name] | None = None,
    head: Repeated[Name] | None = None,
    tail: Repeated[Name] | None = None,
    queries: Table | None = None,
    edges: Table | None = None,
    all: bool = False,
    neighbours: bool = False,
    relation: Name | None = None,
    type: str | None = None,
    top: int | None = None,
    graph: Location | None = None,
    exclude: Literal["none", "train", "train,valid", "all"] | None = None,
    exclude_edges: Repeated[Table] | None = None,
    with_edges: Table | None = None,
    min_weight: float | None = None,
    trained_only: bool = False,
    approximate: bool = False,
    index: Location | None = None,
    side: Literal["head", "tail"] | None = None,
    to: Location | None = None,
    classes: bool = False,
    data: Table | None = None,
    labels: Table | None = None,
    unlabelled: bool = False,
    index_base: int | None = None,
    format: str | None = None,
    columns: Spec | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: bool | None = None,
    quotes: bool | None = None,
    skip_lines: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    quiet: bool = True,
) -> Result:
    """Find neighbours or likely links, score edges, or apply a FIT.

    The keywords are the flags of `gemb predict --help`.
    """
    return run(predict, locals())


def embed(
    model: Location,
    *,
    to: Location,
    edges: Repeated[Table] | None = None,
    features: Repeated[Table] | None = None,
    graph: Location | None = None,
    classes: bool = False,
    relation: Name | None = None,
    min_weight: float | None = None,
    format: str | None = None,
    columns: Spec | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: bool | None = None,
    quotes: bool | None = None,
    skip_lines: int = 0,
    memory: str | None = None,
    threads: int | None = None,
    temp_dir: Location | None = None,
    quiet: bool = True,
) -> Result:
    """Give new nodes vectors, without training again.

    The keywords are the flags of `gemb embed --help`.
    """
    return run(embed, locals())


def info(
    artifact: Location,
    *,
    verify: bool = False,
    quiet: bool = True,
) -> Result:
    """Describe an artifact, and check that it is whole.

    The keywords are the flags of `gemb info --help`.
    """
    return run(info, locals())


def report(
    artifacts: Repeated[Location],
    *,
    to: Location,
    previous: Repeated[Location] | None = None,
    memory: str | None = None,
    threads: int | None = None,
    quiet: bool = True,
) -> Result:
    """Write one self-contained page: results, example answers, curves and a map of the nodes.

    The keywords are the flags of `gemb report --help`.
    """
    return run(report, locals())


def recipes(
    *,
    to: Location,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Write out the make recipes: embed, mpi, dpu, nightly and whole-system.

    The keywords are the flags of `gemb recipes --help`.
    """
    return run(recipes, locals())


def prune(
    folder: Location,
    *,
    keep: int = 7,
    tonight: str | None = None,
    quiet: bool = True,
) -> Result:
    """Delete the nightly recipe's old runs, but never the current one.

    The keywords are the flags of `gemb prune --help`.
    """
    return run(prune, locals())


def samples(
    *,
    to: Location,
    force: bool = False,
    quiet: bool = True,
) -> Result:
    """Write out the sample data that the manual's examples use.

    The keywords are the flags of `gemb samples --help`.
    """
    return run(samples, locals())
