"""`gemb.train`: `partition`, `train-embeddings` and, with validation edges, `train-ranker`."""

import os
import shutil
import weakref
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemb._declared import bound, declare, keywords_of
from gemb._running import run
from gemb._values import local_path, new_folder
from gemb.errors import InputError, warn_caller
from gemb.model import Model, find_stages

if TYPE_CHECKING:
    from stages.core.runtime.options import Flag

ROLES = ("head", "tail", "relation", "weight", "time")
_partition = keywords_of("partition")


def _like(name: str, text: str, metavar: str = "") -> "Flag":
    """A keyword of the same kind as one of `partition`."""
    flag = _partition[name]
    return replace(flag, option=replace(flag.option, help=text, metavar=metavar))


KEYWORDS = {
    **_partition,
    **keywords_of("train_embeddings", but="graph order"),
    "out": replace(_partition["out"], default=None),
    **{role: _like("columns", f"The {role}'s column.", "NODE") for role in ROLES},
    "ranker": _like("undirected", "Whether to train a ranker too, if there are validation edges."),
}


def train(*arguments: Any, **named: Any) -> Model:
    """Partition edges and train a model on them, with a ranker if some are held out.

    `out` keeps the work, as `out/graph`, `out/model` and `out/ranked`. Without it, the files last
    as long as the Model. The other keywords are the flags of `gemb partition` and
    `gemb train-embeddings`.
    """
    given = bound(train, *arguments, **named)
    find_stages()
    roles = {role: given[role] for role in ROLES if given[role] is not None}
    if roles and given["columns"] is not None:
        raise InputError(f"`columns` and `{next(iter(roles))}` both name columns: give just one")
    given = {**given, "columns": roles or given["columns"]}
    if given["out"] is not None:
        return _train_in(local_path("out", given["out"]), given)
    folder = new_folder(given["temp_dir"])
    try:
        model = _train_in(Path(folder), given)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(model, _delete, folder, os.getpid())
    return model


declare(train, KEYWORDS)


def _delete(folder: str, owner: int) -> None:
    """A forked child's copy of the model must not take the files from its parent."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _train_in(folder: Path, given: dict[str, Any]) -> Model:
    graph, model = folder / "graph", folder / "model"
    # To `partition` these serve only to choose the count of partitions.
    unused = dict.fromkeys(("dim", "workers") if given["partitions"] else ())
    edges = run("partition", {**given, **unused, "out": graph})["edges"]
    run("train_embeddings", {**given, "graph": graph, "out": model})
    trained = Model(model, graph)
    if given["ranker"] is False or not edges["valid"] or trained._stored.target:
        return trained
    paths = {"model": model, "graph": graph, "out": folder / "ranked"}
    try:
        run("train_ranker", {**given, **paths, "init": None, "without": None})
    except InputError as error:
        warn_caller([f"the model has no ranker: {error}"])
        return trained
    return Model(paths["out"], graph)
