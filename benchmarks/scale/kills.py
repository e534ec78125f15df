"""Kill each command that writes at random moments, and check what it leaves and what a rerun makes.

Commands are forked from a process that has the libraries loaded, so that kills land in the work
and not in the imports.
"""

import math
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Figures
from gemb_cli.main import main
from stages.core.runtime.errors import LockedError
from stages.core.storage.artifact import CHECKPOINT, MANIFEST, Artifact
from stages.core.storage.checksums import checksum_file
from stages.core.storage.store import LOCK

KILLS = 200
_PRELOADED = ["numba.np.arrayobj", "pyarrow.parquet", "scipy.linalg", "torch._dynamo", __name__]
_OFTEN = "--checkpoint-every 0.02s"
_TRAIN = f"train-embeddings ../graph --dim 16 --device cpu {_OFTEN} --out out"
_FIT = f"../model --labels ../labels.tsv {_OFTEN} --out out"
_INPUTS = [
    "partition edges.tsv --holdout 0.1 --partitions 4 --features x.npy --labels labels.tsv "
    "--out graph",
    "partition edges.tsv --test unseen.tsv --out other-graph",
    "order graph --buffer 2 --out order",
    "train-embeddings graph --dim 16 --epochs 2 --device cpu --out model",
    "train-embeddings other-graph --dim 8 --epochs 1 --device cpu --out other-model",
]
# Each command, with the words that its earlier run had in place of those in braces.
_COMMANDS = {
    "partition": "partition ../edges.tsv --features ../x.npy --partitions {4|2} --out out",
    "order": "order ../graph --buffer {2|3} --plot plan.svg --out out",
    "sample-quantize": "sample-quantize ../graph --epochs 3 --seed {0|1} --out out",
    "table": _TRAIN + " --order ../order --epochs 4 --negatives 32 --seed {0|1}",
    "warm start": _TRAIN + " --init ../model --epochs 3 --patience 2 --seed {0|1}",
    "spectral": _TRAIN.replace(" --device cpu", "")
    + " --model spectral --ignore-direction --seed {0|1}",
    "sage": _TRAIN + " --model sage --epochs 4 --fanout 4,4 --seed {0|1}",
    "tune": "tune ../graph --max-time 1h --try dim=8 --try epochs=2 --try lr=0.03,0.1,0.3 "
    f"--device cpu {_OFTEN} --out out --seed {{0|1}}",
    "optimize-qn": f"optimize-qn {_FIT} --l2 {{0.001|0.1}}",
    "optimize-qn on 2 ranks": f"optimize-qn {_FIT} --workers 2 --l2 {{0.001|0.1}}",
    "gossip-avg": f"gossip-avg {_FIT} --epochs 20 --seed {{0|1}}",
    "evaluate": "evaluate ../model --graph ../graph --split {test|valid} --out out",
    "export .npy": "export ../{model|other-model} --to v.npy",
    "export .vec": "export ../{model|other-model} --to v.vec",
    "predict": "predict ../{model|other-model} --edges ../edges.tsv --to scores.parquet",
    "report": "report ../graph ../{order|other-graph} --to report.html",
}
_COMPANIONS = {"v.names.tsv", "v.untrained.tsv"}
_CONTEXT = multiprocessing.get_context("forkserver")


def _write_inputs(folder: Path, nodes: int = 2000, edges: int = 20_000) -> None:
    rng = np.random.default_rng(0)
    heads = np.arange(edges) % nodes
    tails = heads // 50 * 50 + rng.integers(50, size=edges)
    np.savetxt(folder / "edges.tsv", np.column_stack([heads, tails]), "%d", "\t")
    (folder / "unseen.tsv").write_text("0\tunseen\n")
    labels = "".join(f"{node}\tc{node // 50 % 3}\n" for node in range(nodes))
    (folder / "labels.tsv").write_text(labels)
    np.save(folder / "x.npy", rng.standard_normal((nodes, 8), np.float32))


def _child(words: list[str], folder: Path, temp: Path) -> None:
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = str(temp)
    sys.argv = ["gemb", *words, "--threads", "1", "--quiet"]
    main()


def _listing(folder: Path) -> set[str]:
    return {
        f"{path}/{name}" for path, folders, files in os.walk(folder) for name in folders + files
    }


def _artifact_content(path: Path) -> Any:
    """What an artifact holds, or None if it is unfinished. A damaged artifact raises."""
    if not (path / MANIFEST).exists():
        return None
    artifact = Artifact.open(path)
    artifact.check(checksums=True)
    if artifact.kind == "fit" and artifact.summary["method"] != "gossip":
        return artifact.summary["objective"]
    # A fit's trace holds times.
    return {key: entry["checksum"] for key, entry in artifact.files.items() if key != "trace"}


def _content(folder: Path) -> dict[str, Any]:
    """What a reader would take for finished outputs, with the user's files as one of them."""
    paths = [path for path in folder.glob("[!.]*") if path.is_file()]
    files = {path.name: checksum_file(path) for path in paths}
    return {
        "artifact": _artifact_content(folder / "out"),
        "files": files if set(files) - _COMPANIONS else None,
    }


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-7)
    return one == other


@dataclass
class _Case:
    name: str
    root: Path
    earlier: dict[str, Any] = field(default_factory=dict)
    expected: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    changes: int = 0

    @property
    def folder(self) -> Path:
        return self.root / "run"

    def start(self, earlier: bool = False) -> BaseProcess:
        words = []
        for word in _COMMANDS[self.name].split():
            before, _, choices = word.rstrip("}").partition("{")
            words.append(before + choices.split("|")[-1 if earlier else 0])
        return _start(words, self.folder, self.root)

    def reset(self, over_earlier: bool) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if over_earlier:
            shutil.copytree(self.root / "earlier" / self.name, self.folder)
        self.folder.mkdir(exist_ok=True)

    def watch(self, process: BaseProcess, most_changes: float = math.inf) -> int:
        """Wait until the process ends, or the folder's listing has changed that often."""
        changes, listing = 0, _listing(self.folder)
        while changes < most_changes and process.exitcode is None:
            process.join(0.002)
            changes += listing != (listing := _listing(self.folder))
        return changes

    def run_unbroken(self) -> None:
        self.reset(over_earlier=False)
        _finish(self.start(earlier=True), self.name)
        self.earlier = _content(self.folder)
        shutil.copytree(self.folder, self.root / "earlier" / self.name)
        self.reset(over_earlier=False)
        started = time.monotonic()
        self.changes = self.watch(process := self.start())
        _finish(process, self.name)
        self.seconds, self.expected = time.monotonic() - started, _content(self.folder)

    def check_remains(self, over_earlier: bool) -> None:
        for part, found in _content(self.folder).items():
            allowed = [self.expected[part], self.earlier[part] if over_earlier else None]
            # Of a pair of files, the main one is briefly absent.
            allowed += [None] if part == "files" and self.name.startswith("export") else []
            if not any(_same(found, each) for each in allowed):
                raise AssertionError(
                    f"a kill of {self.name} left neither the old nor the new {part}"
                )

    def check_rerun(self) -> None:
        # The ranks of a killed launcher hold the lock until they have noticed.
        for _ in range(10):
            (process := self.start()).join()
            if process.exitcode != LockedError.exit_code:
                break
        _finish(process, self.name)
        if not all(_same(found, self.expected[k]) for k, found in _content(self.folder).items()):
            raise AssertionError(f"the rerun of {self.name} differs from an unbroken run")
        wanted = {f"{self.folder}/{name}" for name in self.expected["files"] or ()}
        if (out := self.folder / "out").exists():
            names = [entry["name"] for entry in Artifact.read(out).files.values()]
            wanted |= {str(out), *(f"{out}/{name}" for name in (MANIFEST, LOCK, *names))}
        if strays := (_listing(self.folder) | _listing(self.root / "temp")) - wanted:
            raise AssertionError(f"the rerun of {self.name} left {sorted(strays)}")


def _start(words: list[str], folder: Path, root: Path) -> BaseProcess:
    process = _CONTEXT.Process(target=_child, args=(words, folder, root / "temp"))
    process.start()
    return process


def _finish(process: BaseProcess, name: str) -> None:
    process.join()
    if process.exitcode:
        raise AssertionError(f"{name} ended with {process.exitcode}")


def kill_at_random(root: Path, kills: int, names: list[str], seed: int = 0) -> Figures:
    """Raises if a kill leaves a broken output, or if a rerun differs or leaves a stray file."""
    _CONTEXT.set_forkserver_preload(_PRELOADED)
    shutil.rmtree(root, ignore_errors=True)
    (root / "temp").mkdir(parents=True)
    _write_inputs(root)
    for line in _INPUTS:
        _finish(_start(line.split(), root, root), line)
    cases, rng = [_Case(name, root) for name in names], random.Random(seed)
    for case in cases:
        case.run_unbroken()
    landed: Counter[str] = Counter()
    states: Counter[str] = Counter()
    for case in cycle(cases):
        if landed.total() == kills:
            break
        over_earlier = _kill(case, rng)
        landed[case.name] += 1
        states["over an earlier output"] += over_earlier
        states["with a checkpoint"] += (case.folder / "out" / CHECKPOINT).exists()
        states["with a draft"] += any(case.folder.glob(".*.draft"))
        states["in mid-commit"] += (case.folder / "out/.work/journal.json").exists()
        case.check_remains(over_earlier)
        case.check_rerun()
        print(f"kill {landed.total()} of {kills}: {case.name}", file=sys.stderr)
    return {"kills": dict(landed), "states": dict(states)}


def _kill(case: _Case, rng: random.Random) -> bool:
    """Try until a kill lands, and return whether the run began over an earlier output.

    Half of the kills follow a change of the files, since a commit takes a tiny share of the time.
    """
    while True:
        case.reset(over_earlier := rng.random() < 0.5)
        process = case.start()
        if rng.random() < 0.5:
            case.watch(process, rng.randint(1, case.changes))
        else:
            process.join(rng.random() * case.seconds)
        process.kill()
        process.join()
        if process.exitcode == -9:
            return over_earlier
        _finish(process, case.name)


def kills(bench: Bench) -> Figures:
    return kill_at_random(bench.work.resolve() / "killed", KILLS, list(_COMMANDS))
