"""A new row of a blend: a user's as in training, and an item's from its users' directions."""

from functools import cached_property

import numpy as np

from stages.core.graph.model import Model
from stages.core.runtime.arrays import run_starts
from stages.families.blend import kernels
from stages.families.blend.events import Events, Histories
from stages.families.blend.settings import BIAS_FLOATS
from stages.families.blend.weights import user_rows
from stages.families.common.new_nodes.links import Links
from stages.families.common.new_nodes.sample import degrees_of, draw_sample
from stages.families.common.passes.moments import lengths, unit_rows


class BlendFit:
    def __init__(self, model: Model) -> None:
        self._model, files = model, model.artifact.files
        self._user_type, self._item_type = model.signatures.pairs[0].tolist()
        self._sources, (self._rarity,) = (
            [np.load(model.checked(key), mmap_mode="r") for key in keys if key in files]
            for keys in (("taste-sources", "order-sources"), ("rarity",))
        )
        self._by_float = model.read_whole("reading-weights")
        self._rotation = model.read_whole("rotation") if "rotation" in files else None

    def prepare(self, types: list[int]) -> None:
        if self._user_type in types:
            _ = self._length_line

    def vectors(self, links: Links) -> np.ndarray:
        out = np.zeros((links.owner_count, self._model.dim), np.float32)
        is_user = links.owner_types == self._user_type
        for rows, fit in ((is_user, self._users), (~is_user, self._items)):
            if rows.any():
                own = Links(*(column[rows] for column in links))
                owners, numbers = np.unique(own.owners, return_inverse=True)
                out[owners] = fit(own._replace(owners=numbers))
        return out

    def _users(self, links: Links) -> np.ndarray:
        first = self._model.layout.type_range(self._item_type)[0]
        is_ordered = len(self._sources) > 1
        events = Events(
            links.owners, links.neighbours - first, links.weights, links.times * is_ordered
        )
        events = events.take(np.lexsort((events.items, events.users))).latest()
        part = Histories.of(events, slice(0, links.owner_count), is_ordered)
        items, places = np.unique(part.items, return_inverse=True)
        sources = np.hstack([table[items] for table in self._sources])
        readings, gates = part.readings(self._rarity[part.items]), part.gates()
        sums = kernels.read_histories(part.starts, places.astype(np.int32), readings, sources)
        spare = np.zeros((len(gates), self._model.dim - BIAS_FLOATS - sources.shape[1]), np.float32)
        rows = np.hstack([user_rows(sums, gates, self._by_float), spare, gates])
        return rows if self._rotation is None else rows @ self._rotation

    def _items(self, links: Links) -> np.ndarray:
        """Its events are all recent, so each column of the trend has their whole count."""
        model, (log_scale, power) = self._model, self._length_line
        links = Links(*(column[np.lexsort((links.neighbours, links.owners))] for column in links))
        links = Links(*(column[run_starts(links.owners, links.neighbours)] for column in links))
        rows = unit_rows(links.sums(unit_rows(model.without_bias(model.take(links.neighbours)))))
        rows *= np.exp(log_scale) * links.degrees**power
        rows[:, -BIAS_FLOATS:] = np.log1p(links.degrees) * model.read_whole("trend-weights").sum(
            axis=1
        )
        return rows

    @cached_property
    def _length_line(self) -> np.ndarray:
        """From an item's log degree to its log length."""
        nodes = draw_sample(self._model, self._item_type).nodes
        sizes = lengths(self._model.without_bias(self._model.take(nodes)))[:, 0]
        inputs = np.hstack([np.ones((len(nodes), 1)), np.log(degrees_of(self._model, nodes))])
        return np.linalg.lstsq(inputs[sizes > 0], np.log(sizes[sizes > 0]))[0]
