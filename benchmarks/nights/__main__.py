"""`make bench-nights`: the nightly recipe must publish real nights, and refuse broken ones."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Figures, gemb, main
from stages.core.storage.artifact import Artifact, is_artifact
from stages.recipes.pruning import nights_in

NIGHTS = 30
DAY = 86_400
SURGE = 0.27
_RECIPE = Path(__file__).parents[2] / "recipes/nightly.mk"
_OF_EDGES = ("swapped", "random_edges", "respelt", "too_low", "unknown_tails")
_OF_MODELS = ("score", "earlier_score", "chart_drop", "drop", "drift")


@dataclass(frozen=True)
class Nights:
    """A folder of nights, run by the recommender guide's command."""

    folder: Path
    titles: Path

    def run(self, name: str, log: pd.DataFrame, cause: str = "", **variables: str) -> Figures:
        """A night with a `cause` must be refused, with those words. Any other must be silent."""
        log.to_csv(ratings := self.folder / "ratings.csv", index=False)
        out = self.folder / "nights"
        variables |= {
            "GEMB": str(Path(sys.executable).with_name("gemb")),
            "OUT": str(out),
            "EDGES": f"user:rates:film={ratings}",
            "NODES": f"film={self.titles}",
            "PARTITION_FLAGS": "--min-weight 7 --split-by time",
            "TOP_K": "20",
        }
        words = ["make", "-s", "-f", str(_RECIPE), *map("=".join, variables.items())]
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        tonight = nights_in(out)[0]
        is_published = (out / "current").resolve() == tonight.resolve()
        said = [line for line in done.stdout.splitlines() if not line.startswith("make")]
        if cause:
            is_right = not is_published and cause in "".join(said[-1:])
        else:
            is_right = is_published and not said
        figures = _figures(tonight / "changes", _OF_EDGES) | _figures(tonight / "drift", _OF_MODELS)
        print(
            name,
            "published" if is_published else "refused",
            *([] if is_right else ["(WRONG)"]),
            *(f"{key}={value:.3f}" for key, value in figures.items()),
            *said,
            file=sys.stderr,
            flush=True,
        )
        return {"night": name, "published": is_published, "right": is_right, **figures}


def _figures(path: Path, keys: tuple[str, ...]) -> Figures:
    summary = Artifact.open(path).summary if is_artifact(path) else {}
    return {key: summary[key] for key in keys if summary.get(key) is not None}


def _whole_days(log: pd.DataFrame) -> list[int]:
    """The ends of the last days. The first starts the nights, and the last is for broken ones."""
    last = log["timestamp"].max() // DAY
    return [day * DAY for day in range(last - NIGHTS - 1, last + 1)]


def _date(end: int) -> str:
    return str(np.datetime64(int(end) - 1, "s").astype("datetime64[D]"))


def _newcomers(old: pd.DataFrame, day: pd.DataFrame) -> pd.DataFrame:
    """New users, each with one rating like those of the day."""
    rows = day.sample(int(SURGE * old["user"].nunique()), replace=True, random_state=0)
    return rows.assign(user=[f"{10**6 + number}" for number in range(len(rows))])


def movietweetings(bench: Bench) -> Figures:
    source = bench.data / "movietweetings"
    log = pd.read_csv(source / "ratings.csv.gz", dtype={"user": str, "film": str})
    nights = Nights(bench.work / "movietweetings", source / "movies.csv.gz")
    shutil.rmtree(nights.folder, ignore_errors=True)
    nights.folder.mkdir()
    *ends, last = _whole_days(log)
    results = [nights.run(_date(end), log[log["timestamp"] < end]) for end in ends]

    old = log[log["timestamp"] < ends[-1]]
    day = log[log["timestamp"].between(ends[-1], last, inclusive="left")]
    broken = {
        "lost-zeros": (day.assign(film=day["film"].str.lstrip("0")), "leading zeros"),
        "other-ids": (day.assign(film="tt" + day["film"]), "unknown items"),
        "other-scale": (day.assign(rating=day["rating"] // 2), "--min-weight"),
    }
    for name, (rows, cause) in broken.items():
        results.append(nights.run(name, pd.concat([old, rows]), cause))
    results.append(nights.run("surge", pd.concat([old, day, _newcomers(old, day)])))
    # With no earlier night to start from, one epoch leaves a model far below the chart.
    (nights.folder / "nights/current").unlink()
    results.append(nights.run("weak-model", pd.concat([old, day]), "lift", EPOCHS="1"))
    if wrong := [each["night"] for each in results if not each["right"]]:
        sys.exit(f"these nights went wrong: {', '.join(wrong)}")
    return {"nights": results}


def online_retail(bench: Bench) -> Figures:
    """The checks of the edges alone, on a shop's last days of trade."""
    names = ["user", "item", "timestamp", "basket"]
    files = bench.splits("online-retail").values()
    log = pd.concat(pd.read_csv(each, sep="\t", names=names, dtype={"item": str}) for each in files)
    ends = (np.unique(log["timestamp"] // DAY)[-NIGHTS - 1 :] + 1) * DAY
    highest = dict.fromkeys(("respelt", "unknown_tails"), 0.0)
    for night, end in enumerate(ends):
        log[log["timestamp"] < end].to_csv(
            edges := bench.work / "retail.csv", columns=names[:3], index=False
        )
        graph, earlier = (bench.work / f"retail-{each % 2}" for each in (night, night + 1))
        gemb("partition", edges=f"user:buys:item={edges}", out=graph, force=True, quiet=True)
        if night:
            changes = gemb("compare", graph, earlier, quiet=True)
            highest = {key: max(value, changes.get(key, 0)) for key, value in highest.items()}
    return {"nights": NIGHTS, "highest": highest}


if __name__ == "__main__":
    main({"movietweetings": movietweetings, "online-retail": online_retail})
