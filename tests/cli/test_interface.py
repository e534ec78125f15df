"""A program that was written against a release's flags, JSON keys and variables keeps working."""

import json
import re
import shlex
import shutil

import pytest

from tests.support import ROOT, call, gemb

STORED = ROOT / "tests" / "stored"
PINNED = json.loads((STORED / "interface-1.json").read_text())


def flags_of(name):
    """Each spelling, with what follows it: nothing, any value, or one of a list."""
    found = {}
    for spellings, value in re.findall(
        r"^  (-[\w-]+(?:(?:, | / )-[\w-]+)?)(?: (\S+))?", call(name, "--help")[1], re.M
    ):
        takes = value[1:-1].split("|") if value[:1] == "<" else "value" if value else "nothing"
        found |= dict.fromkeys(re.split(", | / ", spellings), takes)
    return found


def keys_of(value, prefix=""):
    """Each key with its JSON type. `a.b` lies inside `a`, or inside the rows of the list `a`."""
    if isinstance(value, list):
        return keys_of(value[0], prefix) if value else {}
    found = {}
    for key, inner in value.items() if isinstance(value, dict) else []:
        found[prefix + key] = "number" if type(inner) in (int, float) else type(inner).__name__
        found |= keys_of(inner, f"{prefix}{key}.")
    return found


@pytest.mark.parametrize("name", PINNED["flags"])
def test_every_flag_stays(name):
    flags = flags_of(name)
    for spelling, takes in PINNED["flags"][name].items():
        if isinstance(takes, list):
            assert flags[spelling] == "value" or set(takes) <= set(flags[spelling]), spelling
        else:
            assert (flags[spelling] == "nothing") == (takes == "nothing"), spelling


def test_every_json_key_stays_and_every_result_has_warnings():
    shutil.copytree(STORED / "format-1", "old")
    for line, keys in PINNED["keys"].items():
        result = gemb(*shlex.split(line))
        assert {key: keys_of(result).get(key) for key in keys} == keys, line
        assert isinstance(result.get("warnings"), list), line


def test_every_recipe_and_variable_stays():
    assert set(PINNED["recipes"]) <= set(gemb("recipes", to="mk")["files"])
    text = (ROOT / "recipes/common.mk").read_text().replace("\\\n", " ")
    assert set(PINNED["variables"]) <= set(re.search("^variables :=(.*)", text, re.M)[1].split())
