"""What the benchmarks share: running gemb and its peer as processes, and keeping the figures."""

import argparse
import gzip
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

Figures = dict[str, Any]
_FOLDER = Path(__file__).parent
# A forked child starts with its parent's peak memory, so a small process does the forking.
MEASURE = [sys.executable, "-S", str(_FOLDER / "measure.py")]


def gemb_command(*words: object, **flags: object) -> list[str]:
    command = [sys.executable, "-m", "gemb_cli", *map(str, words), "--json"]
    for name, value in flags.items():
        command += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return command


def gemb(*words: object, **flags: object) -> Figures:
    """The command's JSON, with its wall time and its peak resident memory."""
    measured = run(gemb_command(*words, **flags))
    return {**json.loads(measured.pop("stdout")), **measured}


def run(command: list[str]) -> Figures:
    done = subprocess.run([*MEASURE, *command], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


def mpiexec() -> list[str]:
    program = str(Path(sys.executable).with_name("mpiexec"))
    return [program, "--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]


def pick(figures: Figures, *keys: str) -> Figures:
    return {key: figures[key] for key in keys}


@dataclass(frozen=True)
class Bench:
    data: Path
    peer_environment: Path
    work: Path
    minutes: float

    def splits(self, name: str) -> dict[str, Path]:
        """A data set's files as plain text, which is all that the peer reads."""
        paths = {split: self.work / f"{name}-{split}.tsv" for split in ("train", "valid", "test")}
        for split, path in paths.items():
            if not path.exists():
                with gzip.open(self.data / name / f"{split}.tsv.gz", "rt") as source:
                    path.write_text(source.read())
        return paths

    def partition(self, name: str, partitions: int = 1, bipartite: bool = False) -> Path:
        files, out = self.splits(name), self.work / f"{name}-{partitions}"
        shape = {"partitions": partitions, **({"bipartite": True} if bipartite else {})}
        gemb("partition", files.pop("train"), out=out, quiet=True, **shape, **files)
        return out

    def train_and_rank(self, graph: Path, buffer: int | None = None, **flags: object) -> Figures:
        model = self.work / "model"
        if buffer:
            flags["order"] = self.work / "order"
            gemb("order", graph, buffer=buffer, out=flags["order"], quiet=True)
        trained = gemb("train-embeddings", graph, out=model, force=True, quiet=True, **flags)
        ranked = gemb("evaluate", model, graph=graph, protocol="full", quiet=True)
        return {
            **pick(trained, "epochs", "wall_seconds"),
            **pick(ranked, "mrr", "hits_at_1", "hits_at_10"),
            "evaluate_wall_seconds": ranked["wall_seconds"],
        }

    def peer_command(self, script: str, *words: object, environment: str = "") -> list[str]:
        """The command that runs a script of this folder in the peers' environment, or one in it."""
        line = [self.peer_environment / environment / "bin/python", _FOLDER / script, *words]
        return list(map(str, line))

    def run_peer(self, script: str, *words: object) -> Figures:
        return json.loads(subprocess.check_output(self.peer_command(script, *words)))


def main(parts: dict[str, Callable[[Bench], Figures]]) -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--data", "--peer", "--work"):
        parser.add_argument(flag, type=Path, required=flag == "--work")
    parser.add_argument("--minutes", type=float, default=60, help="for a peer that trains long")
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments = parser.parse_args()
    # A word that is no part's name stands for all the parts that begin with it.
    chosen = {
        word: [word] if word in parts else [name for name in parts if name.startswith(f"{word}-")]
        for word in arguments.parts or parts
    }
    if unknown := [word for word, names in chosen.items() if not names]:
        parser.error(f"no part {min(unknown)}: choose from {', '.join(parts)}")
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.data, arguments.peer, arguments.work, arguments.minutes)
    for name in chain.from_iterable(chosen.values()):
        figures = {"part": name, "cores": len(os.sched_getaffinity(0)), **parts[name](bench)}
        (bench.work / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n")
        print(json.dumps(figures), flush=True)
