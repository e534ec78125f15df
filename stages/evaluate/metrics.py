"""Metrics of predicted classes and numbers, gathered a block at a time."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from stages.core.runtime.errors import InputError, clip_all
from stages.core.runtime.job import Summary
from stages.core.tables.classes import class_key, class_numbers


class ClassMetrics:
    def __init__(self, classes: int) -> None:
        # One more place counts the labels that the model has no class for.
        self._true, self._predicted, self._right = np.zeros((3, classes + 1))
        self._loss = 0.0
        self._ranked: list[tuple[np.ndarray, np.ndarray]] | None = [] if classes == 2 else None

    def add(self, log_probabilities: np.ndarray, truth: np.ndarray) -> None:
        """`truth` is -1 for an unknown class, which is a miss, and is left out of the loss."""
        guesses, known, places = log_probabilities.argmax(axis=1), truth >= 0, len(self._true)
        self._true += np.bincount(truth % places, minlength=places)
        self._predicted += np.bincount(guesses, minlength=places)
        self._right += np.bincount(guesses[guesses == truth], minlength=places)
        self._loss -= float(log_probabilities[known, truth[known]].sum())
        if self._ranked is not None:
            self._ranked.append((log_probabilities[:, 1] - log_probabilities[:, 0], truth == 1))

    def result(self, unknown_classes: int) -> Summary:
        true, predicted, right = self._true[:-1], self._predicted[:-1], self._right[:-1]
        seen = true + predicted > 0
        f1_sum = (2 * right[seen] / (true + predicted)[seen]).sum()
        summary: Summary = {
            "accuracy": float(right.sum() / self._true.sum()),
            "macro_f1": float(f1_sum / (seen.sum() + unknown_classes)),
            "log_loss": self._loss / float(true.sum()),
        }
        if self._ranked is not None:
            summary["auc"] = _auc(*map(np.concatenate, zip(*self._ranked, strict=True)))
        return {**summary, "rows_of_unknown_classes": int(self._true[-1])}


def _auc(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, with a tie as half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not len(negatives) or not len(positives):
        return None
    below = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(negatives) * len(positives)))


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


def measure_classes(
    blocks: Iterable[tuple[np.ndarray, pa.Array]], classes: list[str], source: str
) -> Summary:
    """From blocks of log-probabilities and true labels."""
    metrics = ClassMetrics(len(classes))
    numbers: dict[str, int] = {}
    for outputs, labels in blocks:
        encoded = labels.dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        if fresh := [text for text in texts if text not in numbers]:
            numbers.update(zip(fresh, class_numbers(fresh, classes).tolist(), strict=True))
        metrics.add(outputs, np.array([numbers[text] for text in texts])[encoded.indices])
    unknown = sorted(label for label, number in numbers.items() if number < 0)
    folded = {label.casefold() for label in classes}
    respelled = len(classes) == 2 or any(label.casefold() in folded for label in unknown)
    if unknown and (respelled or len(unknown) == len(numbers)):
        raise InputError(
            f"{source} has the label(s) {clip_all(unknown)}, and the model's classes are "
            f"{clip_all(classes)}: spell the labels as they were in training"
        )
    return metrics.result(len(set(map(class_key, unknown))))
