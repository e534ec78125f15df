"""DATA as a command names it: which files it is, and how they are known again."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.storage.artifact import MANIFEST, digest_of, is_artifact
from stages.core.storage.fields import stored_options
from stages.core.tables.faults import NoRowsError
from stages.core.tables.files import is_parquet
from stages.core.tables.options import DataFormat
from stages.core.tables.parquet import ParquetTable
from stages.core.tables.paths import fingerprint, list_files, source_name
from stages.core.tables.splits import file_keys
from stages.core.tables.vectors import marked_ids
from stages.core.tables.words import role_of

_PLACED = ("label", "split")


@dataclass(frozen=True)
class Data:
    """The DATA, `--labels` and `--index-base` of a command, and the rows that `predict` wants."""

    path: Path
    labels: Path | None = None
    index_base: int | None = None
    format: DataFormat = field(default_factory=DataFormat)
    unlabelled: bool = False
    node_type: int | None = None
    # How the data was read that a FIT was made from.
    earlier: DataFormat = field(default_factory=DataFormat)

    @property
    def name(self) -> str:
        return source_name(self.path)

    @property
    def is_model(self) -> bool:
        return is_artifact(self.path)

    @property
    def label_files(self) -> list[Path]:
        """The files that say which rows there are."""
        if self.is_model and not self.labels:
            return []
        return list_files([self.labels or self.path])

    @property
    def keys(self) -> list[dict[str, str]]:
        """For each of `label_files`, the label and the split that its place gives."""
        return [
            {role: value for key, value in keys.items() if (role := role_of(key)) in _PLACED}
            for keys in file_keys(self.label_files, [self.labels or self.path])
        ]

    @property
    def encoding(self) -> str | None:
        return self.format.text.over(self.earlier.text).encoding

    @property
    def stored_format(self) -> dict[str, Any] | None:
        return None if self.format == DataFormat() else stored_options(self.format)

    @property
    def files(self) -> list[Path]:
        """The files whose content decides the rows. A manifest has its artifact's checksums."""
        return self.label_files + [self.path / MANIFEST] * self.is_model

    @property
    def vector_ids(self) -> list[str]:
        """The ids of the MODEL that DATA is, or that `gemb export` wrote it from."""
        if self.is_model:
            return Model.open(self.path).vector_ids
        first = self.label_files[0]
        if not first.is_file() or not is_parquet(first):
            return []
        with suppress(NoRowsError):
            return marked_ids(ParquetTable(first, BLOCK_BYTES).schema)
        return []

    def fingerprints(self) -> dict[str, Any]:
        """The fingerprints of DATA and `--labels`. Raises if the two do not go together."""
        prints: dict[str, Any] = {}
        if self.is_model:
            prints["data"] = Model.open(self.path).artifact.fingerprint
        elif self.labels:
            raise InputError(
                f"--labels goes with a MODEL, and {self.name} is none: give it a column of labels, "
                "or give it to `gemb partition --features` and train a model"
            )
        if files := self.label_files:
            prints["labels" if self.is_model else "data"] = fingerprint(files)
        # What was fitted before these were read took every split, and must not be reused.
        if any(keys := self.keys):
            prints["folder_keys"] = digest_of(keys)
        return prints
