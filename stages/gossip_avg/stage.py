"""`gemb gossip-avg`: all ranks learn alike, and rank 0 also keeps the checkpoints."""

import math
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit, describe, iterations_of, stage_fit
from stages.core.fitting.task import FitTask
from stages.core.runtime.clock import Clock
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.threads import open_team
from stages.core.storage import npy
from stages.core.storage.artifact import CHECKPOINT, file_fingerprint
from stages.core.storage.resuming import Goal
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output
from stages.gossip_avg.journal import Journal
from stages.gossip_avg.learner import Learner
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.network import AllReduce, Gossip
from stages.gossip_avg.node import Node
from stages.gossip_avg.options import TOPOLOGIES, GossipOptions
from stages.gossip_avg.streamed_rows import StreamedRows
from stages.gossip_avg.topology import Topology, make_topology

_FEWEST_ROUNDS = 50


def default_batch_size(rows: int, features: int, values_a_row: float) -> int:
    """Regret stays at its best order up to about the root of the rows.

    A round also touches every weight, so a batch of wide sparse rows is made worth that.
    """
    worthwhile = min(features / max(1.0, values_a_row), rows / _FEWEST_ROUNDS)
    return max(1, round(max(math.sqrt(rows) / 2, worthwhile)))


def gossip_avg(
    data: Data, out: Path, options: GossipOptions, job: Job, group: ProcessGroup | Launch = ALONE
) -> Summary:
    if group.size == 1:
        unused = options.given("topology rounds")
        job.progress.no_effect("with one worker", **unused, no_accelerate=not options.accelerate)
    return _GossipTask(data, out, options).run(group, job)


class _GossipTask(FitTask[GossipOptions]):
    def settled(self) -> dict[str, Any]:
        return {"stage": "GossipAvg", "topology": self.options.topology_name}

    def inputs(self, workers: int) -> dict[str, Any]:
        prints, name = super().inputs(workers), self.options.topology_name
        make_topology(name, workers)
        if name not in TOPOLOGIES:
            prints["topology"] = file_fingerprint(Path(name))
        return prints

    def follow(self, group: ProcessGroup, job: Job) -> None:
        with open_team(1), closing(Scratch(self.scratch(job))) as scratch:
            topology = Topology(group.broadcast(Message()).arrays["links"])
            node = self._make_node(topology, scratch, group, job)
            resumed = group.receive(0)
            if resumed.arrays:
                node.rounds_done = resumed.fields["rounds"]
                node.learner.restore(resumed.arrays["state"])
            node.run(lambda: False, lambda: node.report(with_state=True))
            node.report(with_state=False)
            node.local.measure(group.broadcast(Message()).arrays["weights"])

    def lead(self, output: Output, group: ProcessGroup, job: Job) -> Summary:
        with open_team(1), closing(Scratch(self.scratch(job))) as scratch:
            topology = make_topology(self.options.topology_name, group.size)
            group.broadcast(Message(arrays={"links": topology.links}))
            node = self._make_node(topology, scratch, group, job)
            local, rounds = node.local, node.rounds_an_epoch * node.epochs
            job.progress.note(
                f"plan: {rounds} rounds over {local.stats.rows} rows, on {group.size} rank(s), "
                f"with {node.network.steps} gossip step(s) a round"
            )
            journal = self._resume(output, node, rounds)
            clock = Clock(job)
            stage = partial(stage_fit, output, local.stats, local.objective)

            def checkpoint_due() -> bool:
                job.progress.advance("learning", node.rounds_done, rounds, "rounds")
                return clock.checkpoint_due

            def collect(last: bool = False) -> np.ndarray:
                journal.extend(reports := node.report(with_state=not last))
                weights = np.mean([each.arrays["mean"] for each in reports], axis=0)
                if not last:
                    states = {"states": np.stack([each.arrays["state"] for each in reports])}
                    output.commit(*stage(weights, journal.trace, states), {}, CHECKPOINT)
                    clock.checkpoint_saved()
                return weights

            with job.stop.deferred():
                node.run(checkpoint_due, collect)
                weights = collect(last=True)
                group.broadcast(Message(arrays={"weights": weights}))
                summary = self._summarise(node, topology, journal, weights)
                return output.commit(*stage(weights, journal.trace), summary)

    def _make_node(
        self, topology: Topology, scratch: Scratch, group: ProcessGroup, job: Job
    ) -> Node:
        options = self.options
        local = StreamedRows(self.reader(group, job), options, scratch, group, job)
        rows, size = local.stats.rows, 2 * local.objective.size
        usual = default_batch_size(rows, local.objective.features, local.values_a_row)
        rounds = -(-rows // (options.batch_size or usual))
        steps = options.rounds if isinstance(options.rounds, int) else None
        mixing, exact = Mixing.plan(topology, options.accelerate, steps), options.rounds == "exact"
        network = AllReduce(group, size) if exact else Gossip(group, topology, mixing, size)
        _load_kernels(local)
        learner = Learner(local.geometry, group.size, rows / rounds)
        return Node(group, local, learner, network, rounds, options.epochs)

    def _resume(self, output: Output, node: Node, rounds: int) -> Journal:
        group, earlier = node.group, output.resume(Goal(rounds, "rounds", iterations_of))
        if not earlier:
            group.broadcast(Message())
            return Journal([], node.local.seconds)
        trace, states = Fit.checked(earlier).trace, npy.load(earlier.file("states"))
        node.rounds_done = trace[-1]["iteration"]
        node.learner.restore(states[0])
        for rank in range(1, group.size):
            group.send([rank], Message({"rounds": node.rounds_done}, {"state": states[rank]}))
        return Journal(trace, node.local.seconds)

    def _summarise(
        self, node: Node, topology: Topology, journal: Journal, weights: np.ndarray
    ) -> Summary:
        objective, gradient = node.local.measure(weights)
        stats, last, exact = node.local.stats, journal.trace[-1], self.options.rounds == "exact"
        first_pass = next(row for row in journal.trace if row["iteration"] == node.rounds_an_epoch)
        return {
            "method": "gossip",
            "objective": objective,
            "gradient_norm": float(np.linalg.norm(gradient)),
            "online_loss": first_pass["cumulative_loss"] / stats.rows,
            "topology": "all-reduce" if exact else self.options.topology_name,
            "lambda2": 0.0 if exact else topology.lambda2,
            "rounds": node.network.steps,
            "disagreement": last["disagreement"],
            "workers": len(topology),
            "epochs": node.epochs,
            "batches": node.rounds_done,
            "batch_size": round(stats.rows / node.rounds_an_epoch),
            "fit_seconds": last["seconds"],
            "rows_per_second": last["rows"] / last["seconds"],
            "messages": last["messages"],
            "bytes_moved": last["bytes"],
            **describe(stats, node.local.objective),
        }


def _load_kernels(local: StreamedRows) -> None:
    """One round on a spare learner, so that no rank holds up its neighbours by compiling."""
    spare = Learner(local.geometry, 1, 1.0)
    spare.learn(*next(local.batches(0, range(local.stats.rows))))
    spare.settle(spare.state, 1)
