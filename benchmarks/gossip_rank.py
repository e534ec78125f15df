"""Under mpiexec: the messages that real ranks on a ring send to shrink disagreement 1,000 times."""

import json

import numpy as np

from stages.core.runtime.job import Progress
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.runtime.mpi.wire import Wire
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.network import Gossip
from stages.gossip_avg.topology import make_topology


def messages_needed(group: ProcessGroup, accelerate: bool) -> int:
    ring, values = (
        make_topology("ring", group.size, Progress()),
        np.random.default_rng(group.rank).normal(size=100),
    )

    def disagreement(own: np.ndarray) -> float:
        sums = np.empty((2, len(own)))
        group.sum(np.stack([own, own * own]), sums)
        return float(np.sqrt((sums[1] - sums[0] ** 2 / group.size).sum()))

    steps, enough = 0, disagreement(values) / 1000
    while True:
        network = Gossip(
            group, ring, Mixing.plan(ring, accelerate, steps := steps + 1), len(values)
        )
        if disagreement(network.average(values)) <= enough:
            return group.size * network.messages_a_round


if __name__ == "__main__":
    everyone = ProcessGroup(wire := Wire(60))
    counts = {
        "plain": messages_needed(everyone, False),
        "accelerated": messages_needed(everyone, True),
    }
    if everyone.leads:
        print(json.dumps(counts))
    wire.close(all_there=True, exit_code=0)
