"""Derive the sample graph from Debian's package index.

usage: apt-cache dumpavail | python sample_data/derive.py sample_data
"""

import re
import sys
import zlib
from collections import defaultdict, deque
from email.parser import HeaderParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PACKAGES = 10_000
FEATURES = 128
RELATIONS = (
    "Depends",
    "Pre-Depends",
    "Recommends",
    "Suggests",
    "Enhances",
    "Conflicts",
    "Breaks",
    "Replaces",
)
SEEDS = ("git", "vim", "emacs", "gcc", "python3-numpy", "postgresql", "nginx", "ffmpeg", "gimp")
# Packages outside the graph, for examples of new nodes.
NEW = ("gnuchess", "joe", "kakoune", "micro", "nethack-console", "vis")
# Nearly everything depends on the likes of libc6, so a walk back from those would go anywhere.
MAX_DEPENDANTS = 60

Edge = tuple[str, str, str]


def read_index(text: str) -> dict[str, dict[str, str]]:
    records = (dict(HeaderParser().parsestr(stanza)) for stanza in text.strip().split("\n\n"))
    return {record["Package"]: record for record in records}


def all_edges(packages: dict[str, dict[str, str]]) -> set[Edge]:
    """Each alternative counts. Versions are dropped, and so are virtual packages."""
    return {
        (name, relation.lower(), target)
        for name, record in packages.items()
        for relation in RELATIONS
        for target in re.findall(r"(?:^|[,|])\s*([^\s,|:(]+)", record.get(relation, ""))
        if target in packages and target != name
    }


def connected_part(edges: set[Edge]) -> set[str]:
    """A breadth-first walk from some well-known packages."""
    outgoing, incoming = defaultdict(set), defaultdict(set)
    for head, _, tail in edges:
        outgoing[head].add(tail)
        incoming[tail].add(head)
    chosen, queue = set(SEEDS), deque(SEEDS)
    while queue and len(chosen) < PACKAGES:
        name = queue.popleft()
        dependants = incoming[name] if len(incoming[name]) <= MAX_DEPENDANTS else set()
        for other in sorted((outgoing[name] | dependants) - chosen)[: PACKAGES - len(chosen)]:
            chosen.add(other)
            queue.append(other)
    return chosen


def word_counts(description: str) -> np.ndarray:
    words = re.findall(r"[a-z0-9+]{2,}", description.lower())
    buckets = np.array([zlib.crc32(word.encode()) % FEATURES for word in words], int)
    return np.bincount(buckets, minlength=FEATURES).astype(np.float32)


def split_of(name: str) -> str:
    return {8: "valid", 9: "test"}.get(zlib.crc32(name.encode()) % 10, "train")


def write_rows(path: Path, rows: list[tuple[str, str, str]]) -> None:
    path.write_text("".join("\t".join(row) + "\n" for row in rows))


def write_features(path: Path, names: list[str], packages: dict[str, dict[str, str]]) -> None:
    counts = np.concatenate([word_counts(packages[name]["Description"]) for name in names])
    features = pa.FixedSizeListArray.from_arrays(counts, FEATURES)
    pq.write_table(pa.table({"node": names, "features": features}), path, compression="zstd")


def main() -> None:
    folder = Path(sys.argv[1])
    packages = read_index(sys.stdin.read())
    edges = all_edges(packages)
    chosen = connected_part(edges)
    names = sorted(chosen)
    kept = sorted(edge for edge in edges if edge[0] in chosen and edge[2] in chosen)
    write_rows(folder / "edges.tsv", [("head", "relation", "tail"), *kept])
    labels = [(name, packages[name]["Section"], split_of(name)) for name in names]
    write_rows(folder / "labels.tsv", [("node", "label", "split"), *labels])
    write_features(folder / "features.parquet", names, packages)
    new = sorted(edge for edge in edges if edge[0] in NEW and edge[2] in chosen)
    write_rows(folder / "new-edges.tsv", [("head", "relation", "tail"), *new])
    write_features(folder / "new-features.parquet", list(NEW), packages)


if __name__ == "__main__":
    main()
