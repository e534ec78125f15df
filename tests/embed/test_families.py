"""The registry, through which the stages find a model's family."""

import subprocess
import sys

import pytest

from stages.core.runtime.errors import InputError
from stages.families.common.options import FAMILIES
from stages.families.registry import family_of


@pytest.mark.parametrize("model", FAMILIES)
def test_a_family_has_just_one_way_to_embed_new_nodes(model):
    family = family_of(model)
    assert (family.fit_rows is None) != (family.apply_network is None)


def test_a_model_of_a_later_release_asks_for_an_upgrade():
    with pytest.raises(InputError, match="upgrade gemb"):
        family_of("hyperbolic")


def test_declarations_are_light_and_a_network_embeds_without_torch():
    code = """
import sys
from stages.families.registry import implied_model
assert implied_model({}) is None
assert not {"torch", "numba", "scipy"} & set(sys.modules)
import stages.families.sage.new_nodes
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
