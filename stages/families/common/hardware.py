"""Which device and precision to train with. Importing torch takes seconds, so it comes last."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.matrices.products import cpu_gains_from_bf16

# The device files of NVIDIA's driver, on Linux and under WSL.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")
# With fewer products in a query, rounding the factors takes longer than bf16 saves.
_BF16_PRODUCTS = 1024
# The error allowed, as a share of the largest value. A GPU sums in another order, and may round
# factors to 10 bits, or to bf16's 7.
_STEP_TOLERANCES = {"fp32": 0.01, "bf16": 0.05}


def choose_device(asked: str, progress: Progress, local_rank: int = 0) -> str:
    """The ranks of a host share out its GPUs round-robin."""
    if asked == "cpu" or (asked == "auto" and not any(Path(p).exists() for p in _GPU_DRIVERS)):
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        if asked == "auto":
            return "cpu"
        cause = "finds no GPU" if torch.version.cuda else "is a build for the CPU alone"
        raise InputError(
            f"--device cuda: torch {torch.__version__} {cause}: use --device cpu, or install a "
            "CUDA build of torch on a host with an NVIDIA GPU"
        )
    if local_rank:
        torch.cuda.set_device(local_rank % torch.cuda.device_count())
    # torch calls a GPU available even if it was built with no kernels for it.
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = f"torch {torch.__version__} cannot run on this GPU ({_first_line(error)})"
        remedy = "free the GPU, or install a build of torch that supports it"
        if asked == "cuda":
            raise InputError(f"--device cuda: {cause}: use --device cpu, {remedy}") from error
        progress.warn(f"{cause}, so the CPU is used: {remedy}")
        return "cpu"
    return "cuda"


def gpu_agrees(
    one_step: Callable[[str, str], list[np.ndarray]], precision: str, progress: Progress
) -> bool:
    """Whether `one_step(device, precision)` gives the CPU's arrays on the GPU. If not, warns.

    It is tried in fp32, where a small fault shows, and in the `precision` that the run will use.
    """
    expected = one_step("cpu", "fp32")
    try:
        for each in dict.fromkeys(("fp32", precision)):
            pairs = zip(one_step("cuda", each), expected, strict=True)
            if not all(_close(*pair, _STEP_TOLERANCES[each]) for pair in pairs):
                symptom = f"differs from the CPU's in {each}"
                break
        else:
            return True
    except RuntimeError as error:
        symptom = f"failed ({_first_line(error)})"
    progress.warn(
        f"a trial step on the GPU {symptom}, so the CPU is used: --device cuda skips this check"
    )
    return False


@contextmanager
def explaining_gpu_memory() -> Iterator[None]:
    """Another process may take the memory that the plan counted on."""
    try:
        yield
    except RuntimeError as error:
        torch = sys.modules.get("torch")
        if not torch or not isinstance(error, torch.OutOfMemoryError):
            raise
        raise GembError(
            "the GPU is out of memory: free it, or give --device cpu, and the same command goes on "
            "from its last checkpoint"
        ) from error


def _close(got: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    largest = np.abs(expected).max(initial=0)
    return np.allclose(got, expected, rtol=0, atol=tolerance * largest)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def choose_precision(asked: str, device: str, products: int) -> str:
    """`products` is a query's floats times its negatives, or 0 if the CPU's work is torch's."""
    if asked != "auto":
        return asked
    if device == "cuda":
        import torch

        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if products >= _BF16_PRODUCTS and cpu_gains_from_bf16() else "fp32"
