"""gemb under mpiexec, with each pass over a shard padded to 20 ms, and the last rank's to 200.

The padding is sleep, so that four ranks on two cores act as four hosts. With `synchronous` as the
first argument, rank 0 waits for every worker before it replies to any.
"""

import os
import sys
import time
from typing import Any
from unittest import mock

from gemb_cli.main import main
from stages.optimize_qn.local_rows import LocalRows
from stages.optimize_qn.pool import WorkerPool

_sums, _collect = LocalRows.sums, WorkerPool.collect
_SLOW = int(os.environ["OMPI_COMM_WORLD_RANK"]) + 1 == int(os.environ["OMPI_COMM_WORLD_SIZE"])


def _padded_sums(*arguments: Any) -> Any:
    end = time.monotonic() + (0.2 if _SLOW else 0.02)
    result = _sums(*arguments)
    time.sleep(max(0, end - time.monotonic()))
    return result


def _collect_all(pool: WorkerPool, _until: float | None = None) -> Any:
    answers: dict[int, Any] = {}
    while pool.busy:
        answers |= _collect(pool)
    return answers


if __name__ == "__main__":
    collect = _collect_all if sys.argv.pop(1) == "synchronous" else _collect
    with (
        mock.patch.object(LocalRows, "sums", _padded_sums),
        mock.patch.object(WorkerPool, "collect", collect),
    ):
        main()
