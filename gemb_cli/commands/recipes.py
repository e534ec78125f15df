import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import show
from stages.core.runtime.errors import InputError

_SHIPPED = Path(__file__).parents[2] / "recipes"


def recipes(
    to: Annotated[Path, typer.Option(metavar="DIR", help="The directory to write them into.")],
    force: Annotated[bool, typer.Option("--force", help="Replace recipes that differ.")] = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write out the make recipes: embed, mpi, dpu, nightly and whole-system.

    \b
    Example:
      gemb recipes --to recipes
      make -f recipes/embed.mk EDGES=edges.tsv OUT=runs/x
    """
    from stages.core.storage.store import replace_file

    if not re.fullmatch(r"[\w./+@-]+", str(to)):
        raise InputError(f"--to {to}: make cannot handle this path: use letters, digits and _./+@-")
    paths = sorted([*_SHIPPED.glob("*.mk"), *_SHIPPED.glob("*.sh")])
    files = {path.name: path.read_bytes() for path in paths}
    for name, content in files.items():
        if not force and (to / name).exists() and (to / name).read_bytes() != content:
            raise InputError(f"{to / name} differs from gemb's: give --force to replace it")
    if (program := Path(sys.executable).with_name("gemb")).exists():
        files["gemb-path"] = bytes(program)
    for name, content in files.items():
        with replace_file(to / name) as draft:
            draft.write_bytes(content)
    show({"to": str(to), "files": list(files)}, json, quiet)
