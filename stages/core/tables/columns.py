"""Which column of an edge list is the head, the relation, the tail, the weight and the time."""

import re
import shlex
from dataclasses import dataclass

from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.tables.block import Table
from stages.core.tables.faults import LayoutError
from stages.core.tables.words import is_number, is_thing, names_type, role_of

ROLES = ("head", "relation", "tail", "weight", "time")
_ENDS = ("head", "tail")
_TYPED_ENDS = ("head type", "tail type")
_MAY_BE_ENDS = (None, "node", *_ENDS)
_BY_POSITION = {2: ["head", "tail"], 3: ["head", "relation", "tail"]}
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ].*)?|\d\d?[./-]\d\d?[./-]\d{2,4}( .*)?")


@dataclass(frozen=True)
class Expected:
    """What other flags say of a file: the types of its two ends, and the roles that they need.

    With `spare`, a header that names both ends may have any other columns.
    """

    types: tuple[str, str] | None = None
    weight: bool = False
    time: bool = False
    spare: bool = False


def parse_spec(spec: str) -> dict[str, int | str]:
    """Each role's column in `--columns`: a position, or a name from the header."""
    parts = [part.strip() for part in spec.split(",")]
    pairs: list[tuple[str, int | str]]
    if all("=" in part for part in parts):
        pairs = [(part.split("=")[0].strip(), part.split("=", 1)[1].strip()) for part in parts]
    else:
        pairs = [(part, index) for index, part in enumerate(parts) if part != "_"]
    columns = {role.lower(): column for role, column in pairs}
    distinct = len(set(columns.values())) == len(pairs)
    if not distinct or not {"head", "tail"} <= set(columns) <= set(ROLES):
        raise InputError(
            f"--columns {clip(spec)} must give one head and one tail, and may give a relation, a "
            "weight and a time: write it like head,tail,weight,_ or head=user_id,tail=item_id"
        )
    return columns


def named_in(spec: str | None) -> frozenset[str]:
    """The columns that `--columns` names, in small letters."""
    columns = parse_spec(spec).values() if spec is not None else ()
    return frozenset(column.lower() for column in columns if isinstance(column, str))


def edge_columns(
    table: Table, spec: str | None, expected: Expected, progress: Progress
) -> dict[str, int]:
    if spec is not None:
        columns = _from_spec(table, spec)
        if named_in(spec):
            others = [index for index in range(table.width) if index not in columns.values()]
            columns = _needed(_roles(table.header or [], others, expected), expected) | columns
        return columns
    # A spreadsheet's margin, or the unnamed index that pandas writes.
    used = [
        index
        for index in range(table.width)
        if (table.header[index] if table.header else any(row[index] for row in table.sample))
    ]
    if table.header and len(used) > 1 and expected.types:
        return _from_types(table, table.header, used, expected, progress)
    if table.header and (named := _from_header(table, table.header, used, expected, progress)):
        return named
    if len(used) not in ((2,) if expected.types else _BY_POSITION):
        usual = "an edge list has 2 (head, tail) or 3 (head, relation, tail)"
        if expected.types:
            usual = "a file of one relation has 2 (head, tail)"
        raise InputError(
            f"{table.source} has {len(used)} column(s), where {usual}: "
            f"{_remedy_for_width(table, len(used), expected.time)}"
        )
    if table.header:
        progress.note(f"{table.source}: reading the columns {clip_all(table.header)} by position")
    if len(used) == 3 and table.sample:
        _check_triples(table, [[row[index] for row in table.sample] for index in used], progress)
    return dict(zip(_BY_POSITION[len(used)], used, strict=True))


def _remedy_for_width(table: Table, used: int, timed: bool = False) -> str:
    firsts = [row[0] for row in table.sample]
    if used < 2:
        marks = set(re.findall(r"[^\w\s]{1,8}", firsts[0] if firsts else ""))
        even = [each for each in marks if len({first.count(each) for first in firsts}) == 1]
        return f"give --delimiter {shlex.quote(max(sorted(even), key=len)) if even else 'C'}"
    weighted = all(is_number(row[2]) for row in table.sample)
    roles = ["head", "tail", "weight"] if weighted else _BY_POSITION[3]
    roles = [*roles, *"_" * min(table.width - 3, 20)]
    if all(_DATE.fullmatch(row[2]) for row in table.sample):
        roles[:3] = "head", "tail", "time"
    elif timed:
        roles[-1] = "time"
    example = ",".join(roles)
    if not table.header and len(set(firsts)) == len(firsts):
        return f"give --columns {example} or the like, or --format adjlist if it lists neighbours"
    return f"give --columns {example} or the like"


def _from_spec(table: Table, spec: str) -> dict[str, int]:
    columns = {}
    names = [name.lower() for name in table.header or []]
    if table.width == 1:
        raise InputError(f"{table.source} has one column: {_remedy_for_width(table, 1)}")
    for role, column in parse_spec(spec).items():
        if isinstance(column, int):
            if len(spec.split(",")) != table.width:
                raise InputError(
                    f"--columns lists {len(spec.split(','))} columns, and {table.source} has "
                    f"{table.width}: list each one, with _ for those to skip"
                )
            columns[role] = column
        elif names.count(column.lower()) == 1:
            columns[role] = names.index(column.lower())
        else:
            found = "was not found, so give roles by position, like head,tail,_"
            if table.header:
                found = f"has {clip_all(table.header)}"
            raise InputError(
                f"{table.source} needs one column named {clip(column)} for --columns: "
                f"its header {found}"
            )
    return columns


def _roles(header: list[str], used: list[int], expected: Expected) -> dict[int, str | None]:
    """The roles that the header names. Where a weight is needed, a rating or the like is one."""
    roles = {index: role_of(header[index]) for index in used}
    titles = {header[index].lower() for index in used}
    # Beside `head` and `tail` themselves, a column like `source` holds something else.
    for index in used if titles.issuperset(_ENDS) else ():
        if roles[index] in titles.intersection(ROLES) - {header[index].lower()}:
            roles[index] = None if "relation" in roles.values() else "other"
    if expected.weight and "weight" not in roles.values():
        return roles | dict.fromkeys(_only(roles, "measure"), "weight")
    return roles


def _only(roles: dict[int, str | None], role: str) -> list[int]:
    """The column of a role, if just one has it."""
    found = [index for index in roles if roles[index] == role]
    return found if len(found) == 1 else []


def _needed(roles: dict[int, str | None], expected: Expected) -> dict[str, int]:
    needed = [role for role in ("weight", "time") if getattr(expected, role)]
    return {role: index for role in needed for index in _only(roles, role)}


def _from_types(
    table: Table, header: list[str], used: list[int], expected: Expected, progress: Progress
) -> dict[str, int]:
    """An end is the column named for its type, or like `source`, or else the next in place."""
    assert expected.types
    roles = _roles(header, used, expected)
    for index in used:
        ends = [
            end
            for end, node_type in zip(_ENDS, expected.types, strict=True)
            if names_type(header[index], node_type)
        ]
        if len(ends) == 1:
            roles[index] = f"{ends[0]} type"
        # That users are heads and films tails is a habit of logs, which the types overrule.
        elif ends or is_thing(header[index]):
            roles[index] = "node"
    by_type = {end: index for end in _ENDS for index in _only(roles, f"{end} type")}
    columns = {end: index for end in _ENDS for index in _only(roles, end)} | by_type
    if missing := [end for end in _ENDS if end not in columns]:
        rest = [index for index in used if index not in columns.values()]
        free = [at for at in rest if len(used) == 2 or roles[at] in (*_MAY_BE_ENDS, *_TYPED_ENDS)]
        columns.update(zip(missing, free, strict=False))
        # One word, like `follower`, is too little to turn every edge round.
        if len(free) != len(missing) or (not by_type and columns["head"] > columns["tail"]):
            raise _unclear_header(table, header, _roles(header, used, expected), expected)
    others = {index: roles[index] for index in used if index not in columns.values()}
    for role in ("relation", "weight", "time") if expected.time else ("relation", "weight"):
        if sum(each == role for each in others.values()) > 1:
            raise _unclear_header(table, header, _roles(header, used, expected), expected)
        columns.update((role, index) for index in _only(others, role))
    unused = [header[index] for index in used if index not in columns.values()]
    if unused and not expected.spare:
        progress.note(f"{table.source}: not using {clip_all(unused)}")
    return columns


def _from_header(
    table: Table, header: list[str], used: list[int], expected: Expected, progress: Progress
) -> dict[str, int] | None:
    """Roles by name. None if the names do not tell, and do not contradict the positions."""
    roles = _roles(header, used, expected)
    # Beside a whole triple, a further column can be neither a node nor the relation.
    spare = ("time", None) if set(_BY_POSITION[3]) <= set(roles.values()) else ("time",)
    needed = _needed(roles, expected).values()
    unused = [index for index, role in roles.items() if role in spare and index not in needed]
    rest = {index: role for index, role in roles.items() if index not in unused}
    missing = [role for role in ("head", "tail") if role not in rest.values()]
    unnamed = [index for index, role in rest.items() if role not in ROLES]
    could_be_nodes = all(rest[index] in (None, "node") for index in unnamed)
    if len(unnamed) == len(missing) and could_be_nodes:
        rest.update(zip(unnamed, missing, strict=True))
        ends = [index for index, role in rest.items() if role in ("head", "tail")]
        # One word, like `movie`, is too little to turn every edge round.
        if len(missing) == 1 and len(ends) == 2 and rest[ends[0]] == "tail":
            rest.update(zip(ends, ("head", "tail"), strict=True))
            if not any(is_thing(header[index]) for index in ends if roles[index]):
                progress.warn(
                    f"{table.source}: {clip(header[ends[0]])} was read as the head, by its place: "
                    "confirm or change that with --columns, like head=NAME,tail=NAME"
                )
        if len(set(rest.values())) == len(rest):
            if unused and not expected.spare:
                progress.note(f"{table.source}: not using {clip_all(header[i] for i in unused)}")
            return {str(role): index for index, role in rest.items()}
    if len(used) == 2 and not {"weight", "time", "relation"} & set(roles.values()):
        return None
    if len(used) == 3 and all(
        role in (None, "node", usual) or (role, usual) == ("label", "relation")
        for role, usual in zip(roles.values(), _BY_POSITION[3], strict=True)
    ):
        return None
    if expected.spare and all(_only(roles, end) for end in _ENDS):
        return {role: index for role in ROLES for index in _only(roles, role)}
    raise _unclear_header(table, header, roles, expected)


def _unclear_header(
    table: Table, header: list[str], roles: dict[int, str | None], expected: Expected
) -> LayoutError:
    optional = ["relation"] * (not expected.types) + ["weight"] + ["time"] * expected.time
    return LayoutError(
        f"{table.source}: the header ({clip_all(header)}) does not tell each column's role",
        f"give --columns {_example_by_name(header, roles)} or the like, with "
        f"{' or '.join(f'{role}=NAME' for role in optional)} for any such column",
        "name the columns `source` and `target`",
    )


def _example_by_name(header: list[str], roles: dict[int, str | None]) -> str:
    """The ends that the header names, or else its first columns that may hold nodes."""
    named = {role: index for index, role in roles.items()}
    ends = [named[end] for end in ("head", "tail") if end in named]
    if len(ends) < 2:
        ends = [index for index, role in roles.items() if role in _MAY_BE_ENDS]
    names = [header[index] for index in ends[:2]]
    if len(set(names)) < 2 or not all(re.fullmatch(r"[^,\x00-\x1f]{1,60}", name) for name in names):
        return "head=NAME,tail=NAME"
    return shlex.quote(f"head={names[0]},tail={names[1]}")


def _check_triples(table: Table, columns: list[list[str]], progress: Progress) -> None:
    """Refuse three columns that may be two nodes and a weight or a time."""
    heads, relations, tails = (set(column) for column in columns)
    if _measures(tails):
        like_nodes = _integers(heads) and _integers(tails)
        if like_nodes and len(table.sample) < 200 and _run_past(tails, heads):
            like_nodes = False
        elif like_nodes and _measures(relations):
            few_relations = 2 * len(relations) <= len(tails) and not heads.isdisjoint(tails)
            like_nodes = few_relations and _integers(relations)
            if like_nodes:
                progress.warn(
                    f"{table.source}: three numbers were read as head, relation and tail: confirm "
                    "that with --columns head,relation,tail, or give --columns head,tail,weight"
                )
        elif like_nodes:
            repeated = 2 * len(relations) <= len(tails) or not heads.isdisjoint(tails)
            like_nodes = repeated and len(relations) <= len(tails)
        if like_nodes:
            return
        position, value = "third", columns[2][0]
        offers = [f"head,tail,{third}" for third in ("weight", "time", "_", "relation")]
        offers.append("head,relation,tail")
    elif _measures(relations) and not _integers(relations):
        position, value = "second", columns[1][0]
        offers = ["head,weight,tail", "head,_,tail", "head,relation,tail"]
    else:
        return
    if counts_rows(columns[0]):
        offers.append("_,head,tail")
    raise InputError(
        f"{table.source}: the {position} column ({clip(value)}, ...) could be a weight or a time, "
        f"not a name: give --columns {' or '.join(offers)}"
    )


def counts_rows(column: list[str]) -> bool:
    """Whether a column counts the rows, like the index that pandas and R write first."""
    runs = (map(str, range(start, start + len(column))) for start in (0, 1))
    return any(column == list(run) for run in runs)


def _integers(values: set[str]) -> bool:
    return all(value.isdecimal() and len(value) < 40 for value in values)


def _measures(values: set[str]) -> bool:
    return all(is_number(value) or _DATE.fullmatch(value) for value in values if value)


def _run_past(tails: set[str], heads: set[str]) -> bool:
    """Whether many tails lie scattered far above all heads, as counts do and nodes' ids do not."""
    top = max(map(int, heads))
    above = [tail for tail in map(int, tails) if tail > 2 * top]
    many = len(above) >= max(2, len(tails) / 4)
    return many and max(above) - min(above) > 10 * len(above)
