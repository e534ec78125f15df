"""Which device and precision to train with. Importing torch takes seconds, so it comes last."""

from pathlib import Path

from llvmlite import binding

from stages.core.runtime.errors import InputError

# The device files of NVIDIA's driver, on Linux and under WSL.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")
# Below this many FLOPs, bf16 on a CPU saves less time than importing torch costs.
_BF16_WORTHWHILE = 3e12


def choose_device(asked: str) -> str:
    if asked == "cpu" or (asked == "auto" and not any(Path(p).exists() for p in _GPU_DRIVERS)):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if asked == "auto":
        return "cpu"
    cause = "finds no GPU" if torch.version.cuda else "is a build for the CPU alone"
    raise InputError(
        f"--device cuda: torch {torch.__version__} {cause}: use --device cpu, or install a CUDA "
        "build of torch on a host with an NVIDIA GPU"
    )


def cpu_has_bf16() -> bool:
    features = binding.get_host_cpu_features()
    return bool(features.get("amx-bf16") or features.get("avx512bf16"))


def choose_precision(asked: str, device: str, flops: float) -> str:
    if asked != "auto":
        return asked
    if device == "cuda":
        import torch

        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if flops > _BF16_WORTHWHILE and cpu_has_bf16() else "fp32"
