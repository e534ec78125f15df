"""`gemb evaluate FIT`: how well it predicts the labels of DATA."""

from functools import partial
from pathlib import Path

from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit
from stages.core.fitting.scored import Scoring
from stages.core.runtime.job import Job, Summary
from stages.core.scores.label_metrics import measure_outputs
from stages.core.storage.fields import Identity
from stages.evaluate.report import reported


def evaluate_fit(path: Path, data: Data, split: str, out: Path | None, job: Job) -> Summary:
    fit = Fit.open(path)
    inputs = {"fit": fit.artifact.fingerprint, **data.fingerprints()}
    identity = Identity(
        {"split": split, "index_base": data.index_base, "data_format": data.stored_format}
    )
    return reported(partial(_measure, fit, data, split, job), out, identity, inputs, job)


def _measure(fit: Fit, data: Data, split: str, job: Job) -> Summary:
    scoring = Scoring(fit, data, job)
    blocks = ((block.outputs, block.labels) for block in scoring.blocks(split, with_labels=True))
    source = str(data.labels or data.name)
    metrics = measure_outputs(blocks, fit.objective.labels, fit.schema.classes, source)
    return metrics | scoring.findings
