from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import show


def info(
    artifact: Annotated[Path, typer.Argument(metavar="ARTIFACT", help="Any stage's --out.")],
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's checksum.")] = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Describe an artifact, and check that it is whole.

    \b
    Example:
      gemb info model --verify
    """
    from stages.core.storage.artifact import Artifact

    found = Artifact.open(artifact)
    if verify:
        found.check(checksums=True)
    summary = {
        "kind": found.kind,
        "format_version": found.manifest["format_version"],
        **found.summary,
        "bytes_on_disk": sum(entry["size"] for entry in found.files.values()),
        "verified": verify,
    }
    show(summary, json, quiet)
