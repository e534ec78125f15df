"""`gemb evaluate FIT`: how well it predicts the labels of DATA."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.errors import InputError, clip_all
from stages.core.fitting.fit import Fit
from stages.core.fitting.scored import Scoring
from stages.core.job import Job, Summary
from stages.core.samples.classes import class_key, class_numbers
from stages.core.samples.source import Data
from stages.evaluate.metrics import ClassMetrics, NumberMetrics
from stages.evaluate.report import reported


def evaluate_fit(path: Path, data: Data, split: str, out: Path | None, job: Job) -> Summary:
    fit = Fit.open(path)
    inputs = {"fit": fit.artifact.fingerprint, **data.fingerprints()}
    return reported(lambda: _measure(fit, data, split, job), out, {"split": split}, inputs, job)


def _measure(fit: Fit, data: Data, split: str, job: Job) -> Summary:
    scoring = Scoring(fit, data, job)
    blocks = ((block.outputs, block.labels) for block in scoring.blocks(split, with_labels=True))
    if fit.schema.classes:
        source = str(data.labels or data.name)
        return {**measure_classes(blocks, fit.schema.classes, source), **scoring.findings}
    metrics = NumberMetrics()
    for outputs, labels in blocks:
        metrics.add(outputs[:, 0], np.asarray(labels))
    return {**metrics.result(), **scoring.findings}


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
