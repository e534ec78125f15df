"""Which column of an edge list is the head, the relation, the tail, the weight and so on."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

from stages.core.runtime.errors import InputError, clip
from stages.core.tables.faults import LayoutError
from stages.core.tables.header import Hints
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.table import Table
from stages.core.tables.times import looks_like_dates
from stages.core.tables.words import (
    TYPE_WORD,
    is_id,
    is_number,
    is_thing,
    letters_of,
    names_type,
    role_of,
    thing_of,
    words_of,
)

ENDS, TYPES = ("head", "tail"), ("head_type", "tail_type")
_ROLES = ("head", "tail", "relation", "weight", "time", "split", *TYPES)
_EVENT_TITLE = re.compile("(?:event|action|activity|behaviou?r|interaction)(?:type|name|kind)?")
_BY_POSITION = {2: ENDS, 3: ("head", "relation", "tail")}


def edge_spec(text: str | None) -> Spec:
    spec = Spec("--columns", _ROLES, "head=NAME,tail=NAME", text)
    if spec.places and not set(ENDS) <= set(spec.places):
        raise InputError(
            f"--columns {clip(text)} must give one head and one tail: write it like "
            "head,tail,weight,_ or head=user_id,tail=item_id"
        )
    return spec


class Schema(NamedTuple):
    """How a file of edges was read, with the types and the relation that its edges had, if any.

    `titles` are those of the file's own columns, and are empty where it had no header.
    """

    titles: list[str]
    roles: dict[str, int]
    types: Sequence[str] | None = None
    relation: str | None = None

    @classmethod
    def of(cls, table: Table, roles: dict[str, int]) -> "Schema":
        own = table.titles[: table.width - len(table.keys)]
        return cls(own, {role: index for role, index in roles.items() if index < len(own)})

    def title(self, role: str) -> str:
        return self.titles[self.roles[role]] if role in self.roles else ""

    def is_like(self, table: Table) -> bool:
        """Whether a table's header has the titles that this one's ends had."""
        titles = set(map(letters_of, table.titles))
        return all(self.title(end) and letters_of(self.title(end)) in titles for end in ENDS)


@dataclass(frozen=True)
class Expected:
    """What is known of a file before its columns are: from flags, and from `earlier` files.

    `types` are those of its two ends. With `spare`, it may have any columns besides the ends.
    `events` are those of `--event-weights`.
    """

    types: Sequence[str] | None = None
    earlier: Sequence[Schema] = ()
    needs_weight: bool = False
    spare: bool = False
    is_held_out: bool = False
    events: Collection[str] = ()

    def hints(self, spec: Spec, types: Sequence[str] = ()) -> Hints:
        """`types` are further ones that a title may name."""
        titles = {letters_of(each.title(end)) for each in self.earlier for end in ENDS} - {""}

        def knows(word: str) -> bool:
            named = (names_type(word, each) for each in (*types, *(self.types or ())))
            return letters_of(word) in titles or any(named)

        return Hints(spec.names, knows)


def edge_roles(table: Table, spec: Spec, expected: Expected) -> Roles:
    """The ends are settled first. The user's SPEC, if it gives them, chooses all that is read."""
    roles = Roles(table, spec)
    is_chosen = set(ENDS) <= roles.found.keys()
    if table.roles and not is_chosen:
        free = {role: index for role, index in table.roles.items() if index in roles.free}
        roles.found = {r: i for r, i in free.items() if r not in roles.declined} | roles.found
        roles.skipped |= set(roles.free) - table.keys.keys()
    is_alike = not (is_chosen or table.roles) and _read_alike(roles, expected)
    _take_event(roles, expected)
    own = _own(roles)
    roles.take_split([at for at in own if len(own) > 2 and at != own[1]] if not spec.places else [])
    if not is_chosen:
        _take_ends(roles, expected)
    _take_types(roles)
    if is_chosen and not spec.names:
        roles.take("relation", lambda title: role_of(title) == "relation")
    elif not (is_chosen or roles.take_by_word("relation") or is_alike or expected.types):
        _take_relation(roles)
    _take_gephi_label(roles, is_chosen)
    _relation_as_event(roles, expected)
    _take_weight(roles, expected, is_chosen, is_alike)
    _take_time(roles)
    if not (is_chosen or is_alike or expected.spare or expected.types) or (
        spec.places and not expected.types
    ):
        _refuse_unknown_columns(roles)
    return roles


def _own(roles: Roles) -> list[int]:
    """The free columns, less those that folders give."""
    return [index for index in roles.free if index not in roles.table.keys]


def _read_alike(roles: Roles, expected: Expected) -> bool:
    """A file with an earlier one's titles, or with its width and no header, has its roles."""
    table = roles.table
    earlier = [s for s in expected.earlier if not expected.types or s.types == list(expected.types)]
    if table.has_header:
        places = {letters_of(title): index for index, title in enumerate(table.titles)}
        if schema := next((each for each in earlier if each.is_like(table)), None):
            for role in schema.roles.keys() - roles.declined:
                if (index := places.get(letters_of(schema.title(role)), -1)) in roles.free:
                    roles.found.setdefault(role, index)
            roles.skipped |= set(roles.having(lambda title: title in schema.titles))
            return True
        # One end's title, or its stem as in `user` for `user_id`, tells both ends.
        for each, end in product(earlier, ENDS):
            things = {role: thing_of(each.title(role)) for role in ENDS}
            if all(things.values()) and things["head"] != things["tail"]:
                roles.take(end, partial(_holds, things[end]), or_none=True)
        return False
    width = table.width - len(table.keys)
    is_marked = expected.is_held_out and _marks_truth(table.sample[width - 1])
    if is_marked and {len(each.titles) for each in earlier} == {width - 1}:
        roles.found["weight"] = (width := width - 1)
    readings = [
        {role: at - _index_width(each) for role, at in each.roles.items()}
        for each in earlier
        if len(each.titles) - _index_width(each) == width
    ]
    if not readings or any(each != readings[0] for each in readings):
        return False
    usual = dict(zip(_BY_POSITION.get(width, ()), range(width), strict=False))
    had_header = any(title for each in earlier for title in each.titles)
    if had_header and readings[0] != usual and readings[0].keys() == usual.keys():
        orders = (",".join(sorted(each, key=each.__getitem__)) for each in (readings[0], usual))
        raise roles.doubt("an earlier file had its columns in another order", " or ".join(orders))
    roles.found = readings[0] | roles.found
    roles.skipped |= set(_own(roles))
    return True


def _holds(thing: str, title: str) -> bool:
    return thing_of(title) == thing


def _marks_truth(values: list[str]) -> bool:
    return bool(values) and {each.lower() for each in values} <= {"1", "0", "-1", "true", "false"}


def _index_width(schema: Schema) -> int:
    """A header's blank first title is an index, which a file with no header would not have."""
    return int(any(schema.titles) and not schema.titles[0] and 0 not in schema.roles.values())


def _take_ends(roles: Roles, expected: Expected) -> None:
    table, types = roles.table, expected.types
    if types and types[0] != types[1]:
        for end, node_type in zip(ENDS, types, strict=True):
            roles.take(end, lambda title, own=node_type: names_type(title, own))  # type: ignore[misc]
    by_type = bool(roles.found.keys() & ENDS)
    for end in ENDS:
        # That users are heads and films tails is a habit of logs, which the types overrule.
        roles.take(
            end,
            lambda title, own=end: letters_of(title) == own,  # type: ignore[misc]
            lambda title, own=end: role_of(title) == own and not (types and is_thing(title)),  # type: ignore[misc]
            or_none=True,
        )
    missing = [end for end in ENDS if end not in roles.found]
    if not missing:
        return
    free = _own(roles)
    if len(free) < len(missing) and roles.margins and any(table.sample[roles.margins[0]]):
        free = [roles.margins[0], *free]
    if len(free) > len(missing) or not types:
        free = [at for at in free if role_of(table.titles[at]) in (None, "node", *ENDS, "label")]
        free = [at for at in free if not (table.has_header and looks_like_dates(table.sample[at]))]
    # The ids of nodes may stand out among the other columns.
    if len(free) > len(missing) and table.has_header:
        ids = [at for at in free if is_id(table.titles[at]) or is_thing(table.titles[at])]
        ids = [at for at in ids if role_of(table.titles[at]) != "node"]
        free = ids if len(ids) == len(missing) else free
    columns = sorted([*free, *(roles.found[end] for end in ENDS if end in roles.found)])
    has_relation = "event" in roles.found or roles.having(lambda t: role_of(t) == "relation")
    is_triple = len(columns) == 3 and not types and not has_relation
    places = dict(zip(_BY_POSITION[3 if is_triple else 2], columns, strict=False))
    if is_triple and (is_id(table.titles[columns[1]]) or is_thing(table.titles[columns[1]])):
        raise _unclear(roles)
    if len(columns) != len(places) or len(columns) < 2:
        raise _unclear(roles)
    if any(places[end] != roles.found.get(end, places[end]) for end in ENDS):
        if by_type and not is_triple:
            places = {missing[0]: free[0]}
        # One word, like `movie` or `follower`, is too little to turn every edge round.
        elif is_triple or not any(is_thing(roles.title(end)) for end in ENDS):
            raise _unclear(roles)
        else:
            roles.found = {role: at for role, at in roles.found.items() if role not in ENDS}
    roles.found |= places
    if is_triple:
        _check_triples(roles)


def _take_types(roles: Roles) -> None:
    """Columns like `source_type` and `target_type`. A `user_type` tells something else."""
    found = {}
    for end, role in zip(ENDS, TYPES, strict=True):
        title = roles.title(end)
        stem = re.sub(r"(?<=.)(?:id|name|index)$|^id", "", letters_of(title))
        words = f"(?:node)?(?:{TYPE_WORD}|category)"
        titles = {index: letters_of(roles.table.titles[index]) for index in roles.free}
        rests = {index: re.sub(f"{words}$|^{words}", "", each) for index, each in titles.items()}
        own = [
            index
            for index, rest in rests.items()
            if rest != titles[index]
            and (rest == stem or (role_of(rest) == end and not is_thing(rest)))
        ]
        if own and role not in roles.declined and not is_thing(title):
            found[role] = own[0]
    if len(set((found | roles.found).keys()) & set(TYPES)) == 2:
        roles.found = found | roles.found
    elif roles.found.keys() & TYPES:
        # The other end has one type, which its title names.
        for end, role in zip(ENDS, TYPES, strict=True):
            if role not in roles.found:
                roles.found[role] = roles.table.add_constant("", thing_of(roles.title(end)) or end)


def _take_relation(roles: Roles) -> None:
    """A column between the two ends is their relation, as in `source,label,target`."""
    if "relation" in roles.declined or "event" in roles.found:
        return
    free, (low, high) = _own(roles), sorted(roles.found[end] for end in ENDS)
    if len(free) == 1 and low < free[0] < high and roles.table.has_header:
        title, values = roles.table.titles[free[0]], roles.table.sample[free[0]]
        is_plain = role_of(title) in (None, "label") and not looks_like_dates(values)
        # A film's title, or a customer's address, has as many values as its end.
        fewest = min(len(set(roles.table.sample[at])) for at in (low, high))
        is_plain &= role_of(title) == "label" or len(set(values)) <= max(2, fewest / 2)
        if is_plain and not all(map(is_number, filter(None, values))):
            roles.found["relation"] = free[0]


def _take_event(roles: Roles, expected: Expected) -> None:
    """The column that holds the events' words or, where they are numbers, is titled for them."""
    is_settled = roles.found.keys() & {"relation", "event"} or "relation" in roles.declined
    if not expected.events or is_settled or roles.table.width < 3:
        return
    words = [name for name in expected.events if not is_number(name)]
    holding = [at for at in roles.free if _listed_share(roles.table.sample[at], words) > 0.5]
    if len(holding) == 1:
        roles.found["event"] = holding[0]
    else:
        roles.take("event", lambda title: _EVENT_TITLE.fullmatch(letters_of(title)), or_none=True)


def _relation_as_event(roles: Roles, expected: Expected) -> None:
    """A later file may rather name the relation that the events have become."""
    if expected.events and "relation" in roles.found and "event" not in roles.found:
        is_first = not (expected.earlier or expected.is_held_out)
        if is_first or _listed_share(roles.table.sample[roles.found["relation"]], expected.events):
            roles.found["event"] = roles.found.pop("relation")


def _listed_share(values: list[str], events: Collection[str]) -> float:
    return sum(value.strip().lower() in events for value in values) / max(1, len(values))


def _take_gephi_label(roles: Roles, is_chosen: bool) -> None:
    """Gephi's `Type` tells the direction, and its `Label` the relation."""
    sample, index = roles.table.sample, roles.found.get("relation")
    if not is_chosen and index is not None and set(sample[index]) <= {"Directed", "Undirected"}:
        for label in roles.having("Label".__eq__):
            if sample[label] and all(sample[label]):
                roles.found["relation"] = label


def _take_weight(roles: Roles, expected: Expected, is_chosen: bool, is_alike: bool) -> None:
    table = roles.table
    if expected.needs_weight or not is_chosen:
        roles.take_by_word("weight")
    # The ratings and counts of several relations have no common scale.
    is_lone = not (is_chosen or is_alike or expected.types or expected.spare)
    if (expected.needs_weight or is_lone) and "event" not in roles.found:
        tests = (lambda t: role_of(t) == "measure", lambda t: words_of(t)[-1:] == ["count"])
        roles.take("weight", *tests)
    # A label of 0 or -1 marks a false edge.
    if is_chosen or "weight" in roles.declined:
        return
    for index in roles.having(lambda title: role_of(title) == "label"):
        values = table.sample[index]
        if _marks_truth(values) and (
            expected.is_held_out
            or (len(set(values)) > 1 and roles.found.keys() & {"relation", "split"})
        ):
            roles.found.setdefault("weight", index)


def _take_time(roles: Roles) -> None:
    """A column of dates goes before a `time` that may be a duration, or the time of day."""
    table = roles.table
    dated = {table.titles[at] for at in roles.free if table.titles[at] and _holds_times(table, at)}
    tests = [lambda title: letters_of(title) == "time", lambda title: role_of(title) == "time"]
    if dated:
        tests = [
            *(lambda t, test=test: t in dated and test(t) for test in tests),
            dated.__contains__,
        ]
    roles.take("time", *tests, or_none=True)


def _holds_times(table: Table, index: int) -> bool:
    values, title = table.sample[index], letters_of(table.titles[index])
    are_counts = all(re.fullmatch(r"\d{8,}(?:\.\d*)?", value) for value in values)
    return looks_like_dates(values) or (are_counts and bool(re.search("time|date|at$", title)))


def _refuse_unknown_columns(roles: Roles) -> None:
    """Such a column could be the relation or a weight, unless the edges have a relation."""
    table = roles.table
    if roles.found.keys() & {"relation", "event"} or roles.declined:
        return
    for index in roles.free:
        title, first = table.titles[index], "".join(table.sample[index][:1])
        divides = index in table.keys and is_number(re.sub(r"[-:/ T]", "", first))
        is_known = role_of(title) in ("time", "node") or _holds_times(table, index)
        if not (divides or is_known) and any(table.sample[index]):
            ends = f"head={roles.title('head')},tail={roles.title('tail')}"
            example = shlex.quote(ends) if re.fullmatch(r"[^\x00-\x1f]{10,200}", ends) else None
            if roles.spec.places or not table.has_header:
                example = f"head,tail{',_' * (table.width - 2)}"
            raise roles.doubt(
                f"{clip(title)} has no role",
                example and f"{example} to leave it out, or add relation={title} or weight={title}",
            )


def _unclear(roles: Roles) -> LayoutError:
    table = roles.table
    if table.width - len(roles.margins) < 2:
        return LayoutError(
            f"{table.source} has one column, and an edge list has a head and a tail",
            "give its --delimiter",
        )
    if table.has_header:
        return roles.doubt("they do not tell which is the head and which the tail")
    rest = ",_" * min(table.width - 3, 20)
    example = f"head,tail,weight{rest} or head,relation,tail{rest} or the like"
    if len(set(table.sample[0])) == len(table.sample[0]):
        example += ", or --format adjlist if it lists neighbours"
    return roles.doubt("their roles are not known", example)


def _check_triples(roles: Roles) -> None:
    """Refuse three columns that may be two nodes and a weight or a time."""
    sample = roles.table.sample
    heads, relations, tails = (set(sample[roles.found[role]]) - {""} for role in _BY_POSITION[3])
    offers = ["head,tail,weight", "head,tail,time", "head,tail,_", "head,relation,tail"]
    if _are_measures(tails):
        are_ids = all(value.isdecimal() for value in heads | tails) and not _are_measures(relations)
        repeats = 2 * len(relations) <= len(tails) or not heads.isdisjoint(tails)
        if are_ids and repeats and len(relations) <= len(tails):
            return
    elif _are_measures(relations) and not all(map(str.isdecimal, relations)):
        offers[:3] = "head,weight,tail", "head,_,tail"
    else:
        return
    offers += ["head,tail,relation", "_,head,tail"]
    raise roles.doubt("a column could be a weight or a time, and not a name", " or ".join(offers))


def _are_measures(values: set[str]) -> bool:
    return all(map(is_number, values)) or looks_like_dates(list(values))
