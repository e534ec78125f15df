"""What the titles of columns say: a role, an id, or a kind of thing."""

import re
import unicodedata
from collections.abc import Iterable

from stages.core.runtime.errors import InputError, clip

_WORDS = {
    "head": "head source src from subject start left lhs user customer follower h s u",
    "tail": "tail target dst dest destination to object end right rhs item movie product "
    "followee t o v",
    "relation": "relation relationship rel predicate type edgetype relationtype r p",
    "weight": "weight w",
    "measure": "rating score count value",
    "time": "time timestamp ts date datetime created createdat",
    "node": "node id name entity vertex",
    "label": "label class",
    "split": "split",
    "side": "side",
    "feature": "features embedding",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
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
    "node|origin|friend|follow|parent|child|cit[ie][nds]|ref(?:er|$)|send|rece|recipi|manager|other|"
    "neighbo|contact|first|next|prev|related|similar"
)
TYPE_WORD = "type|kind"
# Bulk loaders add the id's name space, or the values' type: `:START_ID(Person)`, `weight:float`.
_QUALIFIER = re.compile(r"(?<=id)\(\w+\)$|(?<=\w):(?:token|float|double|int|long|string)$")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def letters_of(title: str) -> str:
    """A title without what only spells it: `nodetype` for `Node Type`."""
    return re.sub(r"[\W_]", "", re.sub(_QUALIFIER, "", title.lower()))


def words_of(text: str) -> list[str]:
    """In small letters: `train` and `data` for `trainData`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]


def role_of(title: str) -> str | None:
    """The role that a title suggests: `FromNodeId` is a head, and `id_1` a node."""
    stem = re.fullmatch(r"([a-z]+?)(?:node|entity)?(?:id|name)?([12]?)", letters_of(title))
    role = _ROLES.get(stem[1]) if stem else None
    # Only a node's column is numbered: `user1` is somebody's name.
    return role if role == "node" or not (stem and stem[2]) else None


def thing_of(title: str) -> str:
    """What a column of ids holds: `movie` for `movieId` and for `:END_ID(Movie)`."""
    if space := re.search(r"(?i)id\((\w+)\)$", title):
        return space[1].lower()
    return re.sub(r"(?<=.)(?:ids?|idx|index|name|key)$", "", re.sub(r"\d", "", letters_of(title)))


def is_thing(title: str) -> bool:
    return thing_of(title).removesuffix("s") in _THINGS


def is_id(title: str) -> bool:
    """Whether a title says that it holds ids, as `shopId`, `userid` and `uid` do, unlike `paid`."""
    if re.search(r"(?i:(?:^[cimpstuv]?|[\W_])id(?:\(\w+\))?$)|[a-z]I[dD]$", title):
        return True
    return letters_of(title).endswith("id") and bool(is_thing(title) or role_of(title))


def is_title(text: str) -> bool:
    return bool(role_of(text) or is_id(text))


def names_type(title: str, node_type: str) -> bool:
    """Whether a column is named for a type of node, as `film_id` is for `Film`. `film7` is not."""
    thing, wanted = (thing_of(each).removesuffix("s") for each in (title, node_type))
    if not wanted or re.search(r"\d", title):
        return title.lower() == node_type.lower()
    return thing == wanted or thing_of(title) == node_type.lower()


def are_two_kinds(head: str, tail: str) -> bool | None:
    """Whether two titles tell of different things. None if they may, as `user_id,mentor_id` do."""
    if head.endswith(")") and tail.endswith(")"):
        return thing_of(head) != thing_of(tail)
    words = [set(map(thing_of, words_of(title))) - {"id"} for title in (head, tail)]
    first, second = words[0] - words[1], words[1] - words[0]
    if any(map(is_thing, first)) and any(map(is_thing, second)):
        return True
    for word in first | second:
        is_end = len(word) > 1 and role_of(word) in ("head", "tail") and not is_thing(word)
        if is_end or _RELATIVE.match(word):
            return False
    # Such as `employer_id,employee_id`, or `page_a,page_b`.
    shared = set(words_of(head)) & set(words_of(tail))
    is_lettered = shared and all(len(word) < 3 for word in first | second)
    if is_lettered or {word[:4] for word in first} == {word[:4] for word in second}:
        return False
    are_ids = (is_id(title) or "id" in words_of(title) for title in (head, tail))
    return None if any(are_ids) or any(map(is_thing, words[0] | words[1])) else False


def refuse_twins(names: Iterable[str], plural: str, source: str) -> None:
    """Refuse types, relations or classes that differ only by case, Unicode form or a last dot."""
    folded: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().strip(". ")
        # Short codes, as relations often are, may well differ by case alone.
        if (
            len(key) > (3 if plural == "relations" else 1)
            and (twin := folded.setdefault(key, name)) != name
        ):
            raise twins_error(source, twin, name, plural)


def twins_error(source: str, first: str, second: str, plural: str) -> InputError:
    are_alike = len({unicodedata.normalize("NFC", each) for each in (first, second)}) == 1
    shown = [ascii(each[:60]) if are_alike else clip(each) for each in (first, second)]
    return InputError(
        f"{source}: {shown[0]} and {shown[1]} would be two {plural}: spell them alike or, if they "
        "do differ, give --exact-names"
    )
