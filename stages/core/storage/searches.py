"""The folders in which `tune` and `label` keep their trials, inside `--out`, until they finish.

Such a folder is a search's checkpoint, and is set aside and deleted by the rule in resuming.py.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from stages.core.runtime.job import Job
from stages.core.storage.artifact import digest_of, newest_first
from stages.core.storage.disk import delete_files
from stages.core.storage.drafts import clear_drafts, replace_file
from stages.core.storage.resuming import not_worth_keeping, note_set_aside
from stages.core.storage.store import delete_artifact

TRIALS = ".trials"
JOURNAL = "trials.json"
# The files from which a dense core is read.
CORE_EDGES, CORE_NODES = "core.parquet", "core-nodes.parquet"


def resume_search(folder: Path, key: str, job: Job) -> dict[str, Any]:
    """Make `folder` that of the search `key`, and return its journal, which is empty at first."""
    out = folder.parent
    if job.force:
        for each in (folder, *set_aside_searches(out)):
            delete_search(each)
    if (other := _read_journal(folder).get("key", key)) != key:
        note_set_aside(f"the search in {out}", job.progress)
        (folder / JOURNAL).touch()
        folder.rename(_aside(out, other))
    if _aside(out, key).exists():
        delete_search(folder)
        _aside(out, key).rename(folder)
    for each in not_worth_keeping(set_aside_searches(out), _work_seconds):
        delete_search(each)
    if not (journal := _read_journal(folder)):
        delete_search(folder)
    folder.mkdir(exist_ok=True)
    return journal


def write_journal(folder: Path, journal: dict[str, Any]) -> None:
    """It has the search's `key`, and `trials`, each with the seconds `elapsed` by its end."""
    with replace_file(folder / JOURNAL) as draft:
        draft.write_text(json.dumps(journal))


def set_aside_searches(out: Path) -> list[Path]:
    """The searches that made way for one with other options, the newest first."""
    journals = (each for each in out.glob(f"{TRIALS}-*/{JOURNAL}") if not each.parent.is_symlink())
    return [each.parent for each in newest_first(journals)]


def delete_search(folder: Path) -> None:
    if folder.is_symlink():
        return
    for path in (*folder.glob("trial-*"), folder / "core"):
        delete_artifact(path)
    for name in (CORE_EDGES, CORE_NODES, JOURNAL):
        clear_drafts(folder / name)
    delete_files(folder, [CORE_EDGES, CORE_NODES, JOURNAL])


def _aside(out: Path, key: str) -> Path:
    return out / f"{TRIALS}-{digest_of(key)[:12]}"


def _work_seconds(folder: Path) -> float:
    return max((trial["elapsed"] for trial in _read_journal(folder).get("trials", [])), default=0)


def _read_journal(folder: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        return json.loads((folder / JOURNAL).read_text())
    return {}
