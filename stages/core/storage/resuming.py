"""The one rule for the work that a run finds in its `--out`.

1. A finished artifact with the run's inputs and options is reused.
2. Otherwise the run continues work that is on the way to its `Goal`: a checkpoint that has not
   passed the goal or, failing that, a finished artifact that fell short of it.
3. Another run's checkpoint is set aside at the first commit, and its own command finds it again.
   Another run's finished artifact stays until this run's is whole.
4. Of the work that was set aside, the newest stays, and so does any of ten minutes or more.
5. `--force` reuses and continues nothing. It deletes all that was set aside, as `gemb prune` does.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.storage.artifact import CHECKPOINT, MANIFEST, Artifact, set_aside
from stages.core.storage.disk import clear_temporary_folders
from stages.core.storage.fields import Identity, as_stored
from stages.core.storage.upgrade import same_inputs

Work = TypeVar("Work")
IsOwn = Callable[[Artifact], bool]
_WORTH_KEEPING_SECONDS = 600


class Goal(NamedTuple):
    """How far a run is to go. `reached` tells how far stored work has come, in the same unit."""

    target: int
    unit: str
    reached: Callable[[Artifact], float]

    def is_ahead_of(self, earlier: Artifact) -> bool:
        reached = self.reached(earlier)
        return reached < self.target if earlier.is_finished else reached <= self.target


class EarlierWork:
    """What earlier runs have committed in `path`, as one run sees it.

    Stored work is the run's own if it `matches`. A stage for which less, or more, must be the
    same passes its own test as `is_own`.
    """

    def __init__(self, path: Path, identity: Identity, inputs: Any, job: Job) -> None:
        self.path = path
        self._identity, self._inputs, self._job = identity, as_stored(inputs), job
        # The record that holds this run's own checkpoint, and the work that it had when found.
        self._own_checkpoint: str | None = CHECKPOINT if job.force else None
        self._earlier_seconds = 0.0

    @property
    def own_checkpoint(self) -> str:
        """The record of the checkpoint that this run has resumed or made."""
        assert self._own_checkpoint
        return self._own_checkpoint

    def matches(self, artifact: Artifact, ignoring: tuple[str, ...] = ()) -> bool:
        """Whether `artifact` came from this run's inputs and options, but for those named."""
        stored, present = (
            {role: each for role, each in inputs.items() if role not in ignoring}
            for inputs in (artifact.manifest["inputs"], self._inputs)
        )
        return (
            None not in present.values()
            and same_inputs(stored, present)
            and self._identity.matches(artifact.manifest["options"], ignoring)
        )

    def reuse(self, is_own: IsOwn | None = None) -> Summary | None:
        """The stored result, if the same run has already finished."""
        artifact = self._read(MANIFEST)
        if artifact is None or not (is_own or self.matches)(artifact):
            return None
        (self.path / MANIFEST).touch()
        # That run may have been killed between its commit and its end.
        clear_temporary_folders()
        for warning in artifact.summary["warnings"]:
            self._job.progress.warn(warning)
        return self._job.result({**artifact.summary, "reused": True})

    def resume(self, goal: Goal, is_own: IsOwn | None = None) -> Artifact | None:
        """The checkpoint or the finished artifact that this run continues, if there is one."""
        is_own, progress = is_own or self.matches, self._job.progress
        found = map(self._read, (CHECKPOINT, *set_aside(self.path), MANIFEST))
        earlier = next(
            (each for each in found if each and is_own(each) and goal.is_ahead_of(each)), None
        )
        if earlier and not earlier.is_finished:
            self._own_checkpoint, self._earlier_seconds = earlier.record, work_seconds(earlier)
        if not self._own_checkpoint and (self.path / CHECKPOINT).exists():
            note_set_aside(f"the checkpoint in {self.path}", progress)
        if earlier:
            done = f"{int(goal.reached(earlier))} of {goal.target} {goal.unit}"
            progress.note(f"going on from {self.path / earlier.record}, after {done}")
        return earlier

    def _read(self, record: str) -> Artifact | None:
        """What an earlier run committed as `record`, if it is whole and `--force` is not set."""
        if self._job.force or not (self.path / record).exists():
            return None
        artifact = Artifact.read(self.path, record)
        try:
            artifact.check(checksums=False)
        except InputError:
            self._job.progress.note(f"{self.path} is damaged: making it again")
            if record == CHECKPOINT:
                self._own_checkpoint = record
            return None
        return artifact


def note_set_aside(work: str, progress: Progress) -> None:
    progress.note(
        f"{work} is for other inputs or options: starting again, and keeping that one for its "
        "own command, or until `gemb prune`"
    )


def not_worth_keeping(newest_first: list[Work], seconds: Callable[[Work], float]) -> list[Work]:
    """The work to delete, of all that was set aside."""
    return [each for each in newest_first[1:] if seconds(each) < _WORTH_KEEPING_SECONDS]


def work_seconds(checkpoint: Artifact) -> float:
    """The time of all the processes that have led to a checkpoint."""
    return checkpoint.manifest["work_seconds"]
