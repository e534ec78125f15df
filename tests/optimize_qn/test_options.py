"""Both fitting stages as functions: their ranges, their warnings and what they store."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stages.core.fitting.data.source import Data
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.gossip_avg.options import GossipOptions
from stages.gossip_avg.stage import gossip_avg
from stages.optimize_qn.options import QnOptions
from stages.optimize_qn.stage import optimize_qn
from tests.fitting import classification, write_libsvm
from tests.support import call, gemb, manifest, refusal


@pytest.fixture
def data():
    return write_libsvm("a.svm", *classification())


@pytest.mark.parametrize(
    ("command", "kind", "name", "value"),
    [
        ("optimize-qn", QnOptions, "overlap", 0.6),
        ("optimize-qn", QnOptions, "tol", 0.0),
        ("optimize-qn", QnOptions, "l2", float("nan")),
        ("gossip-avg", GossipOptions, "epochs", 0),
        ("gossip-avg", GossipOptions, "rounds", 0),
    ],
)
def test_python_and_the_command_get_the_same_error(data, command, kind, name, value):
    with pytest.raises(InputError, match=f"--{name}") as error:
        kind(**{name: value})
    assert str(error.value) in refusal(command, data, out="fit", **{name: value})


@pytest.mark.parametrize(
    ("command", "stage", "kind"),
    [("optimize-qn", optimize_qn, QnOptions), ("gossip-avg", gossip_avg, GossipOptions)],
)
def test_a_stage_runs_off_the_main_thread_with_the_commands_defaults(data, command, stage, kind):
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(stage, Data(Path(data)), Path("fit"), kind(), Job()).result()
    assert result["warnings"] == [] and gemb(command, data, out="fit") == result | {"reused": True}


@pytest.mark.parametrize(
    ("command", "given", "idle"),
    [
        ("optimize-qn", {"method": "dave"}, {"overlap": 0.25, "sampling": "independent"}),
        ("optimize-qn", {}, {"overlap": 0.1, "seed": 3, "deadline": "1s"}),
        ("optimize-qn", {"batch_fraction": 0.5, "overlap": 0.1, "seed": 3}, {}),
        ("gossip-avg", {"seed": 3}, {"topology": "ring", "no_accelerate": True, "rounds": 4}),
    ],
)
def test_a_flag_with_no_effect_gets_a_warning(data, command, given, idle):
    warnings = gemb(command, data, out="fit", **given, **idle)["warnings"]
    assert sorted(each.split()[0][2:].replace("-", "_") for each in warnings) == sorted(idle)


def test_warnings_come_once_from_other_ranks_and_stay_with_the_fit(data):
    flags = {"workers": 2, "max_iterations": 1, "overlap": 0.1, "json": True, "out": "fit"}
    for reused in (False, True):
        _, out, err = call("optimize-qn", data, **flags)
        result = json.loads(out)
        assert (result["reused"], len(result["warnings"])) == (reused, 2)
        assert [err.count(f"warning: {each}") for each in result["warnings"]] == [1, 1]


def test_the_first_releases_options_are_still_stored(data):
    both = {"loss": "logistic", "hidden": 0, "l2": None, "intercept": True, "seed": 0, "workers": 1}
    qn = {"stage": "OptimizeQn", "method": "lbfgs", "batch_fraction": 1.0, "overlap": 0.25}
    qn |= {"sampling": "consecutive", "step": None, "tol": 1e-6, "max_iterations": 5000}
    gossip = {"stage": "GossipAvg", "topology": "expander", "rounds": "auto", "accelerate": True}
    gossip |= {"epochs": 1, "batch_size": None}
    for command, own in (("optimize-qn", qn | {"deadline": None}), ("gossip-avg", gossip)):
        gemb(command, data, out=command)
        stored = manifest(command)
        assert stored["options"].items() >= (both | own).items()
        Path(command, "manifest.json").write_text(json.dumps(stored | {"options": both | own}))
        assert gemb(command, data, out=command)["reused"]
