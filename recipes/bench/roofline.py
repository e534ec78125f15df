"""This machine's best rate of fp32 matrix products, on all its cores."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from stages.core.job import machine_threads

_SHAPES = ((1000, 1000, 400), (2048, 2048, 2048))
_SECONDS = 1.0


def _rate(library: str, shape: tuple[int, int, int], threads: int) -> float:
    rows, columns, depth = shape
    rng = np.random.default_rng(0)
    arrays = [rng.random(each, np.float32) for each in ((rows, depth), (depth, columns), shape[:2])]
    left, right, out = map(torch.from_numpy, arrays)
    torch.set_num_threads(threads)
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SECONDS:
        if library == "numpy":
            np.matmul(arrays[0], arrays[1], out=arrays[2])
        else:
            torch.mm(left, right, out=out)
        count += 1
    return count * 2 * rows * columns * depth / elapsed


def best_gemm_rate() -> float:
    """FLOPs a second: the best of two libraries, two shapes, and two ways to use the cores."""
    cores, rates = machine_threads(), []
    for library in ("numpy", "torch"):
        for shape in _SHAPES:
            with threadpool_limits(cores):
                rates.append(_rate(library, shape, cores))
            with threadpool_limits(1), ThreadPoolExecutor(cores) as pool:
                each = [pool.submit(_rate, library, shape, 1) for _ in range(cores)]
                rates.append(sum(future.result() for future in each))
    return max(rates)
