"""`gemb gossip-avg`: all ranks learn alike, and rank 0 also keeps the checkpoints."""

import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.fitting.fit import Fit, describe, stage_fit
from stages.core.fitting.task import FitTask
from stages.core.runtime.clock import Clock
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.message import Message
from stages.core.runtime.mpi.group import Ranks
from stages.core.runtime.threads import open_team
from stages.core.storage import npy
from stages.core.storage.artifact import CHECKPOINT, file_fingerprint
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output
from stages.gossip_avg.journal import Journal
from stages.gossip_avg.learner import Learner
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.network import AllReduce, Gossip
from stages.gossip_avg.node import Node
from stages.gossip_avg.options import TOPOLOGIES, GossipOptions
from stages.gossip_avg.shard import Shard
from stages.gossip_avg.topology import Topology, make_topology

_FEWEST_ROUNDS = 50


def default_batch_size(rows: int, features: int, values_a_row: float) -> int:
    """Regret stays at its best order up to about the root of the rows.

    A round also touches every weight, so a batch of wide sparse rows is made worth that.
    """
    worthwhile = min(features / max(1.0, values_a_row), rows / _FEWEST_ROUNDS)
    return max(1, round(max(math.sqrt(rows) / 2, worthwhile)))


@dataclass(frozen=True)
class GossipAvg(FitTask[GossipOptions]):
    def inputs(self, workers: int) -> dict[str, Any]:
        prints, name = super().inputs(workers), self.options.topology
        make_topology(name, workers, Progress())
        return (
            prints if name in TOPOLOGIES else {**prints, "topology": file_fingerprint(Path(name))}
        )

    def follow(self, ranks: Ranks, job: Job) -> None:
        with open_team(1), closing(Scratch(self.scratch(job))) as scratch:
            topology = Topology(ranks.broadcast(Message()).arrays["links"])
            node = self._make_node(topology, scratch, ranks, job)
            resumed = ranks.receive(0)
            if resumed.arrays:
                node.rounds_done = resumed.fields["rounds"]
                node.learner.restore(resumed.arrays["state"])
            node.run(lambda: False, lambda: node.report(with_state=True))
            node.report(with_state=False)
            node.shard.measure(ranks.broadcast(Message()).arrays["weights"])

    def lead(self, output: Output, ranks: Ranks, job: Job) -> Summary:
        with open_team(1), closing(Scratch(self.scratch(job))) as scratch:
            topology = make_topology(self.options.topology, ranks.size, job.progress)
            ranks.broadcast(Message(arrays={"links": topology.links}))
            node = self._make_node(topology, scratch, ranks, job)
            shard, rounds = node.shard, node.rounds_an_epoch * node.epochs
            job.progress.note(
                f"plan: {rounds} rounds over {shard.census.rows} rows, on {ranks.size} rank(s), "
                f"with {self._steps(topology)} gossip step(s) a round"
            )
            journal = self._resume(output, node, job)
            clock = Clock(job)

            def wants_to_meet() -> bool:
                job.progress.advance("learning", node.rounds_done, rounds, "rounds")
                return clock.checkpoint_due

            def meet(last: bool = False) -> np.ndarray:
                journal.extend(reports := node.report(with_state=not last))
                weights = np.mean([each.arrays["mean"] for each in reports], axis=0)
                if not last:
                    states = {"states": np.stack([each.arrays["state"] for each in reports])}
                    fitted = shard.census.schema, shard.objective, weights, journal.trace
                    output.commit(*stage_fit(output, *fitted, states), {}, CHECKPOINT)
                    clock.checkpoint_saved()
                return weights

            with job.stop.deferred():
                node.run(wants_to_meet, meet)
                weights = meet(last=True)
                ranks.broadcast(Message(arrays={"weights": weights}))
                summary = self._summarise(node, topology, journal, *shard.measure(weights))
                fitted = shard.census.schema, shard.objective, weights, journal.trace
                return output.commit(*stage_fit(output, *fitted), summary)

    def _mixing(self, topology: Topology) -> Mixing:
        steps = self.options.rounds if isinstance(self.options.rounds, int) else None
        return Mixing.plan(topology, self.options.accelerate, steps)

    def _steps(self, topology: Topology) -> int:
        return 0 if self.options.rounds == "exact" else self._mixing(topology).steps

    def _make_node(self, topology: Topology, scratch: Scratch, ranks: Ranks, job: Job) -> Node:
        options = self.options
        shard = Shard(self.reader(ranks, job), options, scratch, ranks, job)
        rows, size = shard.census.rows, 2 * shard.objective.size
        usual = default_batch_size(rows, shard.objective.features, shard.values_a_row)
        rounds = -(-rows // (options.batch_size or usual))
        network = (
            AllReduce(ranks, size)
            if options.rounds == "exact"
            else Gossip(ranks, topology, self._mixing(topology), size)
        )
        _load_kernels(shard)
        learner = Learner(shard.geometry, ranks.size, rows / rounds)
        return Node(ranks, shard, learner, network, rounds, options.epochs)

    def _resume(self, output: Output, node: Node, job: Job) -> Journal:
        ranks, earlier = node.ranks, output.earlier(CHECKPOINT)
        if not (earlier and output.matches(earlier)):
            if earlier:
                job.progress.note(output.stale_checkpoint)
            ranks.broadcast(Message())
            return Journal([])
        trace, states = Fit.checked(earlier).trace, npy.load(earlier.file("states"))
        node.rounds_done = trace[-1]["iteration"]
        job.progress.note(f"going on from {output.path / CHECKPOINT}, at round {node.rounds_done}")
        node.learner.restore(states[0])
        for rank in range(1, ranks.size):
            ranks.send([rank], Message({"rounds": node.rounds_done}, {"state": states[rank]}))
        return Journal(trace)

    def _summarise(
        self,
        node: Node,
        topology: Topology,
        journal: Journal,
        objective: float,
        gradient: np.ndarray,
    ) -> Summary:
        census, last, exact = node.shard.census, journal.trace[-1], self.options.rounds == "exact"
        first_pass = next(row for row in journal.trace if row["iteration"] == node.rounds_an_epoch)
        return {
            "method": "gossip",
            "objective": objective,
            "gradient_norm": float(np.linalg.norm(gradient)),
            "online_loss": first_pass["cumulative_loss"] / census.rows,
            "topology": "all-reduce" if exact else self.options.topology,
            "lambda2": 0.0 if exact else topology.lambda2,
            "rounds": self._steps(topology),
            "disagreement": last["disagreement"],
            "workers": len(topology),
            "epochs": node.epochs,
            "batches": node.rounds_done,
            "batch_size": round(census.rows / node.rounds_an_epoch),
            "fit_seconds": last["seconds"],
            "rows_per_second": last["rows"] / last["seconds"],
            "messages": last["messages"],
            "bytes_moved": last["bytes"],
            **describe(census, node.shard.objective),
        }


def _load_kernels(shard: Shard) -> None:
    """One round on a spare learner, so that no rank holds up its neighbours by compiling."""
    spare = Learner(shard.geometry, 1, 1.0)
    spare.learn(*next(shard.batches(0, range(shard.census.rows))))
    spare.settle(spare.state, 1)
