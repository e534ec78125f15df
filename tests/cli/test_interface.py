"""A program that was written against a release's flags and variables keeps working."""

import json
import re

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


@pytest.mark.parametrize("name", PINNED["flags"])
def test_every_flag_stays(name):
    flags = flags_of(name)
    for spelling, takes in PINNED["flags"][name].items():
        if isinstance(takes, list):
            assert flags[spelling] == "value" or set(takes) <= set(flags[spelling]), spelling
        else:
            assert (flags[spelling] == "nothing") == (takes == "nothing"), spelling


def test_every_recipe_and_variable_stays():
    assert set(PINNED["recipes"]) <= set(gemb("recipes", to="mk")["files"])
    text = (ROOT / "recipes/common.mk").read_text().replace("\\\n", " ")
    assert set(PINNED["variables"]) <= set(re.search("^variables :=(.*)", text, re.M)[1].split())
