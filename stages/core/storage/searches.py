"""The folders in which `gemb tune` keeps its trials, inside its `--out`, until it has finished."""

from pathlib import Path

from stages.core.storage.disk import delete_files
from stages.core.storage.drafts import clear_drafts
from stages.core.storage.store import delete_artifact

TRIALS = ".trials"
JOURNAL = "trials.json"
# The files from which a dense core is read.
CORE_EDGES, CORE_NODES = "core.parquet", "core-nodes.parquet"


def set_aside_searches(out: Path) -> list[Path]:
    """Those that made way for a search with other options, the newest first."""
    journals = [each for each in out.glob(f"{TRIALS}-*/{JOURNAL}") if not each.parent.is_symlink()]
    return [each.parent for each in sorted(journals, key=lambda each: -each.stat().st_mtime_ns)]


def delete_search(folder: Path) -> None:
    if folder.is_symlink():
        return
    for path in (*folder.glob("trial-*"), folder / "core"):
        delete_artifact(path)
    for name in (CORE_EDGES, CORE_NODES, JOURNAL):
        clear_drafts(folder / name)
    delete_files(folder, [CORE_EDGES, CORE_NODES, JOURNAL])
