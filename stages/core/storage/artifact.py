"""Reading an artifact: a directory of files, described by its manifest."""

import json
import resource
import stat
import weakref
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

import xxhash

from stages.core.runtime.errors import InputError
from stages.core.runtime.locations import RemotePath
from stages.core.storage.checksums import HELD_FILES, FileCheck, damaged_file, open_stored
from stages.core.storage.upgrade import upgrade

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
CHECKPOINT = "checkpoint.json"
LOCK = ".gemb-lock"
SET_ASIDE = "checkpoint.{}.json"
MADE_BY = {
    "graph": "partition",
    "order": "order",
    "model": "train-embeddings",
    "batches": "sample-quantize",
    "fit": "optimize-qn",
    "report": "evaluate",
}
_KEYS = {"kind", "format_version", "options", "inputs", "files", "meta", "summary"}


class FileEntry(TypedDict):
    name: str
    size: int
    checksum: str


def digest_of(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def file_fingerprint(path: Path) -> list[int | str] | None:
    """Size, and modification time or version; None for a pipe, which never counts as unchanged."""
    if str(path) == "-":
        return None
    status = path.stat()
    if isinstance(path, RemotePath):
        return [status.st_size, path.version()]
    return [status.st_size, status.st_mtime_ns] if stat.S_ISREG(status.st_mode) else None


@dataclass(frozen=True)
class Artifact:
    path: Path
    manifest: dict[str, Any]
    fingerprint: str = ""
    # Where a link in `path` led at first, so that a reader stays there when the link moves.
    folder: Path | None = None
    record: str = MANIFEST
    # For each key of a file that is held open, a path to it that outlasts its name.
    held: dict[str, Path] = field(default_factory=dict, compare=False)
    _checks: dict[Path, FileCheck] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def read(cls, path: Path, record: str = MANIFEST) -> "Artifact":
        """Parse a commit record, without looking at the files that it names."""
        damaged = InputError(f"{path / record} is damaged or is not gemb's: make {path} again")
        folder = path if path.resolve() == path.absolute() else path.resolve()
        try:
            manifest = json.loads((folder / record).read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {manifest['format_version']}, and this gemb reads "
                    f"up to {FORMAT_VERSION}: upgrade gemb"
                )
            entries = manifest["files"].values()
            # A name with a folder in it would let a manifest point outside its directory.
            contained = all(
                set(entry) >= FileEntry.__required_keys__ and "/" not in entry["name"]
                for entry in entries
            )
            if not contained or not set(manifest) >= _KEYS:
                raise damaged
            checksums = {key: entry["checksum"] for key, entry in manifest["files"].items()}
            upgraded = upgrade(manifest)
            # The same graph from files of another layout is the same graph.
            meta = {key: value for key, value in manifest["meta"].items() if key != "reading"}
            return cls(path, upgraded, digest_of([meta, checksums]), folder, record)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged from error

    @classmethod
    def open(cls, path: Path, kind: str | None = None) -> "Artifact":
        """Open a finished artifact, after checking its kind and the sizes of its files."""
        remedy = f": give the --out of `gemb {MADE_BY[kind]}`" if kind else ""
        if not path.exists():
            raise InputError(f"{path} does not exist{remedy}")
        if not (path / MANIFEST).is_file():
            if (path / CHECKPOINT).is_file():
                raise InputError(f"{path} is unfinished: run the command that began it again")
            raise InputError(f"{path} is not a gemb artifact (it has no {MANIFEST}){remedy}")
        artifact = cls.read(path)
        if kind and artifact.kind != kind:
            raise InputError(f"{path} is of kind {artifact.kind}, not {kind}{remedy}")
        artifact.check(checksums=False)
        return artifact

    def holding(self, keys: Collection[str]) -> "Artifact":
        """The same artifact, whose files of `keys` stay readable after they are deleted."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(keys) > soft // 4:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + len(keys), hard), hard))
        holder = replace(self, held={})
        streams = ExitStack()
        weakref.finalize(holder, streams.close)
        for key in keys:
            stream = streams.enter_context(open_stored(self.locate(key)))
            holder.held[key] = HELD_FILES / str(stream.fileno())
        return holder

    @property
    def kind(self) -> str:
        return self.manifest["kind"]

    @property
    def is_finished(self) -> bool:
        return self.record == MANIFEST

    @property
    def files(self) -> dict[str, FileEntry]:
        return self.manifest["files"]

    @property
    def meta(self) -> dict[str, Any]:
        return self.manifest["meta"]

    @property
    def summary(self) -> dict[str, Any]:
        return self.manifest["summary"]

    def file(self, key: str) -> Path:
        """A file that will be read whole, which has been checked against its checksum."""
        return self.check_of(key, self.locate(key)).finish()

    def locate(self, key: str) -> Path:
        """A file that will be read in parts, unchecked."""
        return self.held.get(key) or (self.folder or self.path) / self.files[key]["name"]

    def check_of(self, key: str, path: Path) -> FileCheck:
        entry = self.files[key]
        return self._checks.setdefault(path, FileCheck(path, entry["size"], entry["checksum"]))

    def check(self, checksums: bool) -> None:
        for key, entry in self.files.items():
            path = self.locate(key)
            if not path.is_file():
                raise damaged_file(path, "is missing")
            if (size := path.stat().st_size) != entry["size"]:
                raise damaged_file(path, f"has {size} bytes, not {entry['size']}")
            if checksums:
                self.file(key)


def set_aside(path: Path) -> list[str]:
    """The records of checkpoints that made way for another command's run, the newest first."""
    return [each.name for each in newest_first(path.glob(SET_ASIDE.format("*")))]


def newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda each: -each.stat().st_mtime_ns)


def stored_names(path: Path) -> set[str]:
    """The files that any record in the folder names."""
    names: set[str] = set()
    for record in (MANIFEST, CHECKPOINT, *set_aside(path)):
        with suppress(OSError, InputError):
            names |= {file["name"] for file in Artifact.read(path, record).files.values()}
    return names


def is_artifact(path: Path) -> bool:
    if isinstance(path, RemotePath):
        return False
    return any((path / record).exists() for record in (MANIFEST, CHECKPOINT))


def format_version(meta: dict[str, Any]) -> int:
    """The lowest that will do. A reader of version 1 would take named types for sides.

    One of version 2 would miss sparse features, and misread labels and networks of the new kinds.
    """
    description = meta.get("description", {})
    if any(map((meta | description).get, ("sparse_features", "label_lists", "target", "rarity"))):
        return 3
    return 2 if "types" in description.get("vocabulary", meta) else 1
