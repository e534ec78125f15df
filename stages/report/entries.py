"""The artifacts of a page, each with a short name."""

import os
from dataclasses import dataclass
from pathlib import Path

from stages.core.runtime.job import Summary
from stages.core.storage.artifact import MANIFEST, Artifact, is_artifact

_KINDS = ("graph", "order", "batches", "model", "fit", "report", "comparison")


@dataclass(frozen=True)
class Entry:
    """An entry that `is_previous` is only there to be compared with."""

    artifact: Artifact
    name: str
    is_previous: bool

    @property
    def summary(self) -> Summary:
        return self.artifact.summary

    @property
    def label(self) -> str:
        return f"{self.name} (previous)" if self.is_previous else self.name

    def was_made_from(self, other: "Entry") -> bool:
        return other.artifact.fingerprint in self.artifact.manifest["inputs"].values()


def open_entries(paths: list[Path], previous: list[Path]) -> list[Entry]:
    """The previous ones first. A name leaves out the folders that all have in common."""
    earlier, later = ([each for path in own for each in _open(path)] for own in (previous, paths))
    common = os.path.commonpath([each.path.absolute().parent for each in earlier + later])
    return [
        Entry(each, str(each.path.absolute().relative_to(common)), is_previous)
        for artifacts, is_previous in ((earlier, True), (later, False))
        for each in artifacts
    ]


def of_kind(entries: list[Entry], kind: str) -> list[Entry]:
    return [each for each in entries if each.artifact.kind == kind]


def _open(path: Path) -> list[Artifact]:
    """An artifact, or all those in a recipe's folder."""
    inside = [] if is_artifact(path) else sorted(path.glob(f"*/{MANIFEST}"))
    artifacts = [Artifact.open(each.parent) for each in inside] or [Artifact.open(path)]
    return sorted(artifacts, key=lambda each: (*_KINDS, each.kind).index(each.kind))
