"""Linear routes, which `optimize-qn` fits: alone, or on all ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit
from stages.core.graph.target import Known, Target
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.job import Job, PartProgress
from stages.core.runtime.memory import LEAST_MEMORY
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ProcessGroup
from stages.families.label.inputs import Inputs
from stages.families.label.predictors import Linear, Predictor
from stages.label.folds import Fold, sample_of
from stages.label.self_training import GUESS_WEIGHT, with_guesses
from stages.optimize_qn.options import QnOptions
from stages.optimize_qn.stage import optimize_qn

# The penalty is this over the count of rows, on columns whose variances add up to 1.
_PENALTIES = 3.0, 1.0, 0.2, 0.02
# With more rows than this the penalty hardly matters, and only one is tried.
_MANY_ROWS = 20_000
_TEACHERS_PENALTY = 0.2
_SCALING_ROWS = 8192
# The score of a class that no fitted row has.
_ABSENT = -30.0


@dataclass(frozen=True)
class Fitter:
    """Its files lie in `folder`, which all ranks see."""

    folder: Path
    group: ProcessGroup
    job: Job

    def most_rows(self, width: int) -> int:
        # A rank holds its rows twice while it joins them.
        return self._own_job.memory * self.group.size // (2 * (4 * width + 64))

    def fit(self, rows: Path, options: dict[str, Any]) -> Fit:
        group, asked = self.group, {"rows": str(rows.absolute()), "options": options}
        group.broadcast(Message(asked))
        summary = self._take_part(asked)
        QnOptions(**options).check_finished(summary)
        # A rank that was late may still have answers on their way.
        group.broadcast(Message())
        for rank in group.others:
            while "done" not in group.receive(rank).fields:
                pass
        return Fit.open(rows.with_name("fit"))

    def follow(self) -> None:
        """What the other ranks do, until rank 0 ends the job."""
        while True:
            self._take_part(self.group.broadcast(Message()).fields)
            self.group.send([0], Message({"done": True}))

    @property
    def _own_job(self) -> Job:
        """The tables have half of `--memory`, and a host's ranks share most of the rest."""
        job, memory = self.job, self.job.memory // (3 * self.group.on_this_host)
        progress = PartProgress(job.progress, "linear model")
        return replace(job, memory_flag=max(memory, LEAST_MEMORY), force=True, progress=progress)

    def _take_part(self, asked: dict[str, Any]) -> dict[str, Any]:
        rows, options = Path(asked["rows"]), QnOptions(**asked["options"])
        return optimize_qn(Data(rows), rows.with_name("fit"), options, self._own_job, self.group)


@dataclass(frozen=True)
class LinearRoute:
    """`shares` weigh the tables. The first `plain` columns of each have units of their own.

    It trains itself further on any `unlabelled` nodes.
    """

    columns: Mapping[str, int]
    shares: Mapping[str, float]
    plain: Mapping[str, int]
    fitter: Fitter
    unlabelled: np.ndarray | None = None

    @property
    def most_rows(self) -> int:
        return self.fitter.most_rows(sum(self.columns.values()))

    def tries(self, inputs: Inputs, fold: Fold, labels: int) -> list[Predictor]:
        penalties = _PENALTIES if labels <= _MANY_ROWS else _PENALTIES[2:3]
        if (nodes := self.unlabelled) is None:
            return self._fit(inputs, fold.train, penalties)
        (teacher,) = self._fit(inputs, fold.train, [_TEACHERS_PENALTY])
        both = with_guesses(fold.train, nodes, teacher.scores(inputs.gather(self.columns, nodes)))
        # The penalty is for as many rows as the true labels and their guesses stand for.
        weight = len(both.nodes) / ((1 + GUESS_WEIGHT) * len(fold.train.nodes))
        return self._fit(inputs, both, [each * weight for each in penalties])

    def refit(self, inputs: Inputs, train: Known, tried: int, _: list[Predictor]) -> Predictor:
        return self.tries(inputs, Fold(train, train.take(slice(0))), len(train.nodes))[tried]

    def _fit(self, inputs: Inputs, train: Known, penalties: Sequence[float]) -> list[Predictor]:
        target = inputs.target
        train, sampled = sample_of(target, train, self.most_rows)
        centres, scales = self._scaling(
            inputs.gather(self.columns, train.at_most(_SCALING_ROWS).nodes)
        )
        path = self.fitter.folder / "rows.parquet"
        features = pa.list_(pa.float32(), len(scales))
        schema = pa.schema({"label": _labels(target, train.values[:0]).type, "features": features})
        plainly = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with path.open("wb") as file, pq.ParquetWriter(file, schema, **plainly) as out:
            for own, rows in inputs.space.take(inputs.reader(self.columns), train.nodes):
                values = pa.FixedSizeListArray.from_arrays(
                    ((rows - centres) * scales).ravel(), type=features
                )
                out.write_table(
                    pa.table([_labels(target, train.values[own]), values], schema=schema)
                )
        options = {
            "loss": "squared" if target.kind == "numbers" else "logistic",
            "multilabel": target.kind == "lists",
            "tol": 1e-3,
            "max_iterations": 300,
        }
        predictors: list[Predictor] = []
        for penalty in penalties:
            fit = self.fitter.fit(path, options | {"l2": penalty / len(train.nodes)})
            weights = _for_all_classes(fit, target)
            weights[:-1] *= scales[:, None]
            # A class that was thinned gets its true odds back.
            weights[-1] -= centres @ weights[:-1] + np.log(sampled)
            predictors.append(Linear(self.columns, weights.astype(np.float32)))
        return predictors

    def _scaling(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres, and the factors that give each table its share of a variance of 1."""
        centres, spreads = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
        spreads[spreads < 1e-5 * np.abs(centres) + 1e-8] = 0
        parts, cuts = [], np.cumsum(list(self.columns.values()))[:-1]
        for name, own in zip(self.columns, np.split(spreads, cuts), strict=True):
            plain = self.plain.get(name, 0)
            sizes = np.append(
                own[:plain], np.full(len(own) - plain, _root_mean_square(own[plain:]))
            )
            share = self.shares.get(name, 1.0) / np.sqrt(len(own))
            parts.append(np.divide(share, sizes, out=np.zeros(len(own)), where=own > 0))
        scales = np.concatenate(parts)
        scales /= np.linalg.norm(scales * spreads) or 1
        return centres.astype(np.float32), scales.astype(np.float32)


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).sum() / max(1, len(values))))


def _labels(target: Target, values: np.ndarray) -> pa.Array:
    if target.kind != "lists":
        return pa.array(values)
    rows = Matrix.of_nonzeros(target.rows(values))
    return pa.ListArray.from_arrays(rows.starts.astype(np.int32), rows.columns.astype(np.int32))


def _for_all_classes(fit: Fit, target: Target) -> np.ndarray:
    """The fit's weights, with a column for each of the target's classes."""
    table = fit.objective.tables(fit.weights)[0]
    if target.kind == "numbers":
        return table.copy()
    present = list(map(int, fit.schema.classes))
    weights = np.zeros((len(table), target.width))
    weights[-1] = _ABSENT
    # Of two classes, only the second has weights.
    weights[:, present] = np.pad(table, ((0, 0), (len(present) - table.shape[1], 0)))
    return weights
