"""Whether the disk has room for a graph: guessed from the files, and known once they are read."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.storage.store import Output
from stages.core.tables.lines import CODECS, count_lines
from stages.core.tables.parquet import ParquetTable, open_parquet
from stages.core.tables.paths import open_random
from stages.core.tables.text import TextTable
from stages.partition.inputs import EdgeInputs

_EDGE_BYTES, _WEIGHT_BYTES, _TIME_BYTES = 12, 4, 8
# Edges in the scratch file have a relation and a key of the holdout beside their two ends.
_MORE_SCRATCH_BYTES = 1
# So many places in the files are looked at, unless the files are small.
_SAMPLES, _SAMPLE_BYTES, _SMALL_BYTES = 16, 1 << 16, 1 << 20


def check_disk(output: Output, inputs: EdgeInputs, edges: int, is_spilled: bool) -> None:
    roles = inputs.first.roles
    has_weights = "weight" in roles or "event" in roles
    edge_bytes = _EDGE_BYTES + _WEIGHT_BYTES * has_weights + _TIME_BYTES * ("time" in roles)
    scratch = 0 if is_spilled else edges * (edge_bytes + _MORE_SCRATCH_BYTES)
    output.check_disk_space(edges * edge_bytes, "give fewer edges", scratch)


def likely_edges(inputs: EdgeInputs) -> int:
    """The rows of the Parquet and plain text files. A pipe or a compressed file counts as none."""
    if not isinstance(inputs.first.table, TextTable | ParquetTable):
        return 0
    files = [file for source in inputs.sources.edges for file in source.files]
    files = [file for file in files if file.is_file() and file.suffix.lower() not in CODECS]
    ends = np.cumsum([0, *(file.stat().st_size for file in files)])
    if ends[-1] < _SMALL_BYTES:
        return 0
    places = np.linspace(0, ends[-1], _SAMPLES, endpoint=False).astype(np.int64)
    parquet_rate = cache(_parquet_rate)
    rates = (
        parquet_rate(files[at]) or _text_rate(files[at], int(place - ends[at]))
        for place, at in zip(places, ends.searchsorted(places, "right") - 1, strict=True)
    )
    return int(sum(rates) / _SAMPLES * ends[-1])


def _parquet_rate(path: Path) -> float:
    """Rows a byte, or 0 for another format. The reader will name what is wrong with a file."""
    with suppress(OSError, pa.ArrowException), open_random(path) as file:
        if file.read(4) == b"PAR1":
            return open_parquet(path).metadata.num_rows / file.size()
    return 0


def _text_rate(path: Path, place: int) -> float:
    with suppress(OSError, pa.ArrowException), open_random(path) as file:
        file.seek(place)
        return count_lines(data := file.read(_SAMPLE_BYTES)) / max(1, len(data))
    return 0
