"""Running gemb as a user does, and reading its artifacts with no gemb code."""

import contextlib
import io
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import xxhash
from scipy.sparse import csr_array

from gemb_cli.main import main
from stages.core.storage.store import Output

ROOT = Path(__file__).parent.parent


def arguments(*words, **flags):
    result = [str(word) for word in words]
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        result += [flag] if value is True else [f"{flag}={value}"]
    return result


def call(*words, **flags):
    """(exit code, stdout, stderr) of one command, run in this process to spare its start-up."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["gemb", *arguments(*words, **flags)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return stop.code, out.getvalue(), err.getvalue()


def gemb(*words, **flags):
    code, out, err = call(*words, "--json", "--quiet", **flags)
    assert code == 0, err
    result = json.loads(out)
    assert err.splitlines() == [f"gemb: warning: {each}" for each in result["warnings"]]
    return result


def refusal(*words, code=2, **flags):
    """The one line of a command that must fail."""
    got, out, err = call(*words, "--quiet", **flags)
    errors = [line for line in err.splitlines(True) if not line.startswith("gemb: warning: ")]
    assert (got, out, len(errors)) == (code, "", 1), err
    return errors[0]


def command(*words, **flags):
    return [sys.executable, "-m", "gemb_cli", *arguments(*words, **flags)]


def start(*words, **flags):
    pipe = subprocess.PIPE
    return subprocess.Popen(command(*words, **flags), stdout=pipe, stderr=pipe, text=True)


def stopped(*words, **flags):
    """Train until there is a new checkpoint in `out`, and then stop as `kill` would."""
    path, commit, stops = Path(flags["out"], "checkpoint.json"), Output.commit, [signal.SIGTERM]

    def commit_and_stop(output, *parts, **named):
        commit(output, *parts, **named)
        if stops:
            signal.raise_signal(stops.pop())

    with mock.patch.object(Output, "commit", commit_and_stop):
        refusal(*words, checkpoint_every="0.001s", code=143, **flags)
    return json.loads(path.read_text())["meta"]["record"]["edges_done"]


def copy_stored(to):
    """The artifacts of format 1 as they were stored, without the indexes that tests have built."""
    ignore = shutil.ignore_patterns("indexes")
    shutil.copytree(ROOT / "tests/stored/format-1", to, ignore=ignore, dirs_exist_ok=True)


def write_edges(path, edges):
    Path(path).write_text("".join("\t".join(map(str, edge)) + "\n" for edge in edges))
    return path


def community_edges(nodes=200, count=3000, relations=3, seed=0):
    """Relation r leads from a community of 10 nodes to the r-th one after it."""
    rng = np.random.default_rng(seed)
    heads, kinds = rng.integers(nodes, size=count), rng.integers(relations, size=count)
    tails = (heads // 10 + kinds) % (nodes // 10) * 10 + rng.integers(10, size=count)
    triples = sorted(set(zip(heads, kinds, tails, strict=True)))
    return [(f"n{h}", f"r{r}", f"n{t}") for h, r, t in triples]


def manifest(folder):
    return json.loads((Path(folder) / "manifest.json").read_text())


def file_of(folder, key):
    return Path(folder) / manifest(folder)["files"][key]["name"]


def checksums(folder):
    return {key: entry["checksum"] for key, entry in manifest(folder)["files"].items()}


def node_names(folder):
    return pd.read_parquet(file_of(folder, "nodes"))["node"].tolist()


def relation_names(folder):
    return pd.read_parquet(file_of(folder, "relations"))["relation"].tolist()


def stored_features(graph):
    if "features" in manifest(graph)["files"]:
        return np.load(file_of(graph, "features"))
    arrays = (np.load(file_of(graph, f"feature-{key}")) for key in ("values", "columns", "starts"))
    summary = manifest(graph)["summary"]
    return csr_array(tuple(arrays), (summary["nodes"], summary["features"]["dim"])).toarray()


def numbered_edges(graph, split):
    return np.load(file_of(graph, split))


def named_edges(graph, split="train"):
    nodes, relations = node_names(graph), relation_names(graph)
    return sorted((nodes[h], relations[r], nodes[t]) for h, r, t in numbered_edges(graph, split))


def vector_files(model):
    keys = [key for key in manifest(model)["files"] if key.startswith("vectors-")]
    keys.sort(key=lambda key: [int(part) for part in key.split("-")[1:]])
    return [file_of(model, key) for key in keys]


def vectors(model):
    return np.concatenate([np.load(path) for path in vector_files(model)])


def named_vectors(model):
    return dict(zip(node_names(model), vectors(model), strict=True))


def overwrite_vectors(model, table):
    row = 0
    for path in vector_files(model):
        count = len(np.load(path))
        np.save(path, table[row : row + count].astype(np.float32))
        row += count
    reseal(model)


def mark_all_trained(model):
    """For a model whose vectors a test has made up."""
    record, path = manifest(model), Path(model, "trained.npy")
    np.save(path, np.ones(sum(record["meta"]["sides"]), np.uint8))
    record["files"]["trained"] = {"name": path.name, "size": path.stat().st_size}
    record["meta"]["untrained_nodes"] = 0
    (Path(model) / "manifest.json").write_text(json.dumps(record))
    reseal(model)


def exported_vectors(model):
    """The stored ones, with zeros for the nodes that have learned nothing."""
    key = "trained" if "trained" in manifest(model)["files"] else "degrees"
    return vectors(model) * (np.load(file_of(model, key)) > 0)[:, None]


def reseal(folder):
    """Give files that a test has changed their checksums, as if gemb had written them."""
    record = manifest(folder)
    for entry in record["files"].values():
        entry["checksum"] = xxhash.xxh3_64_hexdigest((Path(folder) / entry["name"]).read_bytes())
    (Path(folder) / "manifest.json").write_text(json.dumps(record))


def reference_scores(model, anchor, relation, reverse=False):
    """Every node's score as the answer to one query, by the textbook formulas in float64."""
    meta = manifest(model)["meta"]
    nodes = vectors(model).astype(np.float64)
    row = relation + (meta["relations"] if reverse and not meta["undirected"] else 0)
    operand = np.load(file_of(model, "relation-vectors"))[row].astype(np.float64)
    if meta["model"] == "complex":
        half = meta["dim"] // 2
        nodes, operand = (x[..., :half] + 1j * x[..., half:] for x in (nodes, operand))
        return (nodes[anchor] * operand * nodes.conj()).real.sum(axis=1)
    if meta["model"] == "rotate":
        nodes = nodes[:, : len(operand)] + 1j * nodes[:, len(operand) :]
        return -np.linalg.norm(nodes[anchor] * np.exp(1j * operand) - nodes, axis=1)
    if meta["model"] == "transe":
        return -np.linalg.norm(nodes[anchor] + operand - nodes, axis=1)
    return (nodes[anchor] * (operand if meta["model"] == "distmult" else 1) * nodes).sum(axis=1)
