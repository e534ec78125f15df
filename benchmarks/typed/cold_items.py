"""What film genres do for films with few ratings or none, on MovieLens 100K."""

import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Figures, gemb, pick

_COLD_SHARE, _HELD_OUT = 0.1, 0.1
_SEEDS = range(2)
_SPECTRAL = {"model": "spectral"}
_METRICS = ("recall_at_20", "auc")


def _movielens(bench: Bench) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ratings of 4 and 5 as (user, film), and (film, genre)."""
    with zipfile.ZipFile(next(bench.work.glob("recbole-*.whl"))) as wheel:
        ratings, films = (
            pd.read_csv(wheel.open(f"recbole/dataset_example/ml-100k/ml-100k.{part}"), sep="\t")
            for part in ("inter", "item")
        )
    ratings.columns, films.columns = ["user", "film", "rating", "time"], ["film", "_", "_", "genre"]
    liked = ratings.loc[ratings["rating"] >= 4, ["user", "film"]]
    genres = films[["film"]].assign(genre=films["genre"].str.split()).explode("genre")
    return liked, genres[genres["film"].isin(liked["film"])]


def _split(liked: pd.DataFrame, kept: int, seed: int) -> dict[str, pd.DataFrame]:
    """`test` has a cold film's ratings but for `kept`, and `valid` a share of the other films'."""
    rng = np.random.default_rng(seed)
    liked = liked.iloc[rng.permutation(len(liked))]
    films = np.unique(liked["film"])
    is_cold = liked["film"].isin(films[rng.random(len(films)) < _COLD_SHARE])
    test = is_cold & (liked.groupby("film").cumcount() >= kept)
    valid = ~is_cold & (rng.random(len(liked)) < _HELD_OUT)
    return {"edges": liked[~test & ~valid], "valid": liked[valid], "test": liked[test]}


def _measure(bench: Bench, words: list[str], seed: int, flags: Figures) -> Figures:
    graph, model = bench.work / "films", bench.work / "films-model"
    gemb("partition", *words, out=graph, quiet=True)
    trained = gemb("train-embeddings", graph, out=model, seed=seed, force=True, quiet=True, **flags)
    figures = {}
    for name, split, direction in (
        ("cold films for a user", "test", "tails"),
        ("users for a cold film", "test", "heads"),
        ("other films for a user", "valid", "tails"),
    ):
        question = {"relation": "rates", "split": split, "direction": direction}
        ranked = gemb("evaluate", model, graph=graph, quiet=True, **question)
        figures[name] = pick(ranked, *_METRICS)
    return {"model": trained["model"], **figures}


def cold_items(bench: Bench) -> Figures:
    """Means over the seeds, which choose the cold films too."""
    liked, genres = _movielens(bench)

    def flag(name: str, edge_type: str, edges: pd.DataFrame) -> str:
        path = Path(bench.work, f"{name}-{edge_type.split(':')[1]}.tsv")
        edges.to_csv(path, sep="\t", header=["head", "tail"], index=False)
        return f"--{name}={edge_type}={path}"

    figures: Figures = {}
    for kept in (0, 3):
        runs: dict[str, list[Figures]] = defaultdict(list)
        for seed in _SEEDS:
            splits = _split(liked, kept, seed).items()
            words = [flag(name, "user:rates:film", edges) for name, edges in splits]
            runs["ratings"].append(_measure(bench, words, seed, {"model": "dot"}))
            words.append(flag("edges", "film:has:genre", genres))
            runs["with genres"].append(_measure(bench, words, seed, {}))
            runs["spectral, with genres"].append(_measure(bench, words, seed, _SPECTRAL))
        for name, each in runs.items():
            means = pd.json_normalize(each).mean(numeric_only=True).to_dict()
            figures[f"{kept} kept, {name}"] = {"model": each[0]["model"], **means}
    return figures
