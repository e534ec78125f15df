"""`gemb.train`: `partition`, and then `train-embeddings`."""

import os
import shutil
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gemb._running import run
from gemb._values import Result, new_folder
from gemb.errors import InputError
from gemb.model import Model, find_stages

ROLES = ("head", "tail", "relation", "weight", "time")
Command = Callable[..., Result]


def run_both(partition: Command, train_embeddings: Command, given: dict[str, Any]) -> Model:
    find_stages()
    roles = {role: given[role] for role in ROLES if given[role] is not None}
    if roles and given["columns"] is not None:
        raise InputError(f"`columns` and `{next(iter(roles))}` both name columns: give just one")
    given = {**given, "columns": roles or given["columns"]}
    if given["out"] is not None:
        return _train_in(Path(given["out"]), partition, train_embeddings, given)
    folder = new_folder(given["temp_dir"])
    try:
        model = _train_in(Path(folder), partition, train_embeddings, given)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(model, _delete, folder, os.getpid())
    return model


def _delete(folder: str, owner: int) -> None:
    """A forked child's copy of the model must not take the files from its parent."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _train_in(
    folder: Path, partition: Command, train_embeddings: Command, given: dict[str, Any]
) -> Model:
    graph, model = folder / "graph", folder / "model"
    # To `partition` these serve only to choose the count of partitions.
    unused = dict.fromkeys(("dim", "workers") if given["partitions"] else ())
    run(partition, {**given, **unused, "out": graph})
    run(train_embeddings, {**given, "graph": graph, "out": model})
    return Model(model, graph)
