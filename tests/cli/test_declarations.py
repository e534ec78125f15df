"""One annotated field gives a flag, its help, its checks and its place in the identity."""

import json
from dataclasses import dataclass
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from gemb_cli.parser import add_command
from gemb_cli.run import Run, only
from stages.core.runtime.options import Option, Options, without
from stages.core.storage.fields import stored_options
from stages.families.table.options import TableOptions
from stages.order.options import OrderOptions
from stages.partition.options import PartitionOptions
from tests.support import ROOT, manifest, refusal


@dataclass(frozen=True)
class WalkOptions(Options):
    steps: Annotated[int, Option("The length of a walk.", "N", low=1, high=9)] = 3
    restart: Annotated[bool, Option("Start again at a dead end.", stored=False)] = False
    after: Annotated[float | None, Option("When to restart.", "X"), without("restart")] = None


def walk(*, options: WalkOptions, run: Annotated[Run, only()]):
    """Take a walk."""
    run(lambda job: job.result(stored_options(options)))


def invoke(*words):
    app = typer.Typer(rich_markup_mode=None)
    add_command(app, walk, ["walk"])
    return CliRunner().invoke(app, words)


def test_a_field_is_all_that_a_new_flag_needs():
    shown = " ".join(invoke("--help").stdout.split())
    assert "--steps N The length of a walk. Default: 3." in shown and "--memory" not in shown
    assert json.loads(invoke("--steps=4", "--after=0.5", "--json").stdout) == {
        "steps": 4,
        "after": 0.5,
        "warnings": ["--after has no effect without --restart"],
    }
    assert json.loads(invoke("--restart", "--after=1", "--json").stdout)["warnings"] == []
    assert "at most 9" in str(invoke("--steps=10").exception)
    assert "a whole number" in str(invoke("--steps=1.5").exception)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("graph", PartitionOptions()), ("order", OrderOptions()), ("model", TableOptions())],
)
def test_no_stored_option_has_been_renamed(kind, options):
    """A name that an artifact lacks counts as being at its default, so a new name would hide it."""
    stored = manifest(ROOT / "tests/stored/format-2" / kind)["options"]
    assert stored.keys() - stored_options(options).keys() <= {"memory", "file_types", "strict"}


@pytest.mark.parametrize("flag", ["--epochs=3", "--device=cpu", "--order=o", "--tls-ca=c"])
def test_a_flag_that_the_model_cannot_use_is_refused(shared, flag):
    said = refusal("train-embeddings", shared / "graph1", flag, model="spectral", out="m")
    assert f"{flag.partition('=')[0]} does not apply to --model spectral" in said
