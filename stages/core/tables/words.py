"""The words that people use for columns, and the roles that they stand for."""

import re
import unicodedata
from collections.abc import Iterable

from stages.core.runtime.errors import clip
from stages.core.runtime.job import Progress

_WORDS = {
    "head": "head source src from subject start left lhs user customer follower h s u",
    "tail": "tail target dst dest destination to object end right rhs item movie product "
    "followee t o v",
    "relation": "relation relationship rel predicate type edgetype relationtype r p",
    "weight": "weight w",
    "time": "time timestamp ts date datetime created createdat",
    "node": "node id name entity vertex",
    "label": "label class",
    "split": "split",
    "side": "side",
    "measure": "rating score count value",
    "other": "features embedding index",
}
_THINGS = frozenset(
    re.findall(
        r"\w+",
        "user customer member visitor buyer reader author person patient student playlist session "
        "item movie film product book song track artist album game business place venue paper "
        "article document word tag drug disease gene course",
    )
)
# Words for a node's part in an edge, which say nothing of what it is.
_RELATIVE = re.compile(
    "source|src|from|start|left|head|subject|target|dst|dest|^to|^end|right|tail|object|node|"
    "origin|friend|follow|parent|child|cit[ie][nd]|ref|send|rec[ei][ip]|manager|other|neighbo|"
    "contact|peer|first|second|next|prev|related|similar"
)
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
# Bulk loaders add the id's name space, or the values' type: `:START_ID(Person)`, `weight:float`.
_QUALIFIER = re.compile(r"(?<=id)\(\w+\)$|(?<=\w):(?:token|float|double|int|long|string)$")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def letters_of(column: str) -> str:
    """A column's name without what only spells it: `nodetype` for `Node Type`."""
    return re.sub(r"[\s_.:~-]", "", re.sub(_QUALIFIER, "", column.lower()))


def role_of(column: str) -> str | None:
    """The role that a column's name suggests: `FromNodeId` is a head, and `id_1` a node."""
    stem = re.fullmatch(r"([a-z]+?)(?:node|entity)?(?:id|name)?([12]?)", letters_of(column))
    if not stem:
        return None
    role = _ROLES.get(stem[1])
    # Only a node's column is numbered: `user1` is somebody's name.
    return role if role == "node" or not stem[2] else None


def thing_of(column: str) -> str:
    """What a column of ids holds: `movie` for `movieId` and for `:END_ID(Movie)`."""
    if space := re.search(r"(?i)id\((\w+)\)$", column):
        return space[1].lower()
    letters = re.sub(r"[^a-z]", "", re.sub(_QUALIFIER, "", column.lower()))
    return re.sub(r"(?<=.)(?:ids?|idx|index|name|key)$", "", letters)


def is_thing(column: str) -> bool:
    return thing_of(column).removesuffix("s") in _THINGS


def names_type(column: str, node_type: str) -> bool:
    """Whether a column is named for a type of node, as `film_id` is for `Film`. `film7` is not."""
    thing, wanted = (thing_of(each).removesuffix("s") for each in (column, node_type))
    if not wanted or re.search(r"\d", column):
        return column.lower() == node_type.lower()
    return thing == wanted or thing_of(column) == node_type.lower()


def name_two_kinds(head: str, tail: str) -> bool:
    """Whether two columns' names tell of different things, unlike `user_id` and `friend_id`."""
    first, second = thing_of(head), thing_of(tail)
    if first in second or second in first or first[:4] == second[:4] or first[-4:] == second[-4:]:
        return False
    if (is_thing(head) and is_thing(tail)) or (head.endswith(")") and tail.endswith(")")):
        return True
    ids = all(re.search(r"(?i:[_ .-]id)|[a-z]I[dD]", column) for column in (head, tail))
    return ids and not any(map(_RELATIVE.search, (first, second)))


def warn_of_twins(names: Iterable[str], plural: str, source: str, progress: Progress) -> None:
    """Warn of types, relations or classes that differ only by case, Unicode form or a last dot."""
    folded: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        # Short codes may well differ by case alone.
        if len(key) > 3 and (twin := folded.setdefault(key, name)) != name:
            progress.warn(
                f"{source}: {clip(twin)} and {clip(name)} were read as two {plural}: if they are "
                "one, spell it in one way"
            )
            return
