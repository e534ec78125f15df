"""A method's tables and sums as a checkpoint's files."""

import numpy as np

from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.npy import NpyReader, NpyWriter, load
from stages.core.storage.store import Output
from stages.families.common.propagation.workspace import cut
from stages.families.spectral.method import Method

_SUM = "sum-"


def save(method: Method, output: Output) -> dict[str, FileEntry]:
    files = {_SUM + key: output.stage_array(_SUM + key, each) for key, each in method.sums.items()}
    for number, table in enumerate(method.tables):
        name = f"table-{number}.npy"
        with NpyWriter(output.work / name, table.shape, np.float32) as writer:
            for block in cut(method.space.all_rows, method.space.plan.block_rows):
                writer.append(table[block])
        files[f"table-{number}"] = output.stage(name, writer.checksum)
    return files


def restore(method: Method, checkpoint: Artifact) -> None:
    checkpoint.check(checksums=True)
    for key in checkpoint.files:
        if key.startswith(_SUM):
            method.sums[key.removeprefix(_SUM)] = load(checkpoint.file(key))
    for number, table in enumerate(method.tables):
        with NpyReader(checkpoint.file(f"table-{number}")) as reader:
            for block in cut(method.space.all_rows, method.space.plan.block_rows):
                table[block] = reader.read(block.start, block.stop)
