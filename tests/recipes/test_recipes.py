"""The recipes under cron's conditions: a bare environment, no terminal and no home."""

import fcntl
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.core.runtime.cache import private_folder
from stages.core.storage.artifact import Artifact
from tests.fitting import wait_until
from tests.support import ROOT, call, community_edges, gemb, manifest, refusal, write_edges

CRON = {
    "PATH": "/usr/bin:/bin",
    "HOME": "/dev/null",
    "PYTHONPATH": str(ROOT),
    # Only to spare the tests compiling the kernels again.
    "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR") or private_folder(),
}


@pytest.fixture(autouse=True)
def _recipes(_in_tmp_path):
    gemb("recipes", to="mk")


def line(recipe, *words, **variables):
    return ["make", "-f", f"mk/{recipe}.mk", *words, *(f"{k}={v}" for k, v in variables.items())]


def make(*words, **variables):
    options = {"env": CRON, "stdin": subprocess.DEVNULL, "text": True, "timeout": 300}
    return subprocess.run(line(*words, **variables), capture_output=True, **options)


def steps(*words, **variables):
    """The gemb commands that make runs."""
    done = make(*words, **variables)
    assert done.returncode == 0, done.stderr
    return re.findall(r"^exec '[^']*gemb' ([\w-]+)", done.stdout, re.MULTILINE)


def samplers():
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_text().split("\0")
            found += [process] * (
                "--serve" in " ".join(words) and (process / "cwd").resolve() == Path.cwd()
            )
    return found


def test_only_what_changed_is_redone_and_variables_stay_text():
    edges = write_edges("e$(shell${IFS}touch${IFS}a)';`>b`,#%.tsv", community_edges())
    own = {"EDGES": edges, "OUT": "é/x", "DIM": 8, "EPOCHS": 1}
    done = make("embed", "-s", "-j4", **own)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (
        Path("é/x/vectors.parquet").exists() and not Path("a").exists() and not Path("b").exists()
    )
    assert steps("embed", THREADS=1, **own) == [] and make("embed", "-q", **own).returncode == 0
    own["EPOCHS"] = 2
    assert steps("embed", "-n", **own) == ["train-embeddings", "evaluate", "export"]
    assert steps("embed", "-n", "é/x/model/manifest.json", **own) == ["train-embeddings"]
    own["EPOCHS"] = 1
    assert steps("embed", **own) == []
    # An input that is replaced by an older file has changed too.
    os.utime(edges, (0, 0))
    assert steps("embed", "-n", **own)[:2] == ["partition", "order"]

    with Path("é/x/.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "locked by another run" in make("embed", **own).stderr


def test_variables_may_come_from_the_environment_and_stay_text():
    edges = write_edges("e$(shell${IFS}touch${IFS}a).tsv", community_edges())
    env = {**CRON, "EDGES": edges, "OUT": "x", "DIM": "6", "EPOCHS": "9"}
    shown = subprocess.check_output(line("embed", "-n", EPOCHS=2), env=env, text=True)
    assert all(word in shown for word in (edges, "--dim=6", "--epochs=2"))
    assert not Path("a").exists()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"OUT": "my runs"}, "OUT=my runs: make cannot handle"),
        ({"OUT": "$(shell touch a)"}, "OUT=$(shell touch a): make cannot handle"),
        ({"OUT": "a:b"}, "make cannot handle"),
        ({"OUT": "x", "EDGES": "my edges.tsv"}, "EDGES=my edges.tsv: my does not exist"),
        ({"OUT": "x"}, "give EDGES="),
    ],
)
def test_what_make_cannot_handle_is_refused_by_name(variables, message):
    done = make("embed", **variables)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["mk"]


def test_fits_can_be_picked():
    own = {"EDGES": write_edges("e.tsv", [(1, 2)]), "LABELS": "e.tsv", "OUT": "x"}
    for fits, expected in (("", ["lbfgs", "dave", "gossip"]), ("gossip", ["gossip"])):
        shown = make("mpi", "-n", FITS=fits, **own).stdout
        assert re.findall(r"^exec .* --out x/(\w+)-scores", shown, re.MULTILINE) == expected
    assert "choose from lbfgs" in make("mpi", FITS="lbfgs,dave", **own).stderr


def test_classifiers_get_spectral_directions_unless_a_model_is_named():
    own = {"EDGES": write_edges("e.tsv", [(1, 2)]), "LABELS": "e.tsv", "OUT": "x", "FITS": "dave"}
    shown = make("mpi", "-n", **own).stdout
    assert re.search("optimize-qn .*/x/spectral' --unit", shown) and "--data x/spectral" in shown
    shown = make("mpi", "-n", TRAIN_FLAGS="--model dot", **own).stdout
    assert "--unit" not in shown and "--data x/model" in shown


def test_mpi_trains_on_the_ranks_that_the_launcher_starts():
    own = {"EDGES": write_edges("e.tsv", [(1, 2)]), "LABELS": "e.tsv", "OUT": "x"}
    Path("launch").write_text('for each in 1 2 3; do "$@"; done')

    def training(**more):
        return re.search("exec .* train-embeddings .*", make("mpi", "-n", **own, **more).stdout)[0]

    assert "--workers=2" in training(PARTITION_FLAGS="--partitions 4")
    assert re.match("exec 'sh' 'launch' .*--workers=3", training(MPIEXEC="sh launch"))
    assert "--workers" not in training(WORKERS=1)


def test_an_edited_recipe_is_not_replaced_in_silence():
    Path("mk/embed.mk").write_text("mine")
    assert "--force" in refusal("recipes", to="mk")
    assert "nightly.mk" in gemb("recipes", to="mk", force=True)["files"]


@pytest.mark.slow
def test_nights_move_the_link_only_past_the_gate():
    edges, own = community_edges(), {"EDGES": "edges", "OUT": "o", "DIM": 16, "KEEP": 1}
    Path("edges").mkdir()
    write_edges("edges/1.tsv", edges)
    assert make("nightly", "-s", MIN="mrr=0.1", **own).returncode == 0
    first = Path("o/current").resolve()
    assert steps("nightly", **own) == []

    noise = np.random.default_rng(0).integers(200, size=(3000, 2))
    write_edges("edges/2.tsv", [(f"n{head}", "r0", f"n{tail}") for head, tail in noise])
    for _ in range(2):
        done = make("nightly", "-s", **own)
        assert done.returncode == 2 and "random pairs" in done.stderr
        assert Path("o/current").resolve() == first and (first / "vectors.parquet").exists()
    own["MAX_CHANGE"] = "random_edges=1"
    assert "below --min" in make("nightly", "-s", MIN="mrr=0.9", **own).stderr
    # With no DIM, the partitions are sized for the current model's.
    assert re.search(r"partition .*--dim=16", make("nightly", "-n", **own | {"DIM": ""}).stdout)
    done = make("nightly", "-s", **own)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert manifest("o/current/model")["summary"]["init"]["matched_nodes"] == 200
    assert list(Path.cwd().glob("o/run-*")) == [Path("o/current").resolve()] != [first]


def test_typed_and_timed_input_is_watched_and_stays_text():
    films, ratings = ROOT / "sample_data/films", "r$(shell${IFS}touch${IFS}a)';`>b`.csv"
    shutil.copy(films / "ratings.csv", ratings)
    shutil.copy(films / "titles.csv", "titles.csv")
    own = {
        "EDGES": f"user:rates:film={ratings} film:has:genre={films}/genres.tsv",
        "NODES": "film=titles.csv",
        "PARTITION_FLAGS": "--split-by time --min-weight 4",
        "OUT": "x",
    }
    goal = "x/graph/manifest.json"
    assert steps("embed", goal, **own) == ["partition"] and steps("embed", goal, **own) == []
    summary = manifest("x/graph")["summary"]
    assert set(summary["types"]) == {"user", "film", "genre"} and summary["held_out_from"]
    assert summary["readable_names"] and not Path("a").exists() and not Path("b").exists()
    for path in (ratings, "titles.csv"):
        Path(path).rename("kept")
        shutil.copy("kept", path)
        assert steps("embed", "-n", goal, **own) == ["partition"]
        Path("kept").replace(path)
        assert steps("embed", "-n", goal, **own) == []
    assert (
        "user:rates:film=none.csv does not"
        in make("embed", OUT="x", EDGES="user:rates:film=none.csv").stderr
    )
    # The flags alone may give the edges, and a cluster's count of hosts is not a file of nodes.
    words = line("embed", "-n", OUT="y", PARTITION_FLAGS="--edges a:r:b=titles.csv")
    assert "--nodes" not in subprocess.check_output(words, env=CRON | {"NODES": "4"}, text=True)


def test_a_night_trains_on_ranks_and_never_starts_from_a_refitted_model():
    Path("o/run-0/scored-model").mkdir(parents=True)
    Path("o/current").symlink_to("run-0")
    own = {"EDGES": write_edges("e.tsv", [(1, 2)]), "OUT": "o", "DIM": 8, "REFIT_EPOCHS": 2}
    own |= {"WORKERS": 4, "MPIEXEC": "srun -n 4", "TRAIN_FLAGS": "--patience 2 --lr 0.1"}
    shown = make("nightly", "-n", **own).stdout.splitlines()
    lines = [shlex.split(each) for each in shown if each.startswith("exec")]
    scored, refit = (words for words in lines if "train-embeddings" in words)
    assert scored[:4] == ["exec", "srun", "-n", "4"] and "--patience" in scored
    assert f"--init={Path.cwd()}/o/run-0/scored-model" in scored
    assert "--lr" in refit and not any("patience" in word for word in refit)
    assert sum("--workers=4" in words for words in lines) == 6
    assert "compare" not in steps("nightly", "-n", COMPARE="no", **own)
    spectral = make("nightly", "-n", **own | {"TRAIN_FLAGS": "--model spectral"}).stdout
    assert "spectral" in spectral and "--epochs" not in spectral and "--order" not in spectral


@pytest.mark.slow
def test_a_swapped_night_is_not_published_and_a_good_one_has_learnt_every_edge():
    _, *rows = (ROOT / "sample_data/films/ratings.csv").read_text().splitlines()
    rows = [row.split(",")[:2] for row in rows]
    Path("edges").mkdir()
    write_edges("edges/1.tsv", rows[:13_000])
    own = {"EDGES": "user:rates:film=edges", "OUT": "o", "DIM": 16, "REFIT_EPOCHS": 2, "TOP_K": 3}
    assert make("nightly", "-s", **own).returncode == 0
    first = Path("o/current").resolve()
    write_edges("edges/2.tsv", [row[::-1] for row in rows[13_000:]])
    for _ in range(2):
        assert "order of columns" in make("nightly", "-s", **own).stderr
        assert Path("o/current").resolve() == first
    write_edges("edges/2.tsv", rows[13_000:])
    own["MAX_DROP"] = 1
    assert "drift is" in make("nightly", "-s", MAX_CHANGE="drift=0", **own).stderr
    done = make("nightly", "-s", **own)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert 0 < gemb("info", "o/current/drift")["drift"] < 0.2
    assert "Drift of the vectors" in Path("o/current/report.html").read_text()
    full = Artifact.open(Path("o/current/full-graph"))
    assert manifest("o/current/model")["inputs"]["graph"] == full.fingerprint
    assert full.summary["edges"]["train"] == len(rows)
    top = pd.read_parquet("o/current/top.parquet")
    assert top.groupby("head").size().to_dict() == {user: 3 for user, _ in rows}
    assert not set(zip(top["head"], top["node"], strict=True)) & set(map(tuple, rows))


def test_a_log_is_trained_by_gradients_only_on_request():
    own = {"EDGES": f"user:rates:film={write_edges('e.tsv', [(1, 2)])}", "OUT": "o"}

    def trainings(current, **more):
        Path("o/run-0/model").mkdir(parents=True, exist_ok=True)
        Path("o/run-0/model/manifest.json").write_text(f'{{\n "model": "{current}"\n}}')
        return re.findall("exec .* train-embeddings .*", make("nightly", "-n", **own | more).stdout)

    Path("o").mkdir()
    Path("o/current").symlink_to("run-0")
    scored, refit = trainings("blend", DIM=8, TRAIN_FLAGS="--half-life off")
    assert "full-graph" in refit and not re.search("--order|--epochs|--model", scored + refit)
    (spectral,) = trainings("spectral")
    assert "--model=spectral" in spectral and "--order" not in spectral
    for current, more in (("dot", {}), ("blend", {"TRAIN_FLAGS": "--lr 1"})):
        (gradients,) = trainings(current, **more)
        assert "--order" in gradients and "--epochs=3" in gradients


@pytest.mark.slow
def test_a_logs_nights_are_silent_and_publish_a_blend_of_all_edges():
    header, *rows = (ROOT / "sample_data/films/ratings.csv").read_text().splitlines(keepends=True)
    own = {"EDGES": "user:rates:film=r.csv", "OUT": "o", "TOP_K": 3}
    own["PARTITION_FLAGS"] = "--min-weight 4 --split-by time"
    for count in (-300, -150):
        Path("r.csv").write_text("".join([header, *rows[:count]]))
        done = make("nightly", "-s", **own)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    model, full = manifest("o/current/model"), Artifact.open(Path("o/current/full-graph"))
    assert model["meta"]["model"] == "blend" and model["inputs"]["graph"] == full.fingerprint
    assert not Path("o/current/order").exists()
    assert gemb("info", "o/current/drift")["earlier_score"] > 0
    page, nights = Path("o/current/report.html").read_text(), list(Path("o").glob("run-*"))
    assert len(nights) == 2 and all(night.name in page for night in nights)

    current = Path("o/current").resolve()
    halved = [re.sub(r",\d,(\d+)$", r",2,\1", row) for row in rows[-150:]]
    Path("r.csv").write_text("".join([header, *rows[:-150], *halved]))
    said = [each for each in make("nightly", "-s", **own).stderr.splitlines() if each[:4] != "make"]
    assert len(said) == 1 and "--min-weight" in said[0] and Path("o/current").resolve() == current


def test_a_warning_is_shown_once_for_as_long_as_it_stands():
    def night(*lines):
        words = [
            "sh",
            "mk/say-once.sh",
            "said",
            "old news",
            "sh",
            "-c",
            'printf "%s\\n" "$@" >&2; exit 3',
            "-",
        ]
        done = subprocess.run([*words, *lines], env=CRON, capture_output=True, text=True)
        assert done.returncode == 3
        return done.stderr.splitlines()

    first, again, later = (
        f"gemb: warning: o/run-{name} has {rows} odd rows"
        for name, rows in (("0a/graph", 5), ("0a/full-graph", 5), ("1b/graph", 1200))
    )
    other, error = "gemb: warning: day2.csv is empty", "gemb: error: no"
    assert night(first, again, error) == [first, error]
    assert night(later, other, error) == [other, error]
    assert night("gemb: warning: old news", error) == [error] and night(later) == [later]


def test_nights_that_fail_are_pruned():
    for night in range(4):
        Path("e.tsv").write_text("a\tb\n" * night)
        assert make("nightly", "-s", EDGES="e.tsv", OUT="o", KEEP=2, DIM=-1).returncode == 2
    assert len(list(Path("o").glob("run-*"))) == 2


def scripts(**bodies):
    """An environment in which these stand in for programs."""
    Path("bin").mkdir()
    for name, body in bodies.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", name).chmod(0o755)
    return CRON | {"PATH": f"{Path.cwd()}/bin:{CRON['PATH']}"}


def test_a_lock_that_cannot_be_taken_is_not_blamed_on_another_run():
    words = line("embed", EDGES=write_edges("e.tsv", [(1, 2)]), OUT="x")
    done = subprocess.run(words, env=scripts(flock="exit 71"), capture_output=True, text=True)
    assert done.returncode == 2 and "x cannot be locked" in done.stderr


@pytest.mark.parametrize("steps", ["7.batch", "7.batch 7.0"])
def test_slurms_signal_reaches_the_work_which_gets_time_to_end(steps):
    work = "trap 'sleep 0.3; touch saved; exit 143' TERM; echo $$ >pid; while :; do sleep 0.1; done"
    scancel = 'echo "$@" >asked; kill $(cat pid)'
    env = scripts(work=work, squeue=f"printf '%s\\n' {steps}", scancel=scancel)
    edges = write_edges("e.tsv", [(1, 2)])
    words = ["sh", "mk/slurm.sh", "mk", edges, edges, "x", "GEMB=work", "-s"]
    with subprocess.Popen(words, env=env | {"SLURM_JOB_ID": "7"}) as job:
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        job.terminate()
        assert job.wait(30) == 143 and Path("saved").exists()
    assert Path("asked").exists() == ("7.0" in steps)


@pytest.mark.slow
def test_the_sampler_stops_on_an_interrupt_a_failure_and_success(attributed):
    files = {"EDGES": "edges.tsv", "FEATURES": "x.parquet", "LABELS": "labels.csv"}
    own = {"OUT": "o", **{name: attributed / file for name, file in files.items()}}
    endless = line("dpu", "-s", SAGE_FLAGS="--epochs 1000000 --checkpoint-every 0.1s", **own)
    with subprocess.Popen(endless, env=CRON, start_new_session=True, stderr=subprocess.PIPE) as run:
        wait_until(Path("o/sage/checkpoint.json").exists)
        assert samplers()
        os.killpg(run.pid, signal.SIGINT)
        assert b"stopped after a checkpoint" in run.stderr.read()
    wait_until(lambda: not samplers(), 10)
    assert "--lr" in make("dpu", "-s", SAGE_FLAGS="--lr nan", **own).stderr and not samplers()
    done = make("dpu", "-s", SAGE_FLAGS="--epochs 1000000 --max-time 1s", **own)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "") and not samplers()
    assert gemb("info", "o/sage-scores")["rows"] > 0


def test_the_readmes_commands_run():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lines = [shlex.split(each, comments=True) for block in blocks for each in block.splitlines()]
    write_edges("edges.tsv", [*community_edges(), ("git", "r0", "n1")])
    write_edges("known.tsv", [("node", "label"), *((f"n{n}", n // 100) for n in range(200))])
    Path("ratings.csv").symlink_to(ROOT / "sample_data/films/ratings.csv")
    for program, *words in lines:
        if program == "gemb":
            assert call(*words)[0] == 0, words
        elif "-f" in words:
            assert subprocess.run([program, "-n", *words], capture_output=True).returncode == 0
        else:
            # CI runs the top Makefile's own.
            assert re.search(
                rf"^make .*\b{words[0]}\b", (ROOT / ".ci/run").read_text(), re.MULTILINE
            )
    assert len(pd.read_parquet("top.parquet")) == 20 * 500


def test_pruning_leaves_tonights_run_the_newest_the_current_one_and_strangers():
    runs = [f"run-{number:012}" for number in range(6)]
    for age, run in enumerate(runs):
        Path("o", run, ".steps").mkdir(parents=True)
        Path("o", run, ".steps/graph").touch()
        os.utime(f"o/{run}/.steps/graph", (100 - age, 100 - age))
    Path("o/run-aaaaaaaaaaaa").mkdir()
    Path("o/current").symlink_to(runs[3])
    assert gemb("prune", "o", keep=2, tonight=runs[5])["deleted"] == [runs[1], runs[2], runs[4]]
    left = {path.name for path in Path("o").iterdir()}
    assert left == {runs[0], runs[3], runs[5], "current", "run-aaaaaaaaaaaa"}


def test_pruning_follows_no_link_and_deletes_only_what_gemb_wrote(shared):
    names = ("o/run-000000000000", "o/run-000000000001", "o/run-000000000002", "archive")
    for age, run in enumerate(map(Path, names)):
        shutil.copytree(shared / "model1", run / "model")
        (run / ".steps").mkdir()
        (run / ".steps/graph").touch()
        os.utime(run / ".steps/graph", (100 - age, 100 - age))
        for name in ("notes.txt", "model/notes.txt", "top.parquet"):
            (run / name).write_text("mine")
    shutil.copytree(shared / "graph1", "archive/graph")
    Path("o/run-000000000003").symlink_to("../archive")
    Path(names[2], "graph").symlink_to("../../archive/graph")
    before = sorted(Path("archive").rglob("*"))
    gemb("prune", "o", keep=1)
    assert sorted(Path("archive").rglob("*")) == before and gemb("info", f"{names[0]}/model")
    left = {str(path.relative_to(names[1])) for path in Path(names[1]).rglob("*")}
    assert left == {"notes.txt", "model", "model/notes.txt", "top.parquet"}


def test_a_night_keeps_its_folder_under_less_memory():
    own = {"EDGES": write_edges("e.tsv", [(1, 2)]), "OUT": "o"}
    others = [{}, {"MEMORY": "1G"}, {"TRAIN_FLAGS": "--memory 2G --threads=1"}, {"DIM": 4}]
    nights = [
        re.search(r"run-\w+", make("nightly", "-n", **own | each).stdout)[0] for each in others
    ]
    assert nights[0] == nights[1] == nights[2] != nights[3]


def test_a_silent_make_shows_warnings():
    done = make(
        "embed",
        "-s",
        "x/graph/manifest.json",
        EDGES=write_edges("e.tsv", [(f"u{n % 9}", f"i{n % 7}", n % 3) for n in range(60)]),
        PARTITION_FLAGS="--columns head,tail,time --split-by time",
        OUT="x",
    )
    assert (done.returncode, done.stdout) == (0, "") and "share a time" in done.stderr
