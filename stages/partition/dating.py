"""The times of the edges: whether the graph keeps them, and how each block's are read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.tables.block import Block, matching
from stages.core.tables.edges.roles import edge_spec
from stages.core.tables.paths import fingerprint
from stages.core.tables.rows import COPIED, Rows, are_missing
from stages.core.tables.times import Clock, parse_time
from stages.partition.holdout import Times
from stages.partition.inputs import EdgeInputs
from stages.partition.sources import EdgeSource

UNDATED = np.iinfo(np.int64).min
# The role of a time that no split needs, so that a row is whole without it.
_SPARE_TIME = f"{COPIED}time"
_TO_IGNORE = "--columns time=_ (by position: _)"


@dataclass
class Dating:
    """A split by time needs every time. Otherwise a fault in them costs only the times.

    `fault` is why the graph keeps none, though its files have some.
    """

    inputs: EdgeInputs
    progress: Progress
    fault: str | None = None
    # The earliest time, and for a split by time the latest ones.
    first: int | None = None
    latest: Times | None = None
    _dated_rows: Counter[EdgeSource] = field(default_factory=Counter)
    _clocks: dict[EdgeSource, Clock] = field(default_factory=dict)

    def __post_init__(self) -> None:
        options, sources = self.inputs.options, self.inputs.sources
        self._is_log = len(self.inputs.name_spaces.names) != 1 or bool(sources.nodes)
        self._role = "time" if options.needs_times else _SPARE_TIME
        self.test_from = None
        if options.test_from is not None:
            self.test_from = parse_time(options.test_from, options.time_format, "--test-from")
        is_named = any(edge_spec(each.columns).gives("time") for each in sources.edges)
        if not (self._is_log or options.needs_times or options.time_format or is_named):
            self.fault = "the graph has one type of node, and no flag asks for them"

    @property
    def date_order(self) -> str | None:
        return next(filter(None, (clock.order for clock in self._clocks.values())), None)

    def to_read(self, file: Rows) -> Rows:
        roles = dict(file.roles)
        if (index := roles.pop("time", None)) is not None and not self.fault:
            roles[self._role] = index
        return replace(file, roles=roles)

    def clock(self, source: EdgeSource, first: Block) -> Clock | None:
        """The files of one flag are one column. Where its top has two readings, all of it tells."""
        if self._role not in first or self.fault:
            return None
        try:
            if source not in self._clocks and len(top := self._dated(first)[0]):
                if self._role == _SPARE_TIME and not matching(top.text("time"), r"\d").any():
                    self.fault = f"{top.source} has words in their column"
                    return None
                self._clocks[source] = self._new_clock(source, top)
        except InputError as error:
            self.give_up(source, error)
        return self._clocks.get(source)

    def read(self, block: Block, clock: Clock) -> np.ndarray:
        """Each row's time, or `UNDATED`. On any thread."""
        dated, has_time = self._dated(block)
        times = np.full(len(block), UNDATED)
        times[has_time] = clock.read(dated) if len(dated) else 0
        return times

    def add(self, source: EdgeSource, times: np.ndarray) -> None:
        if len(times := times[times != UNDATED]):
            self._dated_rows[source] += len(times)
            self.first = int(times.min(initial=times[0] if self.first is None else self.first))
        if len(times) and self.inputs.options.by_time:
            own = Times.of(times, self.test_from)
            self.latest = self.latest.merged(own) if self.latest else own

    def finish(self, rows: Counter[EdgeSource]) -> None:
        """`rows` counts each source's edges. A relation may well have no times at all."""
        training = [each for each in rows if each.split == "train"]
        dated = {each.edge_type for each in training if self._dated_rows[each]}
        if not dated:
            self.fault = self.fault or "no training edge has one"
        for source in rows if not self.fault else ():
            count = rows[source] - self._dated_rows[source]
            may_train = source.split == "train" or self.inputs.options.train_all
            if count and source.edge_type in dated and (may_train or self._dated_rows[source]):
                self._tell(
                    source.advice(
                        f"{source.given[0]}: {count} edge(s) have no time, and count as the "
                        f"earliest: fill it in, or ignore all times with {_TO_IGNORE}"
                    )
                )

    def give_up(self, source: EdgeSource, error: InputError) -> None:
        if self.inputs.options.needs_times:
            with source.advising():
                raise error
        if not self.fault:
            self.fault = source.advice(str(error))
            remedy = source.advice(f"until then all times are ignored, as with {_TO_IGNORE}")
            self._tell(f"{self.fault}; {remedy}")

    def _new_clock(self, source: EdgeSource, top: Block) -> Clock:
        """A few held-out days may not tell the day from the month, where the training days have."""
        for earlier, clock in self._clocks.items():
            if clock.order and earlier.edge_type == source.edge_type:
                return clock
        return Clock.of(top, self._all_times(source), self.inputs.options.time_format)

    def _tell(self, message: str) -> None:
        """Only a log's model is the worse for it."""
        (self.progress.warn if self._is_log else self.progress.note)(message)

    def _dated(self, block: Block) -> tuple[Block, np.ndarray]:
        """The times that a `Clock` is to read, and which rows they are of."""
        column = replace(block, columns={"time": block[self._role]})
        has_time = np.ones(len(block), bool)
        if self._role == _SPARE_TIME:
            has_time = ~are_missing(column, "time")
        return column.filter(has_time), has_time

    def _all_times(self, source: EdgeSource) -> Iterator[Block]:
        for rows in self.inputs.open(source) if fingerprint(source.files) else ():
            if "time" in rows.roles:
                blocks = replace(rows, roles={self._role: rows.roles["time"]}).blocks()
                yield from filter(len, (self._dated(block)[0] for block in blocks))
