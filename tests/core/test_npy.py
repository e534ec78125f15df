import gc
from concurrent import futures
from pathlib import Path

import numpy as np

from stages.core.storage import npy


def test_a_thread_opens_a_file_while_another_collects_garbage_in_its_header():
    np.save(path := Path("x.npy"), np.arange(3))
    thresholds, others = gc.get_threshold(), []
    with futures.ThreadPoolExecutor(1) as pool:

        def switch_threads(_phase, _info):
            others.append(pool.submit(npy.load, path))
            futures.wait(others[-1:], 0.005)

        gc.callbacks.append(switch_threads)
        gc.set_threshold(5, 10**6, 10**6)
        try:
            loaded = [npy.load(path) for _ in range(2)]
        finally:
            gc.callbacks.pop()
            gc.set_threshold(*thresholds)
    assert all(each.tolist() == [0, 1, 2] for each in loaded + [each.result() for each in others])
