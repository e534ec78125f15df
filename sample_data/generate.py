"""Write the synthetic samples: `python sample_data/generate.py sample_data`."""

import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np

PATHWAYS = 20
# For each type: the start of its ids, its count, and the endings of its invented names.
NODE_TYPES = {
    "Compound": ("C", 200, ["ol", "ine", "mab", "pril"]),
    "Disease": ("D", 80, ["itis", "osis", "emia"]),
    "Gene": ("G", 400, ["1", "2", "3"]),
    "Pathway": ("P", PATHWAYS, [" signalling"]),
    "Symptom": ("S", 60, ["algia", "pnea"]),
}
# Head type, relation, tail type and count of edges. `affects` has two pairs of types.
RELATIONS = [
    ("Compound", "treats", "Disease", 500),
    ("Compound", "binds", "Gene", 1500),
    ("Compound", "affects", "Pathway", 150),
    ("Disease", "affects", "Pathway", 60),
    ("Disease", "involves", "Gene", 900),
    ("Disease", "presents", "Symptom", 200),
    ("Gene", "interacts", "Gene", 2000),
    ("Gene", "participates", "Pathway", 400),
]
USERS, NEWCOMERS, FILMS, RATINGS = 500, 5, 300, 15_000
GENRES = "action animation comedy crime documentary drama fantasy horror romance western"
ADJECTIVES = """Amber Broken Crooked Distant Electric Frozen Gentle Hollow Idle Jealous Last Misty
    Northern Patient Quiet Rusty Salty Tin Upper Velvet"""
NOUNS = """Anchor Bicycle Compass Ferry Garden Harbour Kettle Lantern Meadow Orchard Pigeon Quarry
    Staircase Tram Windmill"""
START_OF_2024, YEAR = 1_704_067_200, 366 * 86_400


def write(path: Path, rows: Iterable[Iterable[object]]) -> None:
    separator = "," if path.suffix == ".csv" else "\t"
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def draw_pairs(rng: np.random.Generator, odds: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Distinct cells of a matrix, each in proportion to its odds."""
    cells = rng.choice(odds.size, count, replace=False, p=odds.ravel() / odds.sum())
    return [divmod(int(cell), odds.shape[1]) for cell in sorted(cells)]


def medicine(folder: Path) -> None:
    """Each node belongs to one pathway, and most edges stay within a pathway."""
    rng = np.random.default_rng(0)
    stems = ["".join(each) for each in product("bdfklmnprstvz", "aeiou", "dlmnrstvx")]
    nodes, ids = [], {}
    for kind, (letter, count, endings) in NODE_TYPES.items():
        ids[kind] = [f"{letter}{number + 1:03}" for number in range(count)]
        for node, stem in zip(ids[kind], rng.permutation(stems), strict=False):
            name = stem + rng.choice(endings)
            nodes.append([node, kind, name.upper() if kind == "Gene" else name.capitalize()])
    # A disease and a symptom share a readable name, as real ones do.
    for row in nodes:
        if row[0] in ("D001", "S001"):
            row[2] = "Grey fever"
    edges = []
    for head, relation, tail, count in RELATIONS:
        pathways = [np.arange(len(ids[kind])) % PATHWAYS for kind in (head, tail)]
        odds = np.where(np.equal.outer(*pathways), 1, 0.002)
        if head == tail:
            odds = np.triu(odds, 1)
        edges += [(ids[head][a], relation, ids[tail][b]) for a, b in draw_pairs(rng, odds, count)]
    write(folder / "nodes.tsv", [("id", "type", "name"), *nodes])
    write(folder / "edges.tsv", [("head", "relation", "tail"), *edges])


def films(folder: Path) -> None:
    """Each user likes two genres. A tenth of the films come out in the last month.

    Each other film has some weeks in fashion, and a few users join in the last days.
    """
    rng = np.random.default_rng(1)
    genres = GENRES.split()
    likes, has = np.zeros((USERS, len(genres))), np.zeros((FILMS, len(genres)))
    for row in likes:
        row[rng.choice(len(genres), 2, replace=False)] = 1
    for row in has:
        row[rng.choice(len(genres), rng.integers(1, 3), replace=False)] = 1
    match = likes @ has.T > 0
    released = np.where(np.arange(FILMS) < 0.9 * FILMS, 0, rng.uniform(11 / 12, 1, FILMS))
    odds = np.where(match, 1, 0.06) * rng.lognormal(0, 0.7, FILMS) * (1 - released) ** 0.5
    ratings, clock = [], np.random.default_rng(2)
    in_fashion = clock.uniform(0, 0.95, FILMS)
    for user, film in draw_pairs(rng, odds, RATINGS):
        stars = np.clip(round(rng.normal(4.2 if match[user, film] else 2.2, 0.7)), 1, 5)
        when, soon = rng.uniform(released[film], 1), in_fashion[film] + clock.exponential(0.1)
        if user >= USERS - NEWCOMERS:
            when = clock.uniform(max(released[film], 0.99), 1)
        elif not released[film] and soon < 1 and clock.random() < 0.8:
            when = soon
        ratings.append((user + 1, film + 1, stars, START_OF_2024 + int(YEAR * when)))
    ratings.sort(key=lambda row: row[-1])
    titles = [f"The {first} {last}" for first, last in product(ADJECTIVES.split(), NOUNS.split())]
    write(folder / "ratings.csv", [("user", "film", "rating", "timestamp"), *ratings])
    pairs = [(film + 1, genres[genre]) for film, genre in np.argwhere(has)]
    write(folder / "genres.tsv", [("film", "genre"), *pairs])
    write(folder / "titles.csv", [("film", "title"), *enumerate(rng.permutation(titles), 1)])


if __name__ == "__main__":
    medicine(Path(sys.argv[1]) / "medicine")
    films(Path(sys.argv[1]) / "films")
