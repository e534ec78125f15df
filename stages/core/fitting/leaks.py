"""Whether the rows that a FIT is scored on are ones that it, or its MODEL, has learnt from."""

from pathlib import Path

import numpy as np

from stages.core.fitting.data.examples import Examples
from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit
from stages.core.fitting.fitted import FittedAgain
from stages.core.graph.model import Model
from stages.core.graph.seen import labels_were_seen, name_keys, seen_labels
from stages.core.runtime.errors import InputError


class Leaks:
    def __init__(self, fit: Fit, data: Data) -> None:
        self._fit, self._model = fit, Model.open(data.path) if data.is_model else None
        none = np.zeros(0, np.uint64)
        # A MODEL's nodes are known by name, and any other rows by their features.
        self._nodes = fit.fitted.nodes if fit.fitted and self._model else none
        self._rows = FittedAgain(fit.fitted.rows if fit.fitted and not len(self._nodes) else none)
        self._labels = seen_labels(self._model) if self._model else none
        self._fitted_nodes = self._seen_labels = 0

    def add(self, examples: Examples) -> None:
        self._rows.add(examples.features)
        if len(self._nodes):
            self._fitted_nodes += int(np.isin(examples.key_hashes(), self._nodes).sum())
        if self._model and len(self._labels):
            types = self._model.types
            kinds = None if types.shared_names else examples.keys[str(types.column)]
            self._seen_labels += int(
                np.isin(name_keys(examples.keys["node"], kinds), self._labels).sum()
            )

    def refuse_any(self, undivided_files: list[Path]) -> None:
        if self._model and self._seen_labels:
            raise labels_were_seen(self._model, self._seen_labels)
        if seen := self._what_was_fitted(undivided_files):
            raise InputError(
                f"{self._fit.artifact.path} was fitted on {seen}, so a score would flatter it: "
                "score other rows, or keep some back in the fit (`gemb optimize-qn --holdout 0.2`)"
            )

    def _what_was_fitted(self, undivided_files: list[Path]) -> str | None:
        if len(self._nodes):
            fitted = self._fit.artifact.summary["rows"]
            count = round(self._fitted_nodes * fitted / len(self._nodes))
            about = "" if fitted == len(self._nodes) else "about "
            return f"{about}{count} of these nodes" if count else None
        if file := next(filter(self._fit.was_given, undivided_files), None):
            return str(file)
        rows = self._rows
        return f"{rows.found / rows.compared:.0%} of these rows" if rows.is_beyond_chance else None
