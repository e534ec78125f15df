"""How a fitting stage begins on its ranks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from stages.core.fitting.data.copies import check_copies, signature
from stages.core.fitting.data.holdout import Holdout
from stages.core.fitting.data.reader import Reader
from stages.core.fitting.data.source import Data
from stages.core.fitting.options import FitOptions
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import Launch, ProcessGroup
from stages.core.storage.fields import Identity
from stages.core.storage.store import Output, open_output

Options = TypeVar("Options", bound=FitOptions)


@dataclass(frozen=True)
class FitTask(ABC, Generic[Options]):
    """Every rank needs DATA at the same path. Only rank 0 writes to `out`."""

    data: Data
    out: Path
    options: Options

    @abstractmethod
    def lead(self, output: Output, group: ProcessGroup, job: Job) -> Summary: ...

    @abstractmethod
    def follow(self, group: ProcessGroup, job: Job) -> None: ...

    @abstractmethod
    def settled(self) -> dict[str, Any]:
        """The stage's stored name, and the values that stand for options which were not given."""

    def identity(self, workers: int) -> Identity:
        return Identity.of(
            self.options,
            holdout=self.options.holdout_share,
            loss=self.options.loss or "logistic",
            index_base=self.data.index_base,
            data_format=self.data.stored_format,
            workers=workers,
            **self.settled(),
        )

    def inputs(self, workers: int) -> dict[str, Any]:
        """The inputs' fingerprints. Raises if they cannot serve."""
        prints = self.data.fingerprints()
        if self.data.is_model and not self.data.labels:
            raise InputError(f"{self.data.name} is a MODEL: give its nodes' --labels")
        if workers > 1 and None in prints.values():
            raise InputError("several workers cannot read one pipe: put the data in a file")
        if self.options.holdout and None in prints.values():
            raise InputError("the --holdout of a pipe cannot be read again: put the data in a file")
        return prints

    def run(self, group: ProcessGroup | Launch, job: Job) -> Summary:
        """Only rank 0's summary says anything."""
        if isinstance(group, ProcessGroup) and not group.leads:
            group.broadcast(Message())
            self.follow(group, job)
            return job.result({})
        identity, inputs = self.identity(group.size), self.inputs(group.size)
        with open_output(self.out, "fit", identity, inputs, job) as output:
            if stored := output.reuse(
                lambda earlier: output.matches(earlier) and not earlier.summary.get("lost_shards")
            ):
                return stored
            if isinstance(group, ProcessGroup):
                group.broadcast(Message())
                return self.lead(output, group, job)
        # The lock is free again, for the new rank 0.
        return group.start()

    def reader(self, group: ProcessGroup, job: Job) -> Reader:
        """All ranks call this together."""
        data, options = self.data, self.options
        check_copies(
            data.files, f"{data.name} or {data.labels}" if data.labels else data.name, group
        )
        reader = Reader(data, options.labels, "train", group.share, self.scratch(job))
        reader.unit = options.unit
        reader.are_classes, reader.may_have_splits = bool(options.loss), options.holdout == "auto"
        if options.holdout_share:
            files = list(map(signature, data.label_files))
            reader.holdout = Holdout(options.holdout_share, options.seed, files)
        reader.remedy = "keep one label" + ", or give --multilabel" * (options.loss != "squared")
        return reader

    def scratch(self, job: Job) -> Path:
        return job.temp_dir or self.out
