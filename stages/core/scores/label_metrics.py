"""Metrics of predicted classes and numbers, gathered a block at a time."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from stages.core.graph.target import amounts
from stages.core.runtime.errors import InputError, clip_all
from stages.core.runtime.job import Summary
from stages.core.tables.classes import class_key, class_numbers

_LOG_HALF = -np.log(2)


class ClassMetrics:
    def __init__(self, classes: int) -> None:
        # One more place counts the labels that the model has no class for.
        self._true, self._predicted, self._right = np.zeros((3, classes + 1))
        self._loss, self._likely, self._likely_and_right = 0.0, 0, 0
        self._ranked: list[tuple[np.ndarray, np.ndarray]] | None = [] if classes == 2 else None

    def add(self, log_probabilities: np.ndarray, truth: np.ndarray) -> None:
        """`truth` is -1 for an unknown class, which is a miss, and is left out of the loss."""
        guesses, known, places = log_probabilities.argmax(axis=1), truth >= 0, len(self._true)
        self._true += np.bincount(truth % places, minlength=places)
        self._predicted += np.bincount(guesses, minlength=places)
        self._right += np.bincount(guesses[guesses == truth], minlength=places)
        self._loss -= float(log_probabilities[known, truth[known]].sum())
        likely = log_probabilities.max(axis=1) > _LOG_HALF
        self._likely += int(likely.sum())
        self._likely_and_right += int((guesses == truth)[likely].sum())
        if self._ranked is not None:
            self._ranked.append((log_probabilities[:, 1] - log_probabilities[:, 0], truth == 1))

    def result(self, classes: list[str], unknown_classes: int) -> Summary:
        true, predicted, right = self._true[:-1], self._predicted[:-1], self._right[:-1]
        seen = true + predicted > 0
        f1_sum = (2 * right[seen] / (true + predicted)[seen]).sum()
        summary: Summary = {
            "accuracy": float(right.sum() / self._true.sum()),
            "macro_f1": float(f1_sum / (seen.sum() + unknown_classes)),
            "micro_f1": float(2 * self._likely_and_right / (self._likely + self._true.sum())),
            "micro_f1_top": float(right.sum() / self._true.sum()),
            "log_loss": self._loss / float(true.sum()),
        }
        if self._ranked is not None:
            summary["auc"] = _auc(*map(np.concatenate, zip(*self._ranked, strict=True)))
        return {
            **summary,
            "commonest_class": {"accuracy": float(true.max() / self._true.sum())},
            "rows_of_unknown_classes": int(self._true[-1]),
            "per_class": _per_class(classes, true, predicted, right),
        }


def _per_class(
    classes: list[str], true: np.ndarray, predicted: np.ndarray, right: np.ndarray
) -> list[Summary]:
    """The arrays count each class's rows. A class that is never true or predicted is left out."""
    return [
        {
            "class": classes[each],
            "rows": int(true[each]),
            "precision": float(right[each] / max(1, predicted[each])),
            "recall": float(right[each] / max(1, true[each])),
            "f1": float(2 * right[each] / (true[each] + predicted[each])),
        }
        for each in np.flatnonzero(true + predicted)
    ]


def _auc(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, with a tie as half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not len(negatives) or not len(positives):
        return None
    below = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(negatives) * len(positives)))


class LabelMetrics:
    """Metrics of rows that each have any number of labels."""

    def __init__(self, classes: int) -> None:
        self._true, self._predicted, self._right = np.zeros((3, classes))
        self._rows = self._unknown = self._top = self._top_right = 0
        self._loss = 0.0

    def add(self, log_probabilities: np.ndarray, truth: np.ndarray, unknown: np.ndarray) -> None:
        """`truth` is a matrix of booleans, and `unknown` counts each row's other labels."""
        likely = log_probabilities > _LOG_HALF
        self._true += truth.sum(axis=0)
        self._predicted += likely.sum(axis=0)
        self._right += (likely & truth).sum(axis=0)
        order = np.argsort(-log_probabilities, axis=1, kind="stable")
        top = np.arange(truth.shape[1]) < (truth.sum(axis=1) + unknown)[:, None]
        self._top += int(top.sum())
        self._top_right += int(np.take_along_axis(truth, order, axis=1)[top].sum())
        absent = np.maximum(-np.expm1(log_probabilities[~truth]), np.finfo(float).tiny)
        self._loss -= float(log_probabilities[truth].sum() + np.log(absent).sum())
        self._rows, self._unknown = self._rows + len(truth), self._unknown + int(unknown.sum())

    def result(self, classes: list[str], unknown_classes: int) -> Summary:
        true, both = self._true.sum() + self._unknown, self._true + self._predicted
        f1_sum = (2 * self._right[both > 0] / both[both > 0]).sum()
        return {
            "micro_f1": float(2 * self._right.sum() / max(1, true + self._predicted.sum())),
            "micro_f1_top": float(2 * self._top_right / max(1, true + self._top)),
            "macro_f1": float(f1_sum / max(1, np.count_nonzero(both) + unknown_classes)),
            "log_loss": self._loss / self._rows,
            "labels_of_unknown_classes": self._unknown,
            "per_class": _per_class(classes, self._true, self._predicted, self._right),
        }


class NumberMetrics:
    def __init__(self) -> None:
        self._rows, self._mean, self._spread, self._errors = 0, 0.0, 0.0, 0.0

    def add(self, predicted: np.ndarray, truth: np.ndarray) -> None:
        rows, gap = self._rows + len(truth), float(truth.mean()) - self._mean
        self._spread += len(truth) * (float(truth.var()) + gap * gap * self._rows / rows)
        self._mean += gap * len(truth) / rows
        self._errors += float(np.square(predicted - truth).sum())
        self._rows = rows

    def result(self) -> Summary:
        r2 = 1 - self._errors / self._spread if self._spread else None
        return {"rmse": (self._errors / self._rows) ** 0.5, "r2": r2}


class _ClassNumbers:
    """Numbers true labels by the model's classes, and those that it lacks from -1 down."""

    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self._numbers: dict[str, int] = {}
        self._unknown: dict[str, int] = {}

    def of(self, labels: pa.Array) -> np.ndarray:
        encoded, numbers, unknown = labels.dictionary_encode(), self._numbers, self._unknown
        texts = encoded.dictionary.to_pylist()
        if fresh := [text for text in texts if text not in numbers]:
            for text, number in zip(fresh, class_numbers(fresh, self._classes), strict=True):
                if number < 0:
                    number = unknown.setdefault(class_key(text), -1 - len(unknown))
                numbers[text] = number
        return np.array([numbers[text] for text in texts], np.int64)[encoded.indices.to_numpy()]

    def count_unknown(self, source: str, may_lack_some: bool) -> int:
        """Raises if they look like the model's own classes, spelt otherwise."""
        unknown = sorted(label for label, number in self._numbers.items() if number < 0)
        folded = {label.casefold() for label in self._classes}
        respelled = not may_lack_some or any(label.casefold() in folded for label in unknown)
        if unknown and (respelled or len(unknown) == len(self._numbers)):
            raise InputError(
                f"{source} has the label(s) {clip_all(unknown)}, and the model's classes are "
                f"{clip_all(self._classes)}: spell the labels as they were in training"
            )
        return len(self._unknown)


def measure_classes(
    blocks: Iterable[tuple[np.ndarray, pa.Array]], classes: list[str], source: str
) -> Summary:
    """Each block has log-probabilities and true labels."""
    metrics, numbers = ClassMetrics(len(classes)), _ClassNumbers(classes)
    for outputs, labels in blocks:
        metrics.add(outputs, np.maximum(numbers.of(labels), -1))
    return metrics.result(classes, numbers.count_unknown(source, may_lack_some=len(classes) > 2))


def measure_labels(
    blocks: Iterable[tuple[np.ndarray, pa.Array]], classes: list[str], source: str
) -> Summary:
    """Each block has each label's log-probability, and lists of true labels."""
    metrics, numbers = LabelMetrics(len(classes)), _ClassNumbers(classes)
    for outputs, lists in blocks:
        rows = np.repeat(np.arange(len(lists)), lists.value_lengths())
        labels, truth = numbers.of(lists.flatten()), np.zeros(outputs.shape, bool)
        known = labels >= 0
        truth[rows[known], labels[known]] = True
        unknown_rows = np.unique(np.stack([rows, labels])[:, ~known], axis=1)[0]
        metrics.add(outputs, truth, np.bincount(unknown_rows, minlength=len(lists)))
    return metrics.result(classes, numbers.count_unknown(source, may_lack_some=True))


def measure_outputs(
    blocks: Iterable[tuple[np.ndarray, pa.Array]], kind: str, classes: list[str], source: str
) -> Summary:
    """`kind` is a `Target`'s. Each block has a model's outputs, and the true labels."""
    if kind != "numbers":
        return (measure_labels if kind == "lists" else measure_classes)(blocks, classes, source)
    metrics = NumberMetrics()
    for outputs, labels in blocks:
        metrics.add(outputs[:, 0], amounts(labels, source))
    return metrics.result()
