"""`gemb recipes`: write the make recipes out."""

import re
import sys
from pathlib import Path

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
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
