from pathlib import Path

from stages.core.runtime.job import Job, Summary
from stages.core.storage.artifact import Artifact


def info(path: Path, job: Job, verify: bool = False) -> Summary:
    """The warnings are those of the run that made the artifact."""
    artifact = Artifact.open(path)
    artifact.check(checksums=verify)
    for warning in artifact.summary["warnings"]:
        job.progress.warn(warning)
    identity = {"kind": artifact.kind, "format_version": artifact.manifest["format_version"]}
    size = sum(entry["size"] for entry in artifact.files.values())
    return job.result({**identity, **artifact.summary, "bytes_on_disk": size, "verified": verify})
