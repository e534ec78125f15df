"""`make check-gpu`: the GPU's engine against the CPU's, and its speed, on graphs made here."""

import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock
from weakref import WeakSet

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from stages.core.graph.model import Model
from stages.core.runtime.errors import GembError, StoppedError
from stages.core.runtime.job import Job, Progress, Summary
from stages.families.common import hardware
from stages.families.sage.options import SageOptions
from stages.families.table import run
from stages.families.table.options import TableOptions
from stages.families.table.torch.device import CudaDevice, Device
from stages.families.table.torch.engine import TorchEngine
from stages.partition.options import PartitionOptions
from stages.partition.stage import partition
from stages.train_embeddings.stage import train_embeddings

# The largest difference that passes, as a share of how far training moved the vectors.
TOLERANCE = 0.02
# bf16 keeps 8 bits of each factor. torch's CPU device differs from fp32 by about 0.002 with it.
BF16_TOLERANCE = 0.05
_ENGINES_IN_A_ROW = 5
_SMALL = TableOptions(
    dim=32, epochs=2, negatives=64, batch_size=200, lr=0.05, n3=0.01, device="cpu", precision="fp32"
)


class _StopSoon(Progress):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def advance(self, task: str, done: int, total: int | None, unit: str) -> None:
        if task == "training":
            self._job.stop.request()


class _Stopwatch:
    """Sums the device's time in the steps that it wraps, without making the host wait."""

    def __init__(self) -> None:
        self._events: list[list[Any]] = []
        self._host_seconds = 0.0

    def wrap(self, step: Callable[[], None], device: str) -> Callable[[], None]:
        def on_gpu() -> None:
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            step()
            stop.record()
            self._events.append([start, stop])

        def on_cpu() -> None:
            started = time.monotonic()
            step()
            self._host_seconds += time.monotonic() - started

        return on_gpu if device == "cuda" else on_cpu

    @property
    def seconds(self) -> float:
        milliseconds = sum(start.elapsed_time(stop) for start, stop in self._events)
        return self._host_seconds + milliseconds / 1000


@dataclass
class Check:
    """`device` is `CudaDevice`, or in a test torch's CPU."""

    device: type[Device]
    folder: Path
    # Those that are still alive.
    engines: WeakSet[TorchEngine] = field(default_factory=WeakSet)

    def graph(self, name: str, nodes: int, edges: int, features: bool, **options: Any) -> Path:
        """Relation r leads from a community of 10 nodes to the r-th one after it."""
        rng, sources = np.random.default_rng(0), {"train": [self.folder / f"{name}.parquet"]}
        heads, kinds = rng.integers(nodes, size=edges), rng.integers(3, size=edges)
        tails = (heads // 10 + kinds) % (nodes // 10) * 10 + rng.integers(10, size=edges)
        table = pa.table({"head": heads, "relation": kinds, "tail": tails})
        pq.write_table(table, sources["train"][0])
        if features:
            columns = {f"x{i}": rng.normal(size=nodes) for i in range(7)}
            columns["year"] = rng.integers(2015, 2025, nodes).astype(float)
            sources["features"] = [self.folder / f"{name}-features.parquet"]
            pq.write_table(pa.table({"node": np.arange(nodes), **columns}), sources["features"][0])
        partition(sources, self.folder / name, PartitionOptions(**options), Job())
        return self.folder / name

    def train(self, graph: Path, name: str, options: Any, job: Job | None = None) -> np.ndarray:
        train_embeddings(graph, self.folder / name, options, job or Job())
        model = Model.open(self.folder / name)
        return model.read(0, model.layout.nodes)

    def on_device(self, resident: bool, device: Device | None = None) -> Any:
        """Within this, a run that was planned for the CPU takes the same steps on the device."""

        def make_engine(*parts: Any, **_: Any) -> TorchEngine:
            # Each engine has its own pool and streams, as in a real run.
            engine = partial(TorchEngine, device=device or self.device(), resident=resident)(*parts)
            self.engines.add(engine)
            return engine

        return mock.patch.object(run, "make_engine", make_engine)

    def differences(self) -> Iterator[tuple[str, float]]:
        """For each case, the difference from the CPU's model as a share of the training's move."""
        graph = self.graph("small", 400, 4000, features=True, partitions=4)
        # From a start near 0, Adagrad's first steps would magnify rounding.
        start = self.train(graph, "start", replace(_SMALL, lr=0.3))
        options = replace(_SMALL, init=self.folder / "start", relation_weight=0.5)
        lagging = replace(options, staleness=2)

        def share(got: np.ndarray, expected: np.ndarray, start: np.ndarray = start) -> float:
            return float(np.linalg.norm(got - expected) / np.linalg.norm(expected - start))

        def tight() -> Job:
            """Too little memory for all four partitions, so that they are swapped."""
            return Job(memory_flag=48 << 10)

        expected = self.train(graph, "cpu", options, tight())
        with self.on_device(resident=True):
            yield "resident", share(self.train(graph, "resident", options, tight()), expected)
            job = tight()
            with suppress(StoppedError):
                self.train(graph, "resumed", options, replace(job, progress=_StopSoon(job)))
                raise GembError("the run that was to be resumed did not stop")
            yield "resumed", share(self.train(graph, "resumed", options, tight()), expected)
            halved = replace(options, precision="bf16")
            yield "bf16", share(self.train(graph, "bf16", halved, tight()), expected)
            # As in `gemb tune`, where a dead engine's graphs could break a later one's.
            runs = (
                self.train(graph, f"again-{n}", options, tight()) for n in range(_ENGINES_IN_A_ROW)
            )
            worst = max(share(each, expected) for each in runs)
            yield "in-a-row", math.inf if self.engines else worst

        expected = self.train(graph, "cpu-lagging", lagging)
        with self.on_device(resident=False):
            yield "streamed", share(self.train(graph, "streamed", lagging), expected)

        sage = SageOptions(model="sage", dim=16, dropout=0, device="cpu", precision="fp32")
        start = self.train(graph, "sage-start", replace(sage, epochs=1, lr=0))
        expected = self.train(graph, "sage-cpu", replace(sage, epochs=10))
        got = self.train(graph, "sage", replace(sage, epochs=10, device=self.device.name))
        yield "GraphSAGE", share(got, expected, start)

    def speed(self, edges: int, epochs: int) -> Summary:
        """At 100 floats and 1,000 negatives, with the device's own defaults."""
        graph = self.graph("large", edges // 200 * 10, edges, features=False)
        device, stopwatch = self.device(), _Stopwatch()
        shape: Summary = {
            "dim": 100,
            "negatives": 1000,
            "batch_size": 20_000,
            "n3": 0.01,
            "smooth": 0,
        }
        options = TableOptions(model="dot", epochs=epochs, device=device.name, **shape)
        capture = device.capture
        with (
            mock.patch.object(
                device, "capture", lambda step: stopwatch.wrap(capture(step), device.name)
            ),
            self.on_device(True, device),
        ):
            summary = train_embeddings(graph, self.folder / "fast", options, Job())
        return {**summary, "busy": stopwatch.seconds / summary["train_seconds"]}

    def report(self, edges: int, epochs: int) -> bool:
        """Print each result, and return whether all cases agree."""
        passed = True
        for case, share in self.differences():
            agrees = share <= (BF16_TOLERANCE if case == "bf16" else TOLERANCE)
            passed &= agrees
            print(f"{case:10} {'ok' if agrees else 'FAILED':7} differs from the CPU by {share:.1e}")
        figures = self.speed(edges, epochs)
        rate, busy = figures["edges_per_second"], figures["busy"]
        print(f"{rate:,.0f} edges a second in {figures['precision']}, the device {busy:.0%} busy")
        return passed


def main() -> None:
    try:
        hardware.choose_device("cuda", Progress())
    except GembError as error:
        sys.exit(f"check-gpu needs a GPU: {error}")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        check = Check(CudaDevice, Path(folder))
        passed = check.report(edges=8_000_000, epochs=10)
        automatic = TableOptions(epochs=1)
        summary = train_embeddings(check.folder / "small", check.folder / "auto", automatic, Job())
    print(f"--device auto chose {summary['device']}", *summary["warnings"], sep="\n")
    sys.exit(0 if passed and summary["device"] == "cuda" else "check-gpu failed")
