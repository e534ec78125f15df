"""A method's tables and sums as a checkpoint's files."""

import numpy as np

from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.npy import NpyReader, NpyWriter, load
from stages.core.storage.store import Output
from stages.families.common.passes.method import Method
from stages.families.common.propagation.workspace import Table, cut

_SUM = "sum-"


def save(method: Method, output: Output) -> dict[str, FileEntry]:
    files = {_SUM + key: output.stage_array(_SUM + key, each) for key, each in method.sums.items()}
    tables = {f"table-{number}": table for number, table in enumerate(method.tables)}
    return files | stage_tables(tables, method, output)


def stage_tables(tables: dict[str, Table], method: Method, output: Output) -> dict[str, FileEntry]:
    files = {}
    for key, table in tables.items():
        with NpyWriter(output.work / f"{key}.npy", table.shape, np.float32) as writer:
            for block in _blocks(table, method):
                writer.append(table[block].astype(np.float32, copy=False))
        files[key] = output.stage(f"{key}.npy", writer.checksum)
    return files


def _blocks(table: Table, method: Method) -> list[slice]:
    return cut(slice(0, table.shape[0]), method.space.plan.block_rows)


def restore(method: Method, checkpoint: Artifact) -> None:
    checkpoint.check(checksums=True)
    for key in checkpoint.files:
        if key.startswith(_SUM):
            method.sums[key.removeprefix(_SUM)] = load(checkpoint.file(key))
    for number, table in enumerate(method.tables):
        with NpyReader(checkpoint.file(f"table-{number}")) as reader:
            for block in _blocks(table, method):
                table[block] = reader.read(block.start, block.stop)
