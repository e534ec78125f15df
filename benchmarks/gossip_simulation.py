"""A simulation: gossip-avg's own update code for many nodes, in one process."""

from itertools import count

import numpy as np
from scipy import sparse

from stages.core.fitting.data.matrix import Matrix
from stages.core.fitting.objective import Objective
from stages.core.fitting.scaling import Moments
from stages.gossip_avg.learner import Geometry, Learner
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.topology import Topology


def rounds_to_reach(
    x: np.ndarray, y: np.ndarray, goal: float, topology: Topology, rows_a_node: int, seed: int
) -> int:
    """Until the objective of the nodes' mean iterate is below `goal`. Rows are drawn at random."""
    nodes, rng = len(topology), np.random.default_rng(seed)
    objective = Objective(x.shape[1], 2, 0, 1 / len(y), intercept=True)
    moments = Moments(1.0, x.mean(axis=0, dtype=float), np.square(x).mean(axis=0, dtype=float))
    geometry = Geometry.of(objective, moments, np.ones(x.shape[1]), 0.0, 1.0, seed)
    learners = [Learner(geometry, nodes, nodes * rows_a_node) for _ in range(nodes)]
    mixing, weights = Mixing.plan(topology, True, None), sparse.csr_array(topology.weights)
    matrix, targets, everything = Matrix.of_dense(x), y.astype(float), np.arange(len(y))
    next_look, rounds = 1.0, count(1)
    while True:
        done = next(rounds)
        for learner, rows in zip(
            learners, rng.integers(len(y), size=(nodes, rows_a_node)), strict=True
        ):
            learner.learn(matrix, targets, rows)
        states = mixing.apply(np.stack([each.state for each in learners]), weights.__matmul__)
        for learner, state in zip(learners, states, strict=True):
            learner.settle(state, done)
        if done >= next_look:
            next_look, mean = 1.05 * done, np.mean([each.mean for each in learners], axis=0)
            sums = np.zeros_like(mean)
            loss = objective.add_sums(matrix, targets, everything, mean, sums)
            if objective.penalised(mean, loss, sums, len(y))[0] <= goal:
                return done
