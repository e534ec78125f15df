"""The options of `gemb optimize-qn`."""

from dataclasses import dataclass

from stages.core.fitting.options import FitOptions


@dataclass(frozen=True)
class QnOptions(FitOptions):
    method: str = "lbfgs"
    batch_fraction: float = 1.0
    overlap: float = 0.25
    sampling: str = "consecutive"
    step: float | None = None
    tol: float = 1e-6
    max_iterations: int = 5000
    deadline: float | None = None
