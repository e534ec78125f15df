"""This machine's best rate of fp32 matrix products, on all its cores."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from stages.core.runtime.job import machine_threads

_SHAPES = ((1000, 1000, 400), (2048, 2048, 2048))


class Method(NamedTuple):
    library: str
    shape: tuple[int, int, int]
    # One product on all cores, or one on each.
    together: bool


def _rate(library: str, shape: tuple[int, int, int], threads: int, seconds: float) -> float:
    rows, columns, depth = shape
    rng = np.random.default_rng(0)
    arrays = [rng.random(each, np.float32) for each in ((rows, depth), (depth, columns), shape[:2])]
    left, right, out = map(torch.from_numpy, arrays)
    torch.set_num_threads(threads)
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        if library == "numpy":
            np.matmul(arrays[0], arrays[1], out=arrays[2])
        else:
            torch.mm(left, right, out=out)
        count += 1
    return count * 2 * rows * columns * depth / elapsed


def gemm_rate(method: Method, seconds: float) -> float:
    """FLOPs a second, on all cores."""
    cores = machine_threads()
    products, threads = (1, cores) if method.together else (cores, 1)
    with threadpool_limits(threads), ThreadPoolExecutor(products) as pool:
        each = [pool.submit(_rate, *method[:2], threads, seconds) for _ in range(products)]
        return sum(future.result() for future in each)


def one_core_rate(products: int, seconds: float) -> float:
    """FLOPs a second, of `products` at once that each have one core."""
    with threadpool_limits(1), ThreadPoolExecutor(products) as pool:
        each = [pool.submit(_rate, "numpy", _SHAPES[0], 1, seconds) for _ in range(products)]
        return sum(future.result() for future in each)


def best_method() -> Method:
    """The quickest of two libraries, two shapes and two ways to use the cores."""
    methods = [Method(*each) for each in product(("numpy", "torch"), _SHAPES, (True, False))]
    return max(methods, key=lambda method: gemm_rate(method, 0.6))
