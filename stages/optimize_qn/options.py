"""The options of `gemb optimize-qn`."""

from dataclasses import dataclass
from typing import Annotated

from stages.core.fitting.options import FitOptions
from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.job import Summary
from stages.core.runtime.options import Idle, Option, Seed
from stages.core.runtime.units import parse_duration

_DAVE = Idle("with --method dave", lambda values: values.method == "dave")
_ALL_ROWS = Idle("without --batch-fraction", lambda values: values.batch_fraction == 1)
_NO_DRAWS = Idle(
    "on a fit that draws nothing at random",
    lambda values: values.batch_fraction == 1 and not (values.hidden or values.holdout),
)


@dataclass(frozen=True)
class QnOptions(FitOptions):
    seed: Annotated[Seed, _NO_DRAWS] = 0
    method: Annotated[
        str,
        Option(
            "The solver. `dave` never waits for a slow worker, but takes weights² of memory.",
            choices=("lbfgs", "dave"),
        ),
    ] = "lbfgs"
    batch_fraction: Annotated[
        float,
        Option(
            "The share of the rows in a first batch, which grows as needed.",
            "X",
            low=0,
            high=1,
            above=True,
        ),
    ] = 1.0
    overlap: Annotated[
        float | None,
        Option(
            "The share of a batch that the next repeats. Default: 0.25.",
            "X",
            low=0,
            high=0.5,
            above=True,
        ),
        _DAVE,
        _ALL_ROWS,
    ] = None
    sampling: Annotated[
        str | None,
        Option(
            "Cut batches from shuffled passes (the default), or draw each anew.",
            choices=("consecutive", "independent"),
        ),
        _DAVE,
        _ALL_ROWS,
    ] = None
    step: Annotated[
        float | None,
        Option("A fixed step, with which the batch never grows.", "X", low=0, above=True),
    ] = None
    tol: Annotated[
        float | None,
        Option(
            "Stop at this scaled gradient. Default: 1e-6, or 1e-3 with --hidden.",
            "X",
            low=0,
            above=True,
        ),
    ] = None
    max_iterations: Annotated[
        int, Option("The most iterations. Raise it to take a fit further.", "N", low=1)
    ] = 5000
    deadline: Annotated[
        float | None,
        Option(
            "Go on with the ranks that have answered by then, like 0.5s.",
            "TIME",
            parse=parse_duration,
        ),
    ] = None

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
