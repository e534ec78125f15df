"""`partition` keeps to `--memory` however the edges crowd, and sorts alike at any size."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stages.core.storage import runs
from tests.support import ROOT, checksums, command, gemb, write_edges

BUDGET_MIB = 32
# The sort has its budget, and a block of text is being read or sorted beside it.
ALLOWED_MIB = 3 * BUDGET_MIB


def measured(text, words=("e.txt",), **flags):
    Path("e.txt").write_text(text)
    line = command("partition", *words, "--json", out="g", memory=f"{BUDGET_MIB}M", **flags)
    measure = [sys.executable, "-S", ROOT / "benchmarks" / "measure.py"]
    result = json.loads(subprocess.check_output([*measure, *line]))
    return result["peak_mib"], json.loads(result["stdout"])


@pytest.mark.parametrize(
    "shape", ["one edge", *(pytest.param(each, marks=pytest.mark.slow) for each in ("hub", "list"))]
)
def test_peak_memory(shape):
    leaves = [f"{leaf:06}" for leaf in range(2000)]
    text, flags, distinct = {
        "one edge": ("100000\t200000\n" * 4_000_000, {}, 1),
        "hub": ("".join(f"hub\t{leaf}\n" for leaf in leaves) * 2000, {"partitions": 256}, 2000),
        "list": (f"{'hub' * 10} {' '.join(leaves * 50)}\n" * 40, {"format": "adjlist"}, 2000),
    }[shape]
    idle, _ = measured("1 2\n")
    peak, summary = measured(text, **flags)
    assert summary["edges"]["train"] == 4_000_000 == summary["duplicate_edges"] + distinct
    assert peak - idle < ALLOWED_MIB


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["edges", "nodes"])
def test_peak_memory_with_one_huge_type_among_many(flag):
    """Long names, so that the huge type is several times the budget but quick to sort."""
    huge = [f"{number:0600}" for number in range(120_000)]
    small = [f"t{number}" for number in range(49)]
    rows = [("node", "type", "name"), *((name, "huge", "a name") for name in huge)]
    write_edges("n.tsv", rows + [(f"a-{name}", name, "") for name in small])
    words = ["e.txt", "--nodes=n.tsv"]
    text = "".join(f"{name}\ta-{small[at % 49]}\n" for at, name in enumerate(huge))
    if flag == "edges":
        words = ["--edges=huge:r:t0=e.txt", "--nodes=n.tsv"]
        words += [
            f"--edges=t0:r:{name}={write_edges(name, [('a-t0', 'a-' + name)])}"
            for name in small[1:]
        ]
    idle, _ = measured("1 2\n")
    peak, summary = measured(text, words, dim=2)
    assert (len(summary["types"]), summary["readable_names"]) == (50, len(huge))
    assert peak - idle < ALLOWED_MIB


def test_the_second_level_changes_no_byte(monkeypatch):
    rng = np.random.default_rng(0)
    for part in range(20):
        rows = rng.integers(3000, size=(300, 3)).tolist() + [(1, 2, part)] * 200
        Path("parts").mkdir(exist_ok=True)
        write_edges(f"parts/{part}.tsv", [("src", "dst", "weight"), *rows])
        Path("x").mkdir(exist_ok=True)
        write_edges(f"x/{part}.tsv", [("node", "x"), *((n, n) for n in range(part, 3000, 20))])
    flags = {"holdout": 0.1, "partitions": 3, "features": "x", "threads": 2}
    plain = gemb("partition", "parts", out="plain", **flags)
    monkeypatch.setattr(runs, "_cost", lambda rows, size: 200_000 * rows)
    assert gemb("partition", "parts", out="leveled", **flags) == plain
    # The names are the same, in other row groups.
    assert {**checksums("leveled"), "nodes": None} == {**checksums("plain"), "nodes": None}
