"""Keys, values and nodes in the words of a reader who does not know gemb."""

import re
from typing import Any

from stages.core.runtime.units import format_setting, format_value

# A name and a meaning for each metric, the most telling first. {k} is the number in its key.
_METRICS = {
    "recall_at_.+": ("Recall@{k}", "The share of a user's held-out items in their top {k}"),
    "ndcg_at_.+": ("NDCG@{k}", "Like recall, with more credit for a higher place"),
    "mrr": ("Mean reciprocal rank", "1 if the true answer is always first, 0.1 if always tenth"),
    "hits_at_(1|10)": ("Hits@{k}", "How often the true answer is in the top {k}"),
    "accuracy": ("Accuracy", "The share of rows that get the right class"),
    "micro_f1": ("Micro-F1", "Precision and recall over all labels together"),
    "micro_f1_top": ("Micro-F1, count known", "When each row gets as many labels as it truly has"),
    "macro_f1": ("Macro-F1", "Precision and recall, with each class counting alike"),
    "auc": ("AUC", "How often a true case outscores a false one"),
    "log_loss": ("Log loss", "How wrong the probabilities are; lower is better"),
    "r2": ("R²", "The share of the variance that is explained"),
    "rmse": ("RMSE", "The size of a typical error; lower is better"),
}
# Any other key is plain enough once its underscores are spaces.
_NAMES = {
    "buffer": "Partitions in memory",
    "buffer_bytes": "Memory for partitions",
    "bytes_moved": "Moved to and from disk",
    "bytes_per_epoch": "Moved in each epoch",
    "candidates": "Most candidates for an edge",
    "chunks": "Chunks in a batch",
    "cold_edges": "Held-out edges with a new end",
    "cold_lr": "Learning rate from scratch",
    "cold_users": "Users with no training edge",
    "degree_fraction": "Share of negatives drawn by degree",
    "dim": "Floats a node",
    "drift": "Drift of the vectors",
    "dtype": "Number format of features",
    "earlier_score": "The earlier model",
    "f1": "F1",
    "gpu_mode": "Use of the GPU",
    "held_out_in_train": "Held-out edges that also train",
    "init": "Warm start",
    "io_wait_seconds": "Seconds waiting for data",
    "l2": "L2 penalty",
    "lower_bound": "Fewest swaps possible",
    "lr": "Learning rate",
    "n3": "N3 penalty",
    "per_element": "A learning rate for each float",
    "piece_edges": "Edges read at a time",
    "random_edges": "Sign of random edges",
    "random_mrr": "Mean reciprocal rank at random",
    "relation_weight": "Weight of relation prediction",
    "respelt": "Ids spelt anew",
    "score": "This model",
    "sides": "Nodes of each side",
    "smooth": "Smoothing",
    "swapped": "Sign of swapped columns",
    "tol": "Tolerance",
    "too_low": "Sign of another scale of weights",
    "train_seconds": "Seconds of training",
    "typed": "Ranked within types",
    "types": "Nodes of each type",
    "unknown_tails": "Sign of wrong ids",
    "valid": "Validation",
}
# The keys of these are the user's own words.
_BY_NAME = ("types", "columns", "below_min_weight")
_SHARES = ("new_nodes", "lost_nodes", "new_edges", "lost_edges")


def metrics_in(values: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The key, the name and the meaning of each metric that a result has."""
    found = []
    for pattern, (name, meaning) in _METRICS.items():
        for key, value in values.items():
            if value is not None and re.fullmatch(pattern, key):
                k = key.rpartition("_")[2]
                found.append((key, name.format(k=k), meaning.format(k=k)))
    return found


def name_of(key: str) -> str:
    if key.startswith("valid_"):
        return f"{name_of(key.removeprefix('valid_'))} in validation"
    for _, name, _ in metrics_in({key: 0}):
        return name
    return _NAMES.get(key) or key.replace("_", " ").capitalize()


def text_of(value: Any, key: str) -> str:
    if isinstance(value, dict):
        spell = setting_text if key == "settings" else text_of
        names = {each: each if key in _BY_NAME else name_of(each) for each in value}
        return "; ".join(f"{names[each]}: {spell(value[each], each)}" for each in value)
    if key in _SHARES and isinstance(value, float):
        return f"{value:.1%}"
    if key == "ended_by":
        return value.replace("_", " ")
    return format_value(value, key)


def range_text(summary: dict[str, Any], key: str) -> str:
    """A metric's 95% range, if the result has one."""
    return " to ".join(text_of(end, key) for end in summary.get("interval", {}).get(key) or ())


def setting_text(value: Any, key: str) -> str:
    return text_of(value, "settings") if isinstance(value, dict) else format_setting(value, key)
