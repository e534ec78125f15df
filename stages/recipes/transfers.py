"""`gemb fingerprint` and `gemb publish`: what the recipes need in order to use addresses."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.storage.artifact import digest_of
from stages.core.storage.drafts import check_not_input, replace_file
from stages.core.tables import paths


def fingerprint(sources: Sequence[Path], job: Job) -> Summary:
    files = paths.list_files(sources)
    if (prints := paths.fingerprint(files)) is None:
        raise InputError("a pipe has no fingerprint: give files, folders or addresses")
    return job.result({"files": len(files), "fingerprint": digest_of(prints)})


def publish(files: Sequence[Path], to: Path, job: Job) -> Summary:
    """Copy each file into the folder or the prefix `to`, whole or not at all."""
    for file in files:
        if not file.is_file():
            raise InputError(f"{file} is not a file: check the path")
        if sum(each.name == file.name for each in files) > 1:
            raise InputError(f"two files are named {file.name}: publish them to two places")
        check_not_input(to / file.name, file)
    for file in files:
        with (
            replace_file(to / file.name) as draft,
            file.open("rb") as source,
            draft.open("wb") as target,
        ):
            shutil.copyfileobj(source, target)
    return job.result({"files": [str(to / file.name) for file in files]})
