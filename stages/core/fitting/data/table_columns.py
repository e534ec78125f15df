"""The columns of a table that is DATA: its label, its split, what names its rows, and features."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stages.core.fitting.data.source import Data
from stages.core.graph.labels import label_spec, take_label_and_split
from stages.core.graph.node_types import SIDES
from stages.core.graph.vector_tables import feature_spec, title_of, value_roles
from stages.core.runtime.errors import InputError, clip_all
from stages.core.tables.files import Opener
from stages.core.tables.header import Hints
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.rows import COPIED, Rows
from stages.core.tables.table import Table
from stages.core.tables.words import is_id, role_of


class DataTable(NamedTuple):
    """`values` are the roles of the features, and `keys` those of what names the rows."""

    rows: Rows
    values: list[str]
    keys: list[str]
    features: list[str]
    unused: list[str]


def open_data(
    data: Data, path: Path, keys: dict[str, str], needs_label: bool, wanted: list[str] | None
) -> DataTable:
    """`wanted` are the titles of the features, or None for all that the table has."""
    own, earlier = data.format, data.earlier
    specs = [
        (label_spec(own.label_columns), earlier.label_columns),
        (feature_spec(own.feature_columns), earlier.feature_columns),
    ]
    titles = {title.lower() for title in wanted or ()}
    hints = Hints(
        specs[0][0].names | specs[1][0].names,
        lambda word: word.lower() in titles or role_of(word) == "label",
    )
    opener = Opener(own.text, earlier.text, hints)
    table = opener.open(path)
    table.add_keys(keys)
    labels, features = (Roles(table, _fitting(*each, table)) for each in specs)
    labels.skipped |= {*features.found.values(), *features.features}
    take_label_and_split(labels)
    if needs_label and "label" not in labels.found:
        raise labels.doubt("none is known to be the `label`, nor is it LIBSVM text", "label=NAME")
    found = {role: labels.found[role] for role in ("label", "split") if role in labels.found}
    named = [each.found["node"] for each in (labels, features) if "node" in each.found]
    free = [index for index in features.free if index not in (*found.values(), *named)]
    named += [
        index
        for index in free
        if _is_key(table, index, not named and index == free[0])
        and table.titles[index].lower() not in titles
    ]
    # `trained` is what `gemb export` writes beside the vectors.
    others = [at for at in free if at not in named and table.titles[at].lower() != "trained"]
    columns = _chosen(features, features.features or others, wanted)
    values, keys_by_role = (
        value_roles(features, columns),
        {COPIED + title_of(features, at): at for at in named},
    )
    unused = [table.titles[at] for at in (*named, *free) if at not in columns and table.titles[at]]
    return DataTable(
        Rows(table, values | keys_by_role | found, opener.all_flags),
        list(values),
        list(keys_by_role),
        [title_of(features, index) for index in columns],
        sorted(set(unused), key=table.titles.index),
    )


def _fitting(spec: Spec, earlier_text: str | None, table: Table) -> Spec:
    """With no SPEC of its own, a file takes that of the fit's data, if it has those columns."""
    earlier = replace(spec, text=earlier_text)
    is_alike = earlier.fits(table) or (not table.has_header and len(earlier.places) == table.width)
    return earlier if not spec.text and is_alike else spec


def _is_key(table: Table, index: int, is_first: bool) -> bool:
    title = table.titles[index]
    if role_of(title) == "side":
        return set(table.sample[index]) <= set(SIDES.names)
    if title == "type":
        # `gemb export` writes this beside the vectors of a typed model.
        return {"node", "embedding"} <= set(table.titles)
    return index < table.index_levels or role_of(title) == "node" or (is_first and is_id(title))


def _chosen(roles: Roles, columns: list[int], wanted: list[str] | None) -> list[int]:
    source = roles.table.source
    # A margin may be a feature of the fit's, such as one that is named `index`.
    usable = columns if wanted is None else [*columns, *roles.margins]
    places = {title_of(roles, index).lower(): index for index in usable}
    if len(places) < len(usable):
        raise InputError(f"{source} has two columns of one name: rename one")
    if not (places and wanted != []):
        raise InputError(f"{source} has no features: add numeric columns")
    if missing := [name for name in wanted or () if name.lower() not in places]:
        raise InputError(f"{source} lacks the column(s) {clip_all(missing)}: add them")
    return [places[name.lower()] for name in wanted] if wanted else columns
