"""Kill each stage at random moments, and check what it leaves and what a rerun makes of it."""

import json
import random
import shutil
import subprocess
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

from benchmarks.harness import Figures, gemb_command
from stages.core.storage.artifact import CHECKPOINT, MANIFEST, Artifact
from stages.core.storage.checksums import checksum_file


def _stages(edges: Path, folder: Path, epochs: int) -> dict[Path, list[str]]:
    """Each command by what it writes."""
    graph, order, model, report = (folder / name for name in ("graph", "order", "model", "report"))
    vectors = folder / "vectors.tsv"
    training = {"order": order, "dim": 32, "negatives": 32, "epochs": epochs, "device": "cpu"}
    return {
        graph: gemb_command("partition", edges, holdout=0.02, partitions=8, out=graph),
        order: gemb_command("order", graph, buffer=3, out=order),
        model: gemb_command(
            "train-embeddings", graph, checkpoint_every="0.1s", out=model, **training
        ),
        report: gemb_command("evaluate", model, graph=graph, out=report),
        vectors: gemb_command("export", model, to=vectors),
    }


def _content(path: Path) -> str | None:
    """A digest of a whole output, or None for an absent one. A half-written one raises."""
    if path.is_file():
        return checksum_file(path)
    if not (path / MANIFEST).exists():
        return None
    artifact = Artifact.open(path)
    artifact.check(checksums=True)
    return json.dumps(artifact.files, sort_keys=True)


def _finish(command: list[str]) -> float:
    started = time.monotonic()
    subprocess.run([*command, "--quiet"], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def kill_at_random(edges: Path, folder: Path, kills: int, epochs: int) -> Figures:
    """Raises if a kill leaves a broken output, or if a rerun differs from an unbroken run."""
    shutil.rmtree(folder, ignore_errors=True)
    stages, rng = _stages(edges, folder, epochs), random.Random(0)
    seconds = {out: _finish(command) for out, command in stages.items()}
    expected = {out: _content(out) for out in stages}
    landed: Counter[str] = Counter()
    resumed = 0
    # Training has the most to lose, so it takes half of the kills.
    targets = cycle([*stages, *[folder / "model"] * 3])
    while landed.total() < kills:
        out = next(targets)
        if out.is_dir():
            shutil.rmtree(out)
        with subprocess.Popen([*stages[out], "--quiet"], stdout=subprocess.DEVNULL) as process:
            time.sleep(rng.uniform(0.4, 1) * seconds[out])
            process.kill()
        if process.returncode:
            landed[out.name] += 1
            resumed += (out / CHECKPOINT).exists()
        else:
            seconds[out] *= 0.8
        if _content(out) not in (None, expected[out]):
            raise AssertionError(f"a kill left {out} half-written")
        _finish(stages[out])
        if _content(out) != expected[out]:
            raise AssertionError(f"the rerun of {out} differs from an unbroken run")
    return {"kills": dict(landed), "resumed_from_a_checkpoint": resumed}
