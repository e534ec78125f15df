"""gemb's default on logs of users and items, beside its other models and its peers."""

import json
import subprocess
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.harness import Bench, Figures, gemb, pick
from benchmarks.planted import write_planted_log
from benchmarks.quality.common import run_gemb, saved, vectors_by_number
from benchmarks.quality.log_peers import peer_figures, run_ials
from benchmarks.quality.log_sets import Log, Task
from benchmarks.quality.scorer import list_metrics, top_k_metrics
from stages.core.graph.model import Model

TOP = 20
GROWTH_EVENTS = 1_000_000
GROWTH_MEMORY = "1G"
_UNDATED = {"bipartite": True}
_DATED = _UNDATED | {"columns": "head,tail,time"}


def _train(bench: Bench, task: Task, **flags: object) -> tuple[Path, Figures]:
    edges = saved(bench, "known", task.known)
    return run_gemb(bench, edges, _DATED if task.has_times else _UNDATED, **flags)


def gemb_figures(bench: Bench, task: Task, **flags: object) -> Figures:
    """Under a model with no chart of its own, unknown users get the most popular items."""
    model, summary = _train(bench, task, **flags)
    vectors, chart = vectors_by_number(model), Model.open(model).chart
    scores = task.chart() if chart is None else vectors[task.shape[0] :] @ chart
    return {**top_k_metrics(task, vectors, scores), **pick(summary, "settings", "wall_seconds")}


def dated(name: str, bench: Bench) -> Figures:
    log = Log.read(bench, name)
    return {"gemb": gemb_figures(bench, log.test), **peer_figures(bench, log)}


def undated(name: str, bench: Bench) -> Figures:
    task = Log.read(bench, name).test
    return {
        "gemb": gemb_figures(bench, task),
        **{model: gemb_figures(bench, task, model=model) for model in ("dot", "spectral")},
        "popularity": top_k_metrics(task, None, task.chart()),
    }


def race(name: str, bench: Bench) -> Figures:
    """gemb and iALS take turns."""
    log = Log.read(bench, name)
    peers, ours, theirs = peer_figures(bench, log), [], []
    figures = gemb_figures(bench, log.test)
    for _ in range(3):
        theirs.append(run_ials(bench, log.test, peers["ials"]["settings"])[1])
        ours.append(_train(bench, log.test)[1]["wall_seconds"])
    return {
        "gemb": figures,
        **peers,
        "seconds": {"gemb": ours, "ials": theirs},
        "time_over_ials": median(ours) / median(theirs),
    }


def sasrec(bench: Bench) -> Figures:
    """SASRec's best is chosen on the test rows, which favours it. Its clock stops for scoring."""
    task, out = Log.read(bench, "beauty").test, bench.work / "sasrec.npy"
    words = saved(bench, "sasrec", task.known), out, task.top, 60 * bench.minutes
    command = bench.peer_command("quality/sasrec_runner.py", *words, environment="rectools")
    curve = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peer:
        for line in peer.stdout or ():
            curve.append(json.loads(line) | list_metrics(task, np.load(out).__getitem__))
            print(json.dumps(curve[-1]), flush=True)
    if peer.returncode:
        raise subprocess.CalledProcessError(peer.returncode, command)
    best = max(curve, key=lambda point: point[f"recall_at_{task.top}"])
    return {"best": best, "curve": curve}


def growth(bench: Bench) -> Figures:
    """The larger log has ten times the events, and ten times the users."""
    figures = {}
    for name, events in (("small", GROWTH_EVENTS), ("large", 10 * GROWTH_EVENTS)):
        if not (edges := bench.work / f"planted-log-{events}.tsv").exists():
            write_planted_log(edges, events)
        budget = {"memory": GROWTH_MEMORY}
        _, summary = run_gemb(bench, edges, _DATED | budget, **budget)
        figures[name] = {"events": events, **pick(summary, "settings", "wall_seconds", "peak_mib")}
    ratio = figures["large"]["wall_seconds"] / figures["small"]["wall_seconds"]
    return {**figures, "memory": GROWTH_MEMORY, "time_ratio": ratio}


def tuned(bench: Bench) -> Figures:
    """`gemb tune` on Gowalla's validation edges. Its best settings then train on those too."""
    log, graph, out = Log.read(bench, "gowalla"), bench.work / "graph", bench.work / "model"
    train, valid = saved(bench, "known", log.valid.known), saved(bench, "valid", log.valid.held_out)
    gemb("partition", train, valid=valid, out=graph, force=True, quiet=True, **_UNDATED)
    best = gemb("tune", graph, max_time="4m", out=out, force=True, quiet=True)["best"]
    return {"best": best, **gemb_figures(bench, log.test, **best["settings"])}
