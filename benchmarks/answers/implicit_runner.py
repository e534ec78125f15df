"""implicit's `recommend` for every user, in the peer's environment.

Usage: implicit_runner.py VECTORS EDGES TOP OUT. VECTORS has the users' rows and then the items',
and EDGES the pairs to leave out. Prints the seconds of the call alone.
"""

import os
import sys
import time

import numpy as np
import scipy.sparse
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

if __name__ == "__main__":
    vectors, pairs = np.load(sys.argv[1]), np.load(sys.argv[2])
    seen = scipy.sparse.csr_matrix((np.ones(len(pairs), np.float32), pairs.T))
    users = seen.shape[0]
    # implicit asks for this: it runs its own threads over BLAS.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(vectors.shape[1], num_threads=len(os.sched_getaffinity(0)))
        model.user_factors, model.item_factors = vectors[:users], vectors[users:]
        started = time.perf_counter()
        items, _ = model.recommend(np.arange(users), seen, N=int(sys.argv[3]))
        print(time.perf_counter() - started)
    np.save(sys.argv[4], items)
