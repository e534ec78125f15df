"""What the benchmarks share: running gemb and its peer as processes, and keeping the figures."""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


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
    # A forked child starts with its parent's peak memory, so a small process does the forking.
    measure = [sys.executable, "-S", str(Path(__file__).with_name("measure.py")), *command]
    done = subprocess.run(measure, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


def wait_for_file(path: Path, writer: subprocess.Popen[bytes]) -> None:
    """Or for the end of the process that was to write it."""
    while not path.exists() and writer.poll() is None:
        time.sleep(0.05)


def mpiexec() -> list[str]:
    program = str(Path(sys.executable).with_name("mpiexec"))
    return [program, "--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]


def on_ranks(ranks: int, module: str, *words: object) -> str:
    """What a Python module prints under mpiexec."""
    line = [*mpiexec(), "-n", ranks, sys.executable, "-m", module, *words]
    return subprocess.check_output(list(map(str, line)), text=True)


def pick(figures: Figures, *keys: str) -> Figures:
    return {key: figures[key] for key in keys}


@dataclass(frozen=True)
class Bench:
    data: Path
    peer_environment: Path
    work: Path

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

    def run_peer(self, script: str, *words: object) -> Figures:
        """Run one of the `*_runner.py` scripts in the peers' environment."""
        line = [self.peer_environment / "bin/python", Path(__file__).with_name(script), *words]
        return json.loads(subprocess.check_output(list(map(str, line))))

    def solver(self, *words: object) -> Figures:
        return self.run_peer("solver_runner.py", *words)

    def pbg(self, action: str, folder: Path, settings: Figures, *rest: Path) -> Figures:
        """Run PyTorch-BigGraph. After training, `buckets` holds each one's end from the start."""
        if action != "dump":
            shutil.rmtree(folder / "model" if action == "train" else folder, ignore_errors=True)
        runner = Path(__file__).with_name("pbg_runner.py")
        words = [self.peer_environment / "bin/python", runner, action, folder, json.dumps(settings)]
        started = time.time()
        measured = run([str(word) for word in (*words, *rest)])
        lines = [
            json.loads(line) for line in measured.pop("stdout").splitlines() if line[:1] == "{"
        ]
        buckets = [{**line, "clock": line["clock"] - started} for line in lines]
        return {**measured, "buckets": buckets}


def steady_rate(buckets: list[Figures]) -> float:
    """The peer's edges a second after its first bucket, so that its start-up is left out."""
    return sum(each["edges"] for each in buckets[1:]) / (buckets[-1]["clock"] - buckets[0]["clock"])


def main(parts: dict[str, Callable[[Bench], Figures]]) -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--data", "--peer", "--work"):
        parser.add_argument(flag, type=Path, required=flag == "--work")
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part {min(unknown)}: choose from {', '.join(parts)}")
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.data, arguments.peer, arguments.work)
    for name in arguments.parts or parts:
        figures = {"part": name, "cores": len(os.sched_getaffinity(0)), **parts[name](bench)}
        (bench.work / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n")
        print(json.dumps(figures), flush=True)
