"""The nodes that `--only` and `--block` leave to be answers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from stages.core.graph.model import Model
from stages.core.graph.node_tables import NodeRows, NodeTables
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.resolver import AmbiguousError, Resolver
from stages.core.runtime.arrays import sorted_distinct
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.tables.dialect import rough_fields
from stages.core.tables.files import Opener
from stages.core.tables.header import Hints, names_columns
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.rows import note_incomplete
from stages.predict.options import PredictOptions


@dataclass
class Offer:
    """The files are read for each range of types that is ranked, since an id may be in several."""

    model: Model
    options: PredictOptions
    progress: Progress
    _left: dict[range, np.ndarray] = field(default_factory=dict)

    def of(self, types: range) -> np.ndarray | None:
        """The sorted nodes of `types` that may be answers, or None if no file narrows them."""
        only, block = self.options.only, self.options.block
        if not only and not block:
            return None
        if types not in self._left:
            span = self.model.layout.starts[[types.start, types.stop]]
            nodes = self._nodes_in(only, types) if only else np.arange(*span)
            if block:
                nodes = np.setdiff1d(nodes, self._nodes_in(block, types), assume_unique=True)
            self._left[types] = nodes[self.model.trained(nodes)]
        return self._left[types]

    def check(self) -> None:
        """Refuse files that have left no answer to any query."""
        if not self._left or any(map(len, self._left.values())):
            return
        options, types = self.options, self.model.types
        files = [f"--{name} {getattr(options, name)}" for name in options.given("only block")]
        ranked = clip_all(types.names[each] for span in self._left for each in span)
        raise InputError(
            f"no answer is left by {' and '.join(files)}: leave some nodes that the model has "
            f"learned{f', of the {types.column} {ranked}' if types.column else ''}"
        )

    def _nodes_in(self, path: Path, types: range) -> np.ndarray:
        found, lacked = [np.zeros(0, np.int64)], list[str]()
        rows = unknown = 0
        for table in self._tables(path):
            for block in table.blocks():
                for names, own, (places,) in table.by_type(block, [np.arange(len(block))]):
                    is_known = np.zeros(len(names), bool)
                    for type in range(self.model.layout.types) if own == ANY_TYPE else [own]:
                        try:
                            nodes = Resolver(self.model).resolve(names, [type], True)
                        except AmbiguousError as error:
                            raise block.error(places[error.row], str(error)) from error
                        is_known |= nodes >= 0
                        found += [nodes[nodes >= 0]] if type in types else []
                    rows, unknown = rows + len(names), unknown + int((~is_known).sum())
                    lacked = lacked or names.filter(~is_known)[:1].to_pylist()
            note_incomplete(table.table, self.progress)
        if unknown:
            # A catalogue has items that nobody has had yet.
            (self.progress.warn if 2 * unknown > rows else self.progress.note)(
                f"the model lacks {unknown} of the {rows} node(s) of {path}, such as "
                f"{clip(lacked[0])}"
            )
        return sorted_distinct(np.concatenate(found))

    def _tables(self, path: Path) -> Iterator[NodeRows]:
        spec = Spec("--node-columns", ("node", "type"), "node=NAME", self.options.node_columns)
        tables = NodeTables.of(self.model)

        def is_list(line: str) -> bool:
            """In a list of one name a line, a space is part of the name."""
            words = rough_fields(line)
            return len(words) == 1 or not (spec.text or "\t" in line or names_columns(words, hints))

        hints = Hints(spec.names, tables.is_end, is_list=is_list)
        # Beside another file the flags may be meant for that one, and only settle doubts here.
        text, earlier = self.options.text, tables.reading.text
        is_shared = len(self.options.files) > 1
        opener = Opener(fallback=text.over(earlier)) if is_shared else Opener(text, earlier)
        tables = replace(tables, flags=opener.all_flags)
        for table in replace(opener, hints=hints).tables([path], may_be_empty=True):
            tables.take_keys(roles := Roles(table, spec))
            yield tables.rows(roles, {})
