"""Settings and graphs for tests that drive an engine themselves."""

from dataclasses import fields
from pathlib import Path

from stages.core.graph.graph import Graph
from stages.core.storage.artifact import Artifact
from stages.families.table.settings import Settings


def step_settings(**given):
    """Whatever an engine does not read is None."""
    unread = dict.fromkeys(each.name for each in fields(Settings))
    usual = {"device": "cpu", "staleness": 0, "per_element": True, "buffer": 1, "workers": 1}
    return Settings(**unread | usual | given)


def step_graph(sizes, relations, undirected=False, signatures=None):
    meta = {"sides": sizes, "partitions": 1, "relations": relations, "undirected": undirected}
    if signatures:
        meta["types"] = {
            "names": list("abcdefgh")[: len(sizes)],
            "shared_names": True,
            "resident": [],
            "signatures": signatures,
            "degrees": [20] * len(sizes),
        }
    return Graph(Artifact(Path(), {"meta": meta, "summary": {"edges": {"train": 20}}}))
