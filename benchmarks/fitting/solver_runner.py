"""Runs in the peers' environment: LIBLINEAR's fit, or one pass of Vowpal Wabbit, timed."""

import json
import sys
import time

import numpy as np
from scipy import sparse


def liblinear(stem: str, flags: str) -> dict[str, float]:
    """The weights, with the intercept last, go to a file."""
    from liblinear import liblinearutil

    x, y = sparse.csr_matrix(sparse.load_npz(f"{stem}.npz")), np.load(f"{stem}.labels.npy")
    problem, parameters = liblinearutil.problem(y, x), liblinearutil.parameter(f"{flags} -q")
    problem.set_bias(parameters.bias)
    started = time.perf_counter()
    model = liblinearutil.train(problem, parameters)
    seconds = time.perf_counter() - started
    weights, intercept = model.get_decfun(model.get_labels().index(1))
    np.save(f"{stem}.weights.npy", [*weights, *[0] * (x.shape[1] - len(weights)), intercept])
    return {"seconds": seconds}


def vowpal_wabbit(path: str, flags: str) -> dict[str, float]:
    from vowpalwabbit import Workspace

    started = time.perf_counter()
    workspace = Workspace(f"{flags} --loss_function logistic --quiet", data=path)
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "online_loss": workspace.get_sum_loss() / workspace.get_weighted_examples(),
    }


if __name__ == "__main__":
    action = {"liblinear": liblinear, "vowpal-wabbit": vowpal_wabbit}[sys.argv[1]]
    print(json.dumps(action(*sys.argv[2:])))
