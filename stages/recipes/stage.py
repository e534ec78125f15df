import re
import shutil
import sys
from pathlib import Path

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import check_range
from stages.core.storage.drafts import replace_file

_SHIPPED = Path(__file__).parents[2] / "recipes"


def recipes(to: Path, job: Job) -> Summary:
    if not re.fullmatch(r"[\w./+@-]+", str(to)):
        raise InputError(f"--to {to}: make cannot handle this path: use letters, digits and _./+@-")
    paths = sorted([*_SHIPPED.glob("*.mk"), *_SHIPPED.glob("*.sh")])
    files = {path.name: path.read_bytes() for path in paths}
    for name, content in files.items():
        if not job.force and (to / name).exists() and (to / name).read_bytes() != content:
            raise InputError(f"{to / name} differs from gemb's: give --force to replace it")
    if (program := Path(sys.executable).with_name("gemb")).exists():
        files["gemb-path"] = bytes(program)
    for name, content in files.items():
        with replace_file(to / name) as draft:
            draft.write_bytes(content)
    return job.result({"to": str(to), "files": list(files)})


def prune(folder: Path, keep: int, tonight: str | None, job: Job) -> Summary:
    """Leave `keep` nightly runs, which are `tonight` and the newest others, and the current one."""
    check_range("keep", keep, 1)
    # Only the recipe writes this stamp, as it begins a run.
    stamps = folder.glob(f"run-{'[0-9a-f]' * 12}/.steps/graph")
    runs = [each.parents[1] for each in sorted(stamps, key=lambda each: -each.stat().st_mtime_ns)]
    others = [run for run in runs if run.name != tonight][keep - bool(tonight) :]
    old = [run for run in others if run.resolve() != (folder / "current").resolve()]
    for run in old:
        # The stamp goes last, so that the next night finishes what a kill leaves.
        for path in sorted(run.iterdir(), key=lambda path: path.name == ".steps"):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        run.rmdir()
    return job.result({"deleted": [run.name for run in old]})
