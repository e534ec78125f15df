"""`make bench-sampling`: accuracy and speed beside its peers, and the transports."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recipes.bench.batch_timer import time_batches
from recipes.bench.harness import Bench, Figures, gemb, gemb_command, main, mpiexec, pick
from recipes.bench.hosts import HERE, Host, mpiexec_across, two_hosts
from stages.core.artifact import Artifact
from stages.core.graph import Graph
from stages.core.job import Job, Progress
from stages.core.sampling.adjacency import Adjacency
from stages.core.sampling.options import DTYPES, Sampling
from stages.core.sampling.requests import Request
from stages.core.sampling.sampler import open_sampler
from stages.core.spill import Scratch
from stages.core.threads import open_team

# Less their repeats, this many edges give a mean degree near 490.
NODES, EDGES, FEATURES, CLASSES = 233_000, 64_000_000, 602, 41
# Enough labelled nodes for five batches, since an epoch of all of them would move 100 GB in fp32.
TRAINING_NODES = 2560
FORMS = {
    "whole fp32": {"fanout": "all,all", "dtype": "fp32"},
    **{f"sampled {dtype}": {"fanout": "25,10", "dtype": dtype} for dtype in DTYPES},
}
LINK_RATE = "2gbit"


def _reddit_like(bench: Bench) -> Path:
    """Log-normal degrees, 70% of the edges within a class, and features that hint at the class."""
    if (graph := bench.work / "reddit-like").exists():
        return graph
    rng, paths = np.random.default_rng(0), [bench.work / name for name in ("e.pq", "x.npy", "y.pq")]
    classes = np.arange(NODES) * CLASSES // NODES
    weights = rng.lognormal(size=NODES)
    stubs = np.repeat(np.arange(NODES, dtype=np.int32), (50 * weights).astype(int) + 1)
    heads = stubs[rng.integers(len(stubs), size=EDGES)]
    bounds = stubs.searchsorted(classes.searchsorted(np.arange(CLASSES + 1)))
    within, own = rng.random(EDGES) < 0.7, classes[heads]
    tails = stubs[rng.integers(bounds[own] * within, np.where(within, bounds[own + 1], len(stubs)))]
    pq.write_table(pa.table({"head": heads, "tail": tails}), paths[0])
    centres = rng.standard_normal((CLASSES, FEATURES), np.float32) / 10
    np.save(paths[1], rng.standard_normal((NODES, FEATURES), np.float32) + centres[classes])
    nodes = rng.permutation(NODES)[: 2 * TRAINING_NODES]
    splits = np.repeat(["train", "test"], TRAINING_NODES)
    pq.write_table(pa.table({"node": nodes, "label": classes[nodes], "split": splits}), paths[2])
    gemb("partition", paths[0], undirected=True, features=paths[1], labels=paths[2], out=graph)
    return graph


def _for_peer(bench: Bench, path: Path) -> Path:
    graph, out = Graph.open(path), bench.work / "peer.npz"
    table = pq.read_table(graph.path_of("labels"))
    nodes, splits = table["id"].to_numpy().astype(np.int64), table["split"].to_numpy()
    labels = np.zeros(graph.layout.nodes, np.int64)
    labels[nodes] = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
    with closing(Scratch(bench.work)) as scratch:
        links = Adjacency.build(graph, scratch, 2 << 30, Progress())
        arrays = {name: nodes[splits == name] for name in ("train", "test")} | vars(links)
        np.savez(out, features=graph.read_whole("features"), labels=labels, **arrays)
    return out


def accuracy(bench: Bench) -> Figures:
    """The mean test accuracy of 5 seeds, with defaults. Only Tolokers' features are not 0 or 1."""
    figures: Figures = {}
    for name in ("cora", "citeseer", "tolokers"):
        folder, graph, model = bench.data / name, bench.work / name, bench.work / "model"
        files = {"features": folder / "features.parquet", "labels": folder / "labels.tsv"}
        gemb("partition", folder / "edges.tsv.gz", undirected=True, out=graph, quiet=True, **files)
        for dtype in DTYPES:
            scores, flags = [], {"model": "sage", "dtype": dtype, "force": True, "quiet": True}
            for seed in range(5):
                gemb("train-embeddings", graph, seed=seed, out=model, **flags)
                scores.append(gemb("evaluate", model, quiet=True))
            keys = [key for key in ("accuracy", "auc") if key in scores[0]]
            figures[f"{name} {dtype}"] = {key: mean(each[key] for each in scores) for key in keys}
        settings = json.dumps(Artifact.open(model).meta["settings"])
        theirs = bench.run_peer("pyg_runner.py", "accuracy", _for_peer(bench, graph), settings)
        figures[f"{name} peer"] = mean(theirs["result"])
    return figures


def speed(bench: Bench) -> Figures:
    """Seconds to sample a batch and gather its features, on all cores."""
    path, job, batches = _reddit_like(bench), Job(), 60
    arrays = _for_peer(bench, path)
    with_dgl = replace(bench, peer_environment=bench.peer_environment.with_name("dgl"))
    figures = bench.run_peer("pyg_runner.py", "sampling", arrays, batches)["result"]
    figures |= with_dgl.run_peer("dgl_runner.py", arrays, batches)["result"]
    fastest = min(each["seconds"] for each in figures.values())
    for dtype in DTYPES:
        with (
            open_sampler(Graph.open(path), Sampling(dtype=dtype), bench.work, job) as sampler,
            open_team(job.threads) as team,
        ):
            requests = (Request("train", n % 5, n // 5, 0, 512) for n in count())
            made = team.map(lambda request: sampler.answer(request).whole(), requests)
            own = time_batches((batch.arrays["features"] for batch in made), batches)
        figures[dtype] = {**own, "over_fastest_peer": fastest / own["seconds"]}
    return {"mean_degree": len(np.load(arrays)["neighbours"]) / NODES, **figures}


def _trainer(bench: Bench, source: object, epochs: int = 1) -> list[str]:
    flags = {"model": "sage", "dim": 256, "epochs": epochs, "force": True, "quiet": True}
    return gemb_command("train-embeddings", batches=source, out=bench.work / "model", **flags)


def _train(line: list[str]) -> Figures:
    """The trainer's result, which is the last line of all that ran."""
    lines = subprocess.check_output(line, text=True, env=_with_token()).splitlines()
    result = next(each for each in map(json.loads, lines) if "train_seconds" in each)
    return pick(result, "training_bytes", "train_seconds", "io_wait_seconds")


def _with_token() -> dict[str, str]:
    return {**os.environ, "GEMB_TOKEN": "benchmark"}


def _peak_own_mib(pid: int) -> float:
    """Until the process ends, and less the pages of its mapped files."""
    peak, status = 0, Path(f"/proc/{pid}/status")
    with suppress(OSError):
        while own := re.search(r"RssAnon:\s+(\d+)", status.read_text()):
            peak = max(peak, int(own[1]))
            time.sleep(0.02)
    return peak / 1024


@contextmanager
def _served(bench: Bench, host: Host, flags: Figures) -> Iterator[tuple[str, Future[float]]]:
    """The address, and the server's peak memory, which is known once it has ended."""
    (ready := bench.work / "address").unlink(missing_ok=True)
    flags = {**flags, "address_file": ready, "insecure": True, "watch_stdin": True, "quiet": True}
    words = gemb_command(
        "sample-quantize", _reddit_like(bench), serve=f"grpc://{host.address}:0", **flags
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([*host.prefix, *words], env=_with_token(), **pipes) as server,  # type: ignore[call-overload]
    ):
        peak = pool.submit(_peak_own_mib, server.pid)
        while not ready.exists() and server.poll() is None:
            time.sleep(0.1)
        yield ready.read_text().strip(), peak


def _over_links(bench: Bench, hosts: list[Host], flags: Figures) -> Figures:
    with _served(bench, hosts[1], flags) as (url, _):
        figures = {"sockets": _train([*hosts[0].prefix, *_trainer(bench, url)])}
    launcher = mpiexec() if hosts[0] == HERE else [*hosts[0].prefix, *mpiexec_across(hosts)]
    sampler = gemb_command(
        "sample-quantize", _reddit_like(bench), serve="mpi://", quiet=True, **flags
    )
    here, there = (["--host", host.address, "-n", "1"] for host in hosts)
    line = [*launcher, *here, *_trainer(bench, "mpi://"), ":", *there, *sampler]
    return {**figures, "memory": _train(line)}


def loopback(bench: Bench) -> Figures:
    figures, stored = {}, bench.work / "batches"
    for name, flags in FORMS.items():
        gemb("sample-quantize", _reddit_like(bench), epochs=1, out=stored, quiet=True, **flags)
        figures[name] = {"files": _train(_trainer(bench, stored))}
        shutil.rmtree(stored)
        figures[name] |= _over_links(bench, [HERE, HERE], flags)
    return figures


def throttled(bench: Bench) -> Figures:
    with two_hosts(LINK_RATE) as hosts:
        return {name: _over_links(bench, hosts, flags) for name, flags in FORMS.items()}


def steady(bench: Bench) -> Figures:
    """100 batches in int8 over sockets: the trainer's wait, and the server's own memory."""
    with _served(bench, HERE, FORMS["sampled int8"]) as (url, peak):
        result = _train(_trainer(bench, url, 20))
    return {
        "seconds_a_batch": result["train_seconds"] / 100,
        "wait_share": result["io_wait_seconds"] / result["train_seconds"],
        "server_mib": peak.result(),
        "accuracy": gemb("evaluate", bench.work / "model", quiet=True)["accuracy"],
    }


if __name__ == "__main__":
    main({each.__name__: each for each in (accuracy, speed, steady, loopback, throttled)})
