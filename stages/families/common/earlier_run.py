"""Whether what lies in `--out` is this run's own work, to be reused or taken further."""

from dataclasses import dataclass
from functools import partial

from stages.core.graph.graph import Graph
from stages.core.graph.origin import is_own_graph
from stages.core.runtime.job import Summary
from stages.core.storage.artifact import Artifact
from stages.core.storage.resuming import Goal
from stages.core.storage.store import Output
from stages.families.common.record import Record

# These options tell where and how a run works, and are no part of what it makes.
IDLE_OPTIONS = ("memory", "device")
# A run may be taken further under other values of these.
_LENGTH_OPTIONS = ("epochs", "max_time")
# These inputs also tell how the edges are partitioned and ordered, which follows `--memory`.
_CUT = ("graph", "order")


@dataclass(frozen=True)
class EarlierRun:
    """With a `graph`, a run of the same edges in other partitions is the same run.

    A finished one is made again only for a cut or an order that the user has `chosen`.
    `watching` are options that only measure the run. `wanted` are those of them that it has.
    """

    output: Output
    graph: Graph | None = None
    chosen: tuple[str, ...] = ()
    watching: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()

    def matches(self, earlier: Artifact, ignoring: tuple[str, ...] = ()) -> bool:
        if not self.graph:
            return self.output.matches(earlier, ignoring)
        matches = self.output.matches(earlier, (*ignoring, *self.watching, *_CUT))
        return matches and is_own_graph(earlier, self.graph)

    def reuse(self) -> Summary | None:
        def is_same(earlier: Artifact) -> bool:
            # A limit that did not end the run has decided nothing.
            slack = () if earlier.summary.get("ended_by") == "max_time" else ("max_time",)
            free = tuple({*_CUT, *self.watching} - {*self.chosen, *self.wanted})
            return self.output.matches(earlier, slack + free) and self.matches(earlier, slack)

        return self.output.reuse(is_same)

    def resume(self, epochs: int) -> tuple[Artifact | None, Record]:
        """Go on from a checkpoint of this run, or from a shorter run that is otherwise the same."""
        is_own = partial(self.matches, ignoring=_LENGTH_OPTIONS)
        if not (earlier := self.output.resume(Goal(epochs, "epochs", _epochs_done), is_own)):
            return None, Record()
        record = Record(**earlier.meta["record"])
        if earlier.is_finished or not self.matches(earlier):
            record.decay_start, record.clock_seconds = record.edges_done, 0.0
        if earlier.is_finished:
            record.best_epoch = record.best_mrr = None
        return earlier, record


def _epochs_done(earlier: Artifact) -> float:
    """An epoch that has begun counts as a half."""
    record = earlier.meta["record"]
    return record["epoch"] + bool(record["epoch_edges"]) / 2
