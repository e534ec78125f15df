"""gemb's default on one log, with no peer: `python -m benchmarks.quality.alone beauty-valid`."""

from functools import partial

from benchmarks.harness import Bench, Figures, main
from benchmarks.quality.log_sets import LOGS, Log
from benchmarks.quality.logs import gemb_figures


def alone(name: str, split: str, bench: Bench) -> Figures:
    return gemb_figures(bench, getattr(Log.read(bench, name), split))


if __name__ == "__main__":
    splits = "valid", "test"
    main({f"{name}-{split}": partial(alone, name, split) for name in LOGS for split in splits})
