"""The file of `--queries`: what its header asks for."""

from collections.abc import Iterator
from pathlib import Path

from stages.core.graph.edge_files import EdgeFlags, drop_own_type, reading_of
from stages.core.graph.model import Model
from stages.core.graph.node_tables import NodeTables
from stages.core.runtime.job import Progress
from stages.core.tables.dialect import rough_fields
from stages.core.tables.edges.roles import ENDS
from stages.core.tables.files import Opener
from stages.core.tables.header import Hints, counts_up, names_columns
from stages.core.tables.roles import Roles, Spec
from stages.core.tables.rows import Rows
from stages.core.tables.words import is_id, is_thing, letters_of, role_of

_ASKED = ("node", *ENDS)


def open_queries(model: Model, path: Path, flags: EdgeFlags, progress: Progress) -> Iterator[Rows]:
    spec = Spec(
        "--columns", (*_ASKED, "relation"), "node=NAME or head=NAME or tail=NAME", flags.columns
    )
    tables = NodeTables(model.types, reading_of(model))

    def is_list(line: str) -> bool:
        """In a list of one name a line, a space is part of the name."""
        words = rough_fields(line)
        if names_columns(words, hints):
            return len(words) == 1
        return "".join(words[-1:]) not in model.relation_names.to_pylist()

    hints = Hints(spec.names, lambda word: word in ENDS or tables.is_end(word), is_list=is_list)
    opener = Opener(flags.text, tables.reading.text, hints)
    opener.warn_of_idle_flags([path], progress)
    for table in opener.tables([path]):
        roles = Roles(table, spec)
        _take_question(roles, tables, model, flags.relation)
        order = (*_ASKED, "relation", *(f"{role}_type" for role in _ASKED))
        yield Rows(table, {r: roles.found[r] for r in order if r in roles.found}, opener.all_flags)


def _take_question(roles: Roles, tables: NodeTables, model: Model, relation: str | None) -> None:
    table, types = roles.table, model.types
    own = [index for index in roles.free if index not in table.keys]
    if not table.has_header and not roles.spec.text and len(own) <= 2:
        roles.found = dict(
            zip(["node"] if len(own) == 1 else ["head", "relation"], own, strict=False)
        )
        return
    if not roles.spec.text:
        roles.take("node", lambda title: letters_of(title) == "node")
    titled = roles.having(lambda title: tables.type_titled(title) >= 0)
    if roles.found.keys().isdisjoint(_ASKED) and len(titled) == 1:
        node_type = tables.type_titled(table.titles[titled[0]])
        role = _end_of(model, node_type, relation) or role_of(table.titles[titled[0]])
        roles.found[role := role if role in ENDS else "node"] = titled[0]
        roles.found[f"{role}_type"] = table.add_constant("", types.names[node_type])
    for role in ENDS if roles.found.keys().isdisjoint(_ASKED) else ():
        roles.take_by_word(role)
    if roles.found.keys().isdisjoint(_ASKED) and not roles.take_by_word("node"):
        # One column is the node whatever its title, and so is the one column of ids.
        is_indexed = any(
            any(each) and not counts_up(each)
            for each in map(table.sample.__getitem__, roles.margins)
        )
        ids = (
            own
            if len(own) == 1 and not is_indexed
            else roles.having(lambda title: is_id(title) or is_thing(title))
        )
        roles.found |= {"node": ids[0]} if len(ids) == 1 else {}
    asked = [role for role in _ASKED if role in roles.found]
    if len(asked) != 1:
        raise roles.doubt(
            "they do not say what to find (to score whole edges, use --edges)",
            "node=NAME for neighbours, head=NAME for tails, or tail=NAME for heads",
        )
    titles = [f"{asked[0]}type", *([str(types.column)] if asked == ["node"] else [])]
    # A user's own column may be called `side` too.
    for index in roles.having(lambda title: letters_of(title) in titles) if types.column else ():
        if types.named or set(table.sample[index]) <= set(types.names):
            roles.found[f"{asked[0]}_type"] = index
    roles.take_by_word("relation")
    drop_own_type(roles, model)
    if "relation" in roles.found and asked == ["node"]:
        renamed = {"node": "head", "node_type": "head_type"}
        roles.found = {renamed.get(role, role): index for role, index in roles.found.items()}


def _end_of(model: Model, node_type: int, relation: str | None) -> str | None:
    """The end that a type has in the relation that is asked about, or in the only one."""
    rows, names = model.signatures.rows, model.relation_names.to_pylist()
    if relation in names:
        rows = rows[rows[:, 0] == names.index(relation)]
    elif len(names) > 1:
        return None
    ends = [end for at, end in enumerate(ENDS, 1) if node_type in rows[:, at]]
    return ends[0] if len(ends) == 1 else None
