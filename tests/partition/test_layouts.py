"""One graph with its node tables, written in many layouts, is the same GRAPH from each."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import checksums, gemb

TITLES = {
    "head": ["user", "user_id", "UserID", "User Id"],
    "tail": ["item", "item_id", "itemId", "ITEM_ID"],
    "weight": ["weight", "rating", "Score"],
    "time": ["time", "Date", "created_at"],
    "name": ["name", "title", "Title"],
    "label": ["label", "Class"],
}
TIMES = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%d.%m.%Y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d %b %Y %H:%M",
    "%Y%m%d%H%M",
]


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    minutes = pd.to_timedelta(rng.choice(100_000, 300, replace=False), "min")
    log = pd.DataFrame(
        {
            "head": rng.integers(1, 30, 300),
            "tail": np.resize(np.arange(1, 21), 300),
            "weight": rng.integers(2, 11, 300) / 2,
            "time": pd.Timestamp("2024-01-01") + minutes,
        }
    )
    items = pd.DataFrame({"tail": rng.permutation(20) + 1})
    return {
        "log": log,
        "nodes": items.assign(name=[f'Café, "{n}"; part {n}' for n in range(20)]),
        "features": items.assign(price=rng.integers(1, 4000, 20) / 4, is_new=rng.random(20) < 0.5),
        "labels": items.assign(label=rng.choice(["a b", "c"], 20), split=["train", "test"] * 10),
    }


def save(frame, stem, encoding, rng):
    """The frame in a layout drawn at random. Features keep their order, which is the user's."""
    frame, key = frame.copy(), "head" if "head" in frame else "tail"
    if rng.random() < 0.3:
        frame[key] = frame[key].astype(float)
    order = list(frame) if stem == "features" else list(rng.permutation(list(frame)))
    titles = {role: str(rng.choice(TITLES.get(role, [role]))) for role in frame}
    form = rng.choice(["text", "text", "text", "parquet", "jsonl"])
    if "time" in frame and (form != "parquet" or rng.random() < 0.5):
        frame["time"] = frame["time"].dt.strftime(str(rng.choice(TIMES)))
    frame = frame[order].rename(columns=titles).sample(frac=1, random_state=rng)
    if form == "parquet":
        (frame.set_index(titles[key]) if rng.random() < 0.5 else frame).to_parquet(
            f"{stem}.parquet"
        )
        return f"{stem}.parquet"
    text = frame.to_json(orient="records", lines=True, force_ascii=False)
    if form == "text":
        separator = str(rng.choice(list(",;\t|")))
        text = frame.reset_index(drop=True).to_csv(
            sep=separator,
            index=rng.random() < 0.3,
            decimal="," if separator == ";" and frame[titles[key]].dtype != float else ".",
            quoting=1 if separator == "\t" else int(rng.integers(2)),
        )
        text = rng.choice(["", "Export of the shop\n", "# made by hand\n\n"]) + text
        text += rng.choice(["", "\n\n", f"({len(frame)} rows)\n", "\nExported by the shop\n"])
    data = text.replace("\n", rng.choice(["\n", "\r\n"])).encode(encoding)
    name = f"{stem}.{'txt' if form == 'text' else 'jsonl'}" + rng.choice(["", ".gz"])
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return name


def graph_of(paths, out, **flags):
    summary = gemb(
        "partition",
        edges=f"user:rates:item={paths['log']}",
        nodes=f"item={paths['nodes']}",
        features=paths["features"],
        labels=paths["labels"],
        min_weight=1.5,
        holdout=0.1,
        split_by="time",
        out=out,
        **flags,
    )
    assert all("no effect" in warning for warning in summary["warnings"])
    return checksums(out)


@pytest.fixture(scope="module")
def expected(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for stem, frame in frames.items():
        frame.rename(columns={"head": "user", "tail": "item"}).to_parquet(folder / stem)
    return graph_of({stem: folder / stem for stem in frames}, folder / "graph")


@pytest.mark.parametrize("seed", range(40))
def test_every_layout_gives_the_same_graph(frames, expected, seed):
    rng = np.random.default_rng(seed)
    encoding = str(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    paths = {stem: save(frame, stem, encoding, rng) for stem, frame in frames.items()}
    flags = {} if encoding.startswith("utf-8") else {"encoding": encoding}
    assert graph_of(paths, "graph", **flags) == expected
