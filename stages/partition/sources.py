"""The paths that `partition` was given, with the types that their flags name."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from stages.core.features import names_beside
from stages.core.graph.layout import MAX_TYPES
from stages.core.graph.model import Model
from stages.core.graph.node_types import NodeTypes
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.storage.artifact import is_artifact
from stages.core.tables.edges.roles import edge_spec
from stages.core.tables.edges.typed import EdgeType, has_types, parse_typed_edges
from stages.core.tables.paths import fingerprint, lies_in, list_files, user_path
from stages.partition.options import PartitionOptions

Given = Mapping[str, Sequence[Path | str]]


@dataclass(frozen=True, eq=False)
class EdgeSource:
    """Files of edges that share a layout. `columns` is their `--columns`."""

    split: str
    given: list[Path]
    files: list[Path]
    columns: str | None
    edge_type: EdgeType | None = None
    # What stands before the `=` of a `--columns-of` for these files.
    key: str | None = None

    @contextmanager
    def advising(self) -> Iterator[None]:
        """`--columns` would also change how the files of other relations are read."""
        try:
            yield
        except InputError as error:
            error.args = (self.advice(str(error)),)
            raise

    def advice(self, message: str) -> str:
        if self.key is None:
            return message
        flag = f"--columns-of {shlex.quote(self.key)}="
        message = re.sub(r"--columns (?='?[a-z_]+[,=])", lambda _: flag, message)
        return re.sub(r"--columns(?!-of)", "--columns-of", message)


class NodeSource(NamedTuple):
    """A table of nodes, features or labels. `columns` is its SPEC.

    `node_type` is that of every row, if the flag named one.
    """

    given: Path
    files: list[Path]
    columns: str | None
    node_type: str | None = None


@dataclass(frozen=True)
class Sources:
    edges: list[EdgeSource]
    nodes: list[NodeSource]
    features: list[NodeSource]
    labels: list[NodeSource]

    @classmethod
    def of(cls, given: Given, out: Path, options: PartitionOptions) -> "Sources":
        _check_flags(given, options)
        edges = _typed_edges(given, options) if given.get("edges") else _edges(given, options)
        nodes, features, labels = (
            _node_sources(flag, given.get(flag, []), getattr(options, f"{flag[:-1]}_columns"))
            for flag in ("nodes", "features", "labels")
        )
        sources = cls(edges, nodes, features, labels)
        _check_paths(sources.paths, out)
        return sources

    @property
    def paths(self) -> list[Path]:
        tables = [each.given for each in (*self.nodes, *self.features, *self.labels)]
        return [path for source in self.edges for path in source.given] + tables

    @property
    def has_node_tables(self) -> bool:
        return bool(self.nodes or self.features or self.labels)

    @property
    def is_typed(self) -> bool:
        return bool(self.nodes or self.edge_types)

    @cached_property
    def edge_types(self) -> list[EdgeType]:
        return sorted({source.edge_type for source in self.edges if source.edge_type})

    @cached_property
    def node_types(self) -> NodeTypes | None:
        """The types that `--edges` names."""
        names = sorted({name for each in self.edge_types for name in each.ends})
        return NodeTypes(tuple(names), "type", shared_names=False) if names else None

    @property
    def fingerprints(self) -> dict[str, object]:
        files = {
            split: [file for each in self.edges if each.split == split for file in each.files]
            for split in SPLITS
        }
        files["nodes"] = [file for each in self.nodes for file in each.files]
        files["labels"] = [file for each in self.labels for file in each.files]
        prints: dict[str, object] = {
            role: fingerprint(paths) for role, paths in files.items() if paths
        }
        for place, each in enumerate(self.features, 1):
            model = Model.open(each.given) if is_artifact(each.given) else None
            role = "features" if place == 1 else f"features-{place}"
            prints[role] = model.artifact.fingerprint if model else fingerprint(each.files)
        return prints

    @property
    def file_types(self) -> list[str | None] | None:
        """What the flags say of each file of edges and then of nodes, if they say anything."""
        types = [each.edge_type and str(each.edge_type) for each in self.edges for _ in each.files]
        types += [each.node_type for each in self.nodes for _ in each.files]
        return types if any(types) else None


def _check_flags(given: Given, options: PartitionOptions) -> None:
    if not given.get("train") and not given.get("edges"):
        raise InputError(
            "there is no file of training edges: give EDGES, or --edges HEAD:RELATION:TAIL=FILE"
        )
    if given.get("train") and given.get("edges"):
        raise InputError(
            f"{given['train'][0]} has no types, and the files of --edges have: give it too as "
            "--edges HEAD:RELATION:TAIL=FILE, or put the parts of one relation in a folder"
        )
    if (flag := options.splitting_flag) and (given.get("valid") or given.get("test")):
        raise InputError(f"{flag} makes the splits itself: drop it, or drop --valid and --test")
    if options.bipartite and given.get("edges"):
        raise InputError("--edges gives each type its own names already: drop --bipartite")
    if options.bipartite and given.get("nodes"):
        raise InputError(
            "--nodes needs named types, and --bipartite has two sides: drop --bipartite and, if a "
            "head and a tail can have the same id, give the edges like --edges user:rates:item=FILE"
        )
    if options.columns_of and not given.get("edges"):
        raise InputError("--columns-of is for the files of --edges: give --columns instead")


def _check_paths(paths: list[Path], out: Path) -> None:
    if paths.count(Path("-")) > 1:
        raise InputError("standard input (-) can be read once: put the other input in a file")
    for path in paths:
        if lies_in(out, path):
            raise InputError(f"{out} lies in the input {path}: give another --out")


def _edges(given: Given, options: PartitionOptions) -> list[EdgeSource]:
    paths = {split: list(map(user_path, given.get(split, []))) for split in SPLITS}
    return [
        EdgeSource(split, each, list_files(each), options.columns)
        for split, each in paths.items()
        if each
    ]


def _typed_edges(given: Given, options: PartitionOptions) -> list[EdgeSource]:
    train = [("train", *parse_typed_edges("--edges", str(each))) for each in given["edges"]]
    known = sorted({edge_type for _, edge_type, _ in train})
    if len({name for each in known for name in each.ends}) > MAX_TYPES:
        raise InputError(f"--edges names more than {MAX_TYPES} types, the limit: merge some")
    held_out = [
        (split, *_parse_held_out(f"--{split}", str(each), known))
        for split in SPLITS[1:]
        for each in given.get(split, [])
    ]
    specs = _columns_of(options.columns_of, known)
    sources = []
    for split, edge_type, path in [*train, *held_out]:
        # What a `--columns-of` may call this file, from the narrowest name to the widest.
        keys = [split] if split != "train" else []
        if edge_type:
            is_shared = sum(each.relation == edge_type.relation for each in known) > 1
            keys += [str(edge_type)] if is_shared or str(edge_type) in specs else []
            keys.append(edge_type.relation)
        usual = options.columns if edge_type else None
        spec = next((specs[key] for key in keys if key in specs), usual)
        sources.append(EdgeSource(split, [path], list_files([path]), spec, edge_type, keys[0]))
        if spec is not None:
            with sources[-1].advising():
                edge_spec(spec)
    return sources


def _parse_held_out(flag: str, text: str, known: list[EdgeType]) -> tuple[EdgeType | None, Path]:
    """With no types before it, a file is of the only relation, or else has a column for that."""
    if not has_types(text):
        return known[0] if len(known) == 1 else None, user_path(text)
    edge_type, path = parse_typed_edges(flag, text)
    if edge_type not in known:
        raise InputError(
            f"{flag} {path} is of {clip(edge_type)}, which no --edges trains: give one of "
            f"{clip_all(known)}"
        )
    return edge_type, path


def _columns_of(flags: Sequence[str], known: list[EdgeType]) -> dict[str, str]:
    specs: dict[str, str] = {}
    relations = sorted({each.relation for each in known})
    for flag in flags:
        key, _, spec = flag.partition("=")
        if key not in (*relations, *map(str, known), *SPLITS[1:]) or key in specs:
            raise InputError(
                f"--columns-of {clip(flag)} must start with a relation of --edges "
                f"({clip_all(relations)}), each at most once: write it like "
                f"{relations[0]}=head,tail,weight"
            )
        specs[key] = spec
    return specs


def _node_sources(flag: str, given: Sequence[Path | str], specs: Sequence[str]) -> list[NodeSource]:
    if given and len(specs) not in (0, 1, len(given)):
        raise InputError(f"give --{flag[:-1]}-columns once, or once for each --{flag}, in order")
    sources = []
    for text, spec in zip(given, cycle(specs or [""])):
        # A path that exists is taken whole, since Hive folders have an `=` in their names.
        found = re.fullmatch(r"((?:(?!://)[^=\x00-\x1f\ud800-\udfff])+)=(.+)", str(text))
        is_typed = flag == "nodes" and found and not Path(str(text)).exists()
        path = user_path(found[2] if found and is_typed else text)
        files = [path] if flag == "features" and is_artifact(path) else list_files([path])
        files += names_beside(path) if flag == "features" else []
        sources.append(
            NodeSource(path, files, spec or None, found[1].strip() if found and is_typed else None)
        )
    return sources
