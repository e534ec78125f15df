"""`gemb prune`: delete old nights, or the checkpoints that were set aside in an artifact."""

from pathlib import Path

from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import check_range
from stages.core.storage.artifact import CHECKPOINT, MANIFEST, Artifact, is_artifact, set_aside
from stages.core.storage.disk import delete_files
from stages.core.storage.drafts import clear_drafts
from stages.core.storage.fields import Identity
from stages.core.storage.searches import delete_search, set_aside_searches
from stages.core.storage.store import delete_artifact, open_output

# All that a night writes. Each but `changes` has a stamp of its name, less any suffix.
_ARTIFACTS = (
    *("graph", "order", "scored-model", "scores", "changes", "drift"),
    *("full-graph", "full-order", "model", "scored-ranked", "ranked"),
)
_FILES = ("vectors.parquet", "top.parquet", "report.html")
_STAMPS = ".steps"


def prune(folder: Path, keep: int, tonight: str | None, job: Job) -> Summary:
    """Leave `keep` nightly runs, which are `tonight` and the newest others, and the current one."""
    check_range("keep", keep, 1)
    if is_artifact(folder):
        return job.result({"deleted": _clear_set_aside(folder, job)})
    others = [run for run in nights_in(folder) if run.name != tonight][keep - bool(tonight) :]
    old = [run for run in others if run.resolve() != (folder / "current").resolve()]
    return job.result({"deleted": [run.name for run in old if _delete_night(run, job)]})


def nights_in(folder: Path) -> list[Path]:
    """The nightly recipe's runs, the newest first."""
    # Only the recipe writes this stamp, as it begins a run. A night that is a link lies elsewhere.
    stamps = [
        stamp
        for stamp in folder.glob(f"run-{'[0-9a-f]' * 12}/{_STAMPS}/graph")
        if not any(each.is_symlink() for each in (stamp, *stamp.parents[:2]))
    ]
    return [each.parents[1] for each in sorted(stamps, key=lambda each: -each.stat().st_mtime_ns)]


def _delete_night(run: Path, job: Job) -> bool:
    """False if a command is still writing there."""
    if not all(delete_artifact(run / name) for name in _ARTIFACTS):
        return False
    written = [name for name in _FILES if (run / _STAMPS / Path(name).stem).exists()]
    for name in written:
        if not (run / name).is_symlink():
            clear_drafts(run / name)
    delete_files(run, written)
    # The graph's stamp goes last, so that the next night finishes what a kill leaves.
    delete_files(run / _STAMPS, [Path(name).stem for name in reversed((*_ARTIFACTS, *_FILES))])
    delete_files(run, [])
    if run.exists():
        job.progress.note(f"{run} stays, for the files in it that the recipe did not write")
    return True


def _clear_set_aside(path: Path, job: Job) -> list[str]:
    kind = Artifact.read(path, MANIFEST if (path / MANIFEST).exists() else CHECKPOINT).kind
    with open_output(path, kind, Identity({}), {}, job) as output:
        records, searches = set_aside(path), set_aside_searches(path)
        output.clear_set_aside()
        for folder in searches:
            delete_search(folder)
    return records + [each.name for each in searches]
