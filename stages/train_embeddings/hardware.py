"""Which device and precision to train with. Importing torch takes seconds, so it comes last."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.matrices.products import cpu_gains_from_bf16

# The device files of NVIDIA's driver, on Linux and under WSL.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")
# With fewer products in a query, rounding the factors takes longer than bf16 saves.
_BF16_PRODUCTS = 1024
# Of the largest value. A GPU sums in another order, and may round factors to 10 bits.
_STEP_TOLERANCE = 0.01


def choose_device(asked: str, progress: Progress, local_rank: int = 0) -> str:
    """The ranks of a host take its GPUs in turn."""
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


def gpu_agrees(one_step: Callable[[str], list[np.ndarray]], progress: Progress) -> bool:
    """Whether `one_step(device)` gives the same arrays on the GPU as on the CPU. If not, warns."""
    expected = one_step("cpu")
    try:
        pairs = zip(one_step("cuda"), expected, strict=True)
        if all(_close(*pair) for pair in pairs):
            return True
        symptom = "differs from the CPU's"
    except RuntimeError as error:
        symptom = f"failed ({_first_line(error)})"
    progress.warn(
        f"a trial step on the GPU {symptom}, so the CPU is used: --device cuda skips this check"
    )
    return False


def _close(got: np.ndarray, expected: np.ndarray) -> bool:
    largest = np.abs(expected).max(initial=0)
    return np.allclose(got, expected, rtol=0, atol=_STEP_TOLERANCE * largest)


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
