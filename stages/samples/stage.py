"""`gemb samples`: copy the sample data out of the installation."""

from pathlib import Path

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.storage.drafts import replace_file

SHIPPED = Path(__file__).parents[2] / "sample_data"


def samples(to: Path, job: Job) -> Summary:
    files = {
        str(path.relative_to(SHIPPED)): path.read_bytes()
        for path in sorted(SHIPPED.rglob("*"))
        if path.is_file() and path.suffix not in (".py", ".pyc")
    }
    # A file that is right stays as it is, so that what was made from it is still reused.
    due = [name for name in files if not _holds(to / name, files[name])]
    for name in due:
        if (to / name).exists() and not job.force:
            raise InputError(f"{to / name} differs from gemb's: give --force to replace it")
    for name in due:
        with replace_file(to / name) as draft:
            draft.write_bytes(files[name])
    return job.result({"to": str(to), "files": list(files)})


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
