# `make stubs` writes this file, from the declarations of the options.

from typing import TypedDict, overload

import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

from gemb._values import Location, Name, Repeated, Result, Spec, Table
from gemb.model import Model

__all__ = [
    "compare",
    "embed",
    "evaluate",
    "export",
    "fingerprint",
    "gossip_avg",
    "info",
    "label",
    "optimize_qn",
    "order",
    "partition",
    "predict",
    "prune",
    "publish",
    "recipes",
    "report",
    "sample_quantize",
    "samples",
    "train",
    "train_embeddings",
    "train_ranker",
    "tune",
    "warm_up",
]

class PredictKeywords(TypedDict, total=False):
    near: Repeated[Name] | None
    head: Repeated[Name] | None
    tail: Repeated[Name] | None
    queries: Table | None
    edges: Table | None
    all: bool | None
    neighbours: bool | None
    relation: Name | None
    type: str | None
    side: str | None
    top: int | None
    explain: int | None
    exclude: str | None
    repeats: bool | None
    exclude_edges: Repeated[Table] | None
    only: Table | None
    block: Table | None
    node_columns: Spec | None
    fallback: bool | None
    with_edges: Table | None
    time_format: str | None
    min_weight: float | None
    trained_only: bool | None
    approximate: bool | None
    index: Location | None
    columns: Spec | None
    delimiter: str | None
    header: bool | None
    comments: bool | None
    quotes: bool | None
    skip_lines: int | None
    format: str | None
    encoding: str | None
    drop_incomplete: bool | None
    exact_names: bool | None
    list_separator: str | None
    feature_columns: Spec | None
    label_columns: Spec | None
    classes: bool | None
    unlabelled: bool | None
    graph: Location | None
    memory: str | None
    threads: int | None
    temp_dir: Location | None
    workers: int | None
    timeout: str | None

class EmbedKeywords(TypedDict, total=False):
    features: Repeated[Table] | None
    graph: Location | None
    classes: bool | None
    relation: Name | None
    min_weight: float | None
    time_format: str | None
    columns: Spec | None
    feature_columns: Spec | None
    delimiter: str | None
    header: bool | None
    comments: bool | None
    quotes: bool | None
    skip_lines: int | None
    format: str | None
    encoding: str | None
    drop_incomplete: bool | None
    exact_names: bool | None
    list_separator: str | None
    memory: str | None
    threads: int | None
    temp_dir: Location | None

class EvaluateKeywords(TypedDict, total=False):
    graph: Location | None
    out: Location | None
    split: str | None
    protocol: str | None
    candidates: int | None
    seed: int | None
    top: int | None
    repeats: bool | None
    relation: Name | None
    direction: str | None
    per_relation: bool | None
    per_class: bool | None
    delimiter: str | None
    header: bool | None
    comments: bool | None
    quotes: bool | None
    skip_lines: int | None
    encoding: str | None
    drop_incomplete: bool | None
    exact_names: bool | None
    list_separator: str | None
    feature_columns: Spec | None
    label_columns: Spec | None
    min: Repeated[str] | None
    baseline: Location | None
    metric: str | None
    max_drop: float | None
    memory: str | None
    threads: int | None
    temp_dir: Location | None
    force: bool | None
    quiet: bool | None

def train(
    edges: Repeated[Table] | None = ...,
    *,
    out: Location | None = ...,
    nodes: Repeated[Table] | None = ...,
    valid: Repeated[Table] | None = ...,
    test: Repeated[Table] | None = ...,
    features: Repeated[Table] | None = ...,
    labels: Repeated[Table] | None = ...,
    holdout: float | None = ...,
    split_by: str | None = ...,
    test_from: str | None = ...,
    train_all: bool | None = ...,
    min_weight: float | None = ...,
    event_weights: Spec | None = ...,
    strict: bool | None = ...,
    columns: Spec | None = ...,
    columns_of: Repeated[str] | None = ...,
    node_columns: Repeated[Spec] | None = ...,
    feature_columns: Repeated[Spec] | None = ...,
    label_columns: Repeated[Spec] | None = ...,
    holdout_labels: float | None = ...,
    multilabel: bool | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    format: str | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    time_format: str | None = ...,
    undirected: bool | None = ...,
    bipartite: bool | None = ...,
    partitions: int | None = ...,
    workers: int | None = ...,
    dim: int | None = ...,
    seed: int | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
    model: str | None = ...,
    epochs: int | None = ...,
    max_time: str | None = ...,
    batch_size: int | None = ...,
    lr: float | None = ...,
    device: str | None = ...,
    precision: str | None = ...,
    validate: bool | None = ...,
    patience: int | None = ...,
    metric: str | None = ...,
    init: Table | None = ...,
    freeze: bool | None = ...,
    negatives: str | float | None = ...,
    degree_fraction: float | None = ...,
    n3: str | float | None = ...,
    smooth: str | float | None = ...,
    relation_weight: float | None = ...,
    staleness: int | None = ...,
    half_life: str | float | None = ...,
    ignore_direction: bool | None = ...,
    ignore_relations: bool | None = ...,
    classes: bool | None = ...,
    numbers: bool | None = ...,
    dropout: float | None = ...,
    batches: Location | None = ...,
    fanout: Spec | None = ...,
    dtype: str | None = ...,
    token_file: Location | None = ...,
    tls_ca: Location | None = ...,
    timeout: str | None = ...,
    checkpoint_every: str | None = ...,
    head: Name | None = ...,
    tail: Name | None = ...,
    relation: Name | None = ...,
    weight: Name | None = ...,
    time: Name | None = ...,
    ranker: bool | None = ...,
) -> Model: ...
def partition(
    edges: Repeated[Table] | None = ...,
    *,
    out: Location,
    nodes: Repeated[Table] | None = ...,
    valid: Repeated[Table] | None = ...,
    test: Repeated[Table] | None = ...,
    features: Repeated[Table] | None = ...,
    labels: Repeated[Table] | None = ...,
    holdout: float | None = ...,
    split_by: str | None = ...,
    test_from: str | None = ...,
    train_all: bool | None = ...,
    min_weight: float | None = ...,
    event_weights: Spec | None = ...,
    strict: bool | None = ...,
    columns: Spec | None = ...,
    columns_of: Repeated[str] | None = ...,
    node_columns: Repeated[Spec] | None = ...,
    feature_columns: Repeated[Spec] | None = ...,
    label_columns: Repeated[Spec] | None = ...,
    holdout_labels: float | None = ...,
    multilabel: bool | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    format: str | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    time_format: str | None = ...,
    undirected: bool | None = ...,
    bipartite: bool | None = ...,
    partitions: int | None = ...,
    workers: int | None = ...,
    dim: int | None = ...,
    seed: int | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def order(
    graph: Location,
    *,
    out: Location,
    buffer: int | None = ...,
    dim: int | None = ...,
    strategy: str | None = ...,
    seed: int | None = ...,
    workers: int | None = ...,
    plot: Location | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def sample_quantize(
    graph: Location,
    *,
    out: Location | None = ...,
    fanout: Spec | None = ...,
    dtype: str | None = ...,
    epochs: int | None = ...,
    batch_size: int | None = ...,
    seed: int | None = ...,
    serve: str | None = ...,
    token_file: Location | None = ...,
    tls_cert: Location | None = ...,
    tls_key: Location | None = ...,
    insecure: bool | None = ...,
    address_file: Location | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def train_embeddings(
    graph: Location | None = ...,
    *,
    out: Location,
    model: str | None = ...,
    dim: int | None = ...,
    seed: int | None = ...,
    epochs: int | None = ...,
    max_time: str | None = ...,
    batch_size: int | None = ...,
    lr: float | None = ...,
    device: str | None = ...,
    precision: str | None = ...,
    validate: bool | None = ...,
    patience: int | None = ...,
    metric: str | None = ...,
    order: Location | None = ...,
    init: Table | None = ...,
    freeze: bool | None = ...,
    negatives: str | float | None = ...,
    degree_fraction: float | None = ...,
    n3: str | float | None = ...,
    smooth: str | float | None = ...,
    relation_weight: float | None = ...,
    staleness: int | None = ...,
    half_life: str | float | None = ...,
    ignore_direction: bool | None = ...,
    ignore_relations: bool | None = ...,
    classes: bool | None = ...,
    numbers: bool | None = ...,
    dropout: float | None = ...,
    batches: Location | None = ...,
    fanout: Spec | None = ...,
    dtype: str | None = ...,
    token_file: Location | None = ...,
    tls_ca: Location | None = ...,
    timeout: str | None = ...,
    checkpoint_every: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
    workers: int | None = ...,
) -> Result: ...
def tune(
    graph: Location,
    *,
    out: Location,
    max_time: str,
    metric: str | None = ...,
    try_: Repeated[str] | None = ...,
    device: str | None = ...,
    seed: int | None = ...,
    relation: Name | None = ...,
    direction: str | None = ...,
    checkpoint_every: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def train_ranker(
    model: Location,
    *,
    graph: Location | None = ...,
    out: Location,
    init: Location | None = ...,
    without: Repeated[str] | None = ...,
    seed: int | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def label(
    graph: Location,
    *,
    out: Location,
    to: Location | None = ...,
    classes: bool | None = ...,
    numbers: bool | None = ...,
    metric: str | None = ...,
    route: Repeated[str] | None = ...,
    seed: int | None = ...,
    checkpoint_every: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
    workers: int | None = ...,
    timeout: str | None = ...,
) -> Result: ...
def optimize_qn(
    data: Table,
    *,
    out: Location,
    labels: Table | None = ...,
    index_base: int | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    feature_columns: Spec | None = ...,
    label_columns: Spec | None = ...,
    loss: str | None = ...,
    hidden: int | None = ...,
    l2: float | None = ...,
    intercept: bool | None = ...,
    seed: int | None = ...,
    multilabel: bool | None = ...,
    unit: bool | None = ...,
    holdout: str | float | None = ...,
    method: str | None = ...,
    batch_fraction: float | None = ...,
    overlap: float | None = ...,
    sampling: str | None = ...,
    step: float | None = ...,
    tol: float | None = ...,
    max_iterations: int | None = ...,
    deadline: str | None = ...,
    checkpoint_every: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
    workers: int | None = ...,
    timeout: str | None = ...,
) -> Result: ...
def gossip_avg(
    data: Table,
    *,
    out: Location,
    labels: Table | None = ...,
    index_base: int | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    feature_columns: Spec | None = ...,
    label_columns: Spec | None = ...,
    loss: str | None = ...,
    hidden: int | None = ...,
    l2: float | None = ...,
    intercept: bool | None = ...,
    seed: int | None = ...,
    multilabel: bool | None = ...,
    unit: bool | None = ...,
    holdout: str | float | None = ...,
    topology: Location | None = ...,
    rounds: str | float | None = ...,
    accelerate: bool | None = ...,
    epochs: int | None = ...,
    batch_size: int | None = ...,
    checkpoint_every: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
    workers: int | None = ...,
    timeout: str | None = ...,
) -> Result: ...
def evaluate(
    model: Location,
    *,
    graph: Location | None = ...,
    data: Table | None = ...,
    labels: Table | None = ...,
    out: Location | None = ...,
    split: str | None = ...,
    protocol: str | None = ...,
    candidates: int | None = ...,
    seed: int | None = ...,
    top: int | None = ...,
    repeats: bool | None = ...,
    relation: Name | None = ...,
    direction: str | None = ...,
    per_relation: bool | None = ...,
    per_class: bool | None = ...,
    index_base: int | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    feature_columns: Spec | None = ...,
    label_columns: Spec | None = ...,
    min: Repeated[str] | None = ...,
    baseline: Location | None = ...,
    metric: str | None = ...,
    max_drop: float | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def compare(
    new: Location,
    earlier: Location,
    *,
    model: Location | None = ...,
    scores: Location | None = ...,
    out: Location | None = ...,
    max: Repeated[str] | None = ...,
    metric: str | None = ...,
    max_drop: float | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    force: bool | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def export(
    model: Location,
    *,
    to: Location,
    to_format: str | None = ...,
    relations: bool | None = ...,
    reverse: bool | None = ...,
    split: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
@overload
def predict(
    model: Location,
    *,
    near: Repeated[Name] | None = ...,
    head: Repeated[Name] | None = ...,
    tail: Repeated[Name] | None = ...,
    queries: Table | None = ...,
    edges: Table | None = ...,
    all: bool | None = ...,
    neighbours: bool | None = ...,
    relation: Name | None = ...,
    type: str | None = ...,
    side: str | None = ...,
    top: int | None = ...,
    explain: int | None = ...,
    exclude: str | None = ...,
    repeats: bool | None = ...,
    exclude_edges: Repeated[Table] | None = ...,
    only: Table | None = ...,
    block: Table | None = ...,
    node_columns: Spec | None = ...,
    fallback: bool | None = ...,
    with_edges: Table | None = ...,
    time_format: str | None = ...,
    min_weight: float | None = ...,
    trained_only: bool | None = ...,
    approximate: bool | None = ...,
    index: Location | None = ...,
    columns: Spec | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    format: str | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    feature_columns: Spec | None = ...,
    label_columns: Spec | None = ...,
    classes: bool | None = ...,
    unlabelled: bool | None = ...,
    index_base: int | None = ...,
    graph: Location | None = ...,
    data: Table,
    labels: Table | None = ...,
    to_format: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    quiet: bool | None = ...,
    workers: int | None = ...,
    timeout: str | None = ...,
) -> pa.Table: ...
@overload
def predict(
    model: Location,
    *,
    near: Repeated[Name] | None = ...,
    head: Repeated[Name] | None = ...,
    tail: Repeated[Name] | None = ...,
    queries: Table | None = ...,
    edges: Table | None = ...,
    all: bool | None = ...,
    neighbours: bool | None = ...,
    relation: Name | None = ...,
    type: str | None = ...,
    side: str | None = ...,
    top: int | None = ...,
    explain: int | None = ...,
    exclude: str | None = ...,
    repeats: bool | None = ...,
    exclude_edges: Repeated[Table] | None = ...,
    only: Table | None = ...,
    block: Table | None = ...,
    node_columns: Spec | None = ...,
    fallback: bool | None = ...,
    with_edges: Table | None = ...,
    time_format: str | None = ...,
    min_weight: float | None = ...,
    trained_only: bool | None = ...,
    approximate: bool | None = ...,
    index: Location | None = ...,
    columns: Spec | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    format: str | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    feature_columns: Spec | None = ...,
    label_columns: Spec | None = ...,
    classes: bool | None = ...,
    unlabelled: bool | None = ...,
    index_base: int | None = ...,
    graph: Location | None = ...,
    data: Table | None = ...,
    labels: Table | None = ...,
    to: Location | None = ...,
    to_format: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    quiet: bool | None = ...,
    workers: int | None = ...,
    timeout: str | None = ...,
) -> Result: ...
def embed(
    model: Location,
    *,
    to: Location,
    to_format: str | None = ...,
    edges: Repeated[Table] | None = ...,
    features: Repeated[Table] | None = ...,
    graph: Location | None = ...,
    classes: bool | None = ...,
    relation: Name | None = ...,
    min_weight: float | None = ...,
    time_format: str | None = ...,
    columns: Spec | None = ...,
    feature_columns: Spec | None = ...,
    delimiter: str | None = ...,
    header: bool | None = ...,
    comments: bool | None = ...,
    quotes: bool | None = ...,
    skip_lines: int | None = ...,
    format: str | None = ...,
    encoding: str | None = ...,
    drop_incomplete: bool | None = ...,
    exact_names: bool | None = ...,
    list_separator: str | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    temp_dir: Location | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def info(artifact: Location, *, verify: bool | None = ..., quiet: bool | None = ...) -> Result: ...
def report(
    artifacts: Repeated[Location],
    *,
    to: Location,
    previous: Repeated[Location] | None = ...,
    nights: Location | None = ...,
    memory: str | None = ...,
    threads: int | None = ...,
    quiet: bool | None = ...,
) -> Result: ...
def recipes(*, to: Location, force: bool | None = ..., quiet: bool | None = ...) -> Result: ...
def prune(
    folder: Location, *, keep: int | None = ..., tonight: str | None = ..., quiet: bool | None = ...
) -> Result: ...
def fingerprint(sources: Repeated[Table], *, quiet: bool | None = ...) -> Result: ...
def publish(files: Repeated[Location], *, to: Location, quiet: bool | None = ...) -> Result: ...
def samples(*, to: Location, force: bool | None = ..., quiet: bool | None = ...) -> Result: ...
def warm_up(*, quiet: bool | None = ...) -> Result: ...
