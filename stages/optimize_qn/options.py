"""The options of `gemb optimize-qn`."""

from dataclasses import dataclass

from stages.core.fitting.options import FitOptions
from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.job import Summary
from stages.core.runtime.options import one_of, within


@dataclass(frozen=True)
class QnOptions(FitOptions):
    method: str = one_of("lbfgs", ("lbfgs", "dave"))
    batch_fraction: float = within(1.0, 0, 1, above=True)
    overlap: float | None = within(None, 0, 0.5, above=True)
    sampling: str | None = one_of(None, ("consecutive", "independent"))
    step: float | None = within(None, 0, above=True)
    tol: float | None = within(None, 0, above=True)
    max_iterations: int = within(5000, 1)
    deadline: float | None = within(None, 0, above=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "dave" and self.hidden:
            raise InputError("--method dave needs a convex objective: drop it, or --hidden")
        if self.method == "dave" and (self.batch_fraction < 1 or self.step or self.deadline):
            raise InputError("--batch-fraction, --step and --deadline are for --method lbfgs")

    def check_finished(self, summary: Summary) -> None:
        if lost := summary["lost_shards"]:
            raise GembError(
                f"the fit lacks {summary['lost_rows']} rows, of rank(s) {', '.join(map(str, lost))}"
                ": it is kept, and the same command finishes it on all the data"
            )
        # A limit or a fixed step that the user gave may be meant to end it early.
        is_unasked = self.max_iterations == QnOptions.max_iterations and not self.step
        if is_unasked and not summary["converged"] and summary["ended_by"] != "stalled":
            raise GembError(
                f"the fit has not converged in {self.max_iterations} iterations: it is kept, and "
                "goes on with a higher --max-iterations"
            )

    @property
    def tolerance(self) -> float:
        return self.tol or (1e-3 if self.hidden else 1e-6)

    @property
    def overlap_share(self) -> float:
        return self.overlap or 0.25
