"""The words that people use for columns, and the roles that they stand for."""

import re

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
    "other": "rating score count value features embedding index",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def role_of(column: str) -> str | None:
    """The role that a column's name suggests: `FromNodeId` is a head, and `id_1` a node."""
    letters = re.sub(r"[\s_.:-]", "", column.lower())
    stem = re.fullmatch(r"([a-z]+?)(?:node|entity)?(?:id|name)?([12]?)", letters)
    if not stem:
        return None
    role = _ROLES.get(stem[1])
    # Only a node's column is numbered: `user1` is somebody's name.
    return role if role == "node" or not stem[2] else None
