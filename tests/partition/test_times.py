"""How times are read, `--split-by time` and `--min-weight`."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stages.core.runtime.errors import InputError
from stages.core.tables.block import Block
from stages.core.tables.times import Clock
from stages.partition import holdout
from tests.partition.typed import FILMS, typed_edges, write
from tests.support import checksums, gemb, manifest, named_edges, refusal

DAY = datetime(2024, 3, 4, tzinfo=UTC)
MORNING = DAY + timedelta(hours=9, minutes=30)
SPELLINGS = {
    "1709544600": MORNING,
    "1709544600.25": MORNING + timedelta(seconds=0.25),
    "1709544600000": MORNING,
    "1.7095446E+12": MORNING,
    "1709544600000000000": MORNING,
    "-315619200000": datetime(1960, 1, 1, tzinfo=UTC),
    "2024-03-04": DAY,
    "2024/3/4": DAY,
    "2024-03": DAY - timedelta(days=3),
    "2024-03-04 9:30": MORNING,
    "2024-03-04T09:30:00": MORNING,
    "2024-03-04T09:30:00Z": MORNING,
    "20240304T093000Z": MORNING,
    "2024-03-04 09:30:00 UTC": MORNING,
    "2024-03-04T04:30:00-05:00": MORNING,
    "2024-03-04 15:00:00 +0530": MORNING,
    "2024-03-04 10:30:00+01": MORNING,
    "2024-03-04 9:30:00 AM": MORNING,
    "2024-03-04 9:30 pm": MORNING + timedelta(hours=12),
    "2024-03-04 12:00 AM": DAY,
    "2024-03-04 09:30:00.25 UTC": MORNING + timedelta(seconds=0.25),
    "20240304093000": MORNING,
    "4 Mar 2024": DAY,
    "04-MAR-24": DAY,
    "March 4, 2024 9:30 AM": MORNING,
    "Mon, 04 Mar 2024 09:30:00 GMT": MORNING,
    "Mon Mar 04 10:30:00 +0100 2024": MORNING,
    "04/Mar/2024 09:30:00 +0000": MORNING,
    "2024-03-04T09:30:00,000001999": MORNING + timedelta(microseconds=1),
}
BY_TIME = {"split_by": "time", "holdout": 0.2, "out": "g"}


def moments(values, kind=None, format=None):
    block = Block("t.csv", "line", np.arange(len(values)) + 1, {"time": pa.array(values, kind)})
    epoch = datetime.fromtimestamp(0, UTC)
    return [
        epoch + timedelta(microseconds=int(time))
        for time in Clock.of(block, [], format).read(block)
    ]


def test_times_as_people_write_them():
    assert [moments([text])[0] for text in SPELLINGS] == list(SPELLINGS.values())
    assert moments(list(SPELLINGS)) == list(SPELLINGS.values())
    assert moments(["20240304"]) == moments([date(2024, 3, 4)]) == moments([20240304]) == [DAY]
    for kind in (pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo")):
        assert moments([MORNING], kind) == [MORNING]
    assert moments([1709544600]) == moments([1709544600000.0]) == [MORNING]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("03/04/2024", "the day or the month first"),
        ("3.4.24 09:30", "the day or the month first"),
        ("2024-02-30", "no likely date"),
        ("2024-03-04 9:30 EST", "no likely date"),
        ("9999-12-31", "no likely date"),
        ("0", "no likely date"),
        ("yesterday", "no likely date"),
        ("1e999", "no likely date"),
        (None, "--drop-incomplete"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(value, cause):
    with pytest.raises(InputError, match=f"t.csv, line 2: .*{cause}"):
        moments(["2024-03-04", value])


@pytest.mark.parametrize(
    "spelling",
    ["%d.%m.%Y", "%d-%m-%Y", "%m/%d/%Y %H:%M", "%d/%m/%Y %I:%M:%S %p", "%Y%m%d%H%M", "%d.%m.%y"],
)
def test_a_column_with_one_reading_is_read(spelling):
    times = [DAY + timedelta(days=days) for days in (0, 9, 40)]
    assert moments([time.strftime(spelling) for time in times]) == times


def test_a_time_format_settles_the_reading():
    assert moments(["03/04/2024"], format="%m/%d/%Y") == [DAY]
    assert moments(["04/03/24 09:30:00.5"], format="%d/%m/%y %H:%M:%S.%f")[0].microsecond == 500_000
    assert moments(["86400000"], format="ms") == [datetime(1970, 1, 2, tzinfo=UTC)]
    with pytest.raises(InputError, match=r"line 2: .* does not fit --time-format"):
        moments(["13/02/2024", "30/02/2024"], format="%d/%m/%Y")


@pytest.mark.parametrize("odd", ["99991231", "20240230", "00000000", "2024022"])
def test_one_odd_day_among_days_is_refused(odd):
    with pytest.raises(InputError, match=f"line 2: the time '{odd}'"):
        moments(["20240226", odd, "20240227"])


def test_a_later_file_may_tell_the_day_from_the_month():
    write("log/a.csv", "source,target,date / a,b,02/01/2024 / b,c,01/02/2024")
    assert "--time-format" in refusal("partition", "log", **BY_TIME)
    write("log/b.csv", "source,target,date / c,a,01/13/2024")
    gemb("partition", "log", **BY_TIME)
    assert [named_edges("g", split)[0][0] for split in ("train", "valid", "test")] == list("bca")


def test_the_latest_edges_are_held_out_after_low_ratings_are_dropped():
    ratings = pd.read_csv(FILMS / "ratings.csv")
    ratings.sample(frac=1, random_state=0).to_parquet("r.parquet")
    words = ["--edges=user:rates:film=r.parquet", f"--edges=film:has:genre={FILMS / 'genres.tsv'}"]
    summary = gemb("partition", *words, min_weight=4, strict=True, **BY_TIME)
    kept = ratings[ratings["rating"] >= 4].sort_values("timestamp")
    count = round(0.2 * len(kept))
    assert summary["below_min_weight"] == len(ratings) - len(kept)
    for split, rows in (("test", kept[-count:]), ("valid", kept[-2 * count : -count])):
        gemb("export", "g", split=split, to="out.tsv")
        found = pd.read_csv("out.tsv", sep="\t")[["head", "tail", "weight"]].values.tolist()
        assert sorted(found) == sorted(rows[["user", "film", "rating"]].values.tolist())
        first = datetime.fromisoformat(summary["held_out_from"][split])
        assert first.timestamp() == rows["timestamp"].min()
    assert sum(" has " in edge for edge in typed_edges("g")) == 460


def test_the_cap_holds_over_many_files_and_equal_times_stay_together(monkeypatch):
    monkeypatch.setattr(holdout, "MAX_HELD_OUT", 20)
    monkeypatch.setattr(holdout, "_KEPT_TIMES", 41)
    for part, days in enumerate(np.random.default_rng(0).permutation(600).reshape(4, -1) // 3):
        rows = (f" / {day},{part},{date(2020, 1, 1) + timedelta(int(day))}" for day in days)
        write(f"log/{part}.csv", "user,item,date" + "".join(rows))
    gemb("partition", "log", bipartite=True, **BY_TIME)
    for split, first in (("valid", 186), ("test", 193)):
        days = sorted(int(head) for head, _, _ in named_edges("g", split))
        assert days == [day for day in range(first, first + 7) for _ in range(3)]


def test_folders_may_give_the_time():
    for day, edge in enumerate(["a,b", "b,c", "c,a"], 1):
        write(f"log/date=2024-01-0{day}/part.csv", f"source,target / {edge}")
    gemb("partition", "log", **BY_TIME)
    assert named_edges("g", "test") == [("c", "link", "a")]


def test_a_plain_graph_does_without_times_that_it_cannot_read():
    write("plain.csv", "source,target / a,b / b,c / c,a")
    write("e.csv", "source,time,target / a,03/04/2024,b / b,-,c / c,soon,a")
    gemb("partition", "plain.csv", out="plain")
    for flags in ({}, {"columns": "head,time,tail"}):
        gemb("partition", "e.csv", strict=True, out="g", **flags)
        assert checksums("g") == checksums("plain")
    assert "e.csv, line 3: the time is missing" in refusal("partition", "e.csv", **BY_TIME)


def test_times_that_cannot_split_the_edges():
    def log(*times):
        return write(
            "e.csv", "s,o,time" + "".join(f" / {n},{n + 1},{t}" for n, t in enumerate(times))
        )

    message = refusal("partition", log(*["2024-03-04"] * 9), **BY_TIME)
    assert "e.csv: every edge has the time 2024-03-04T00:00:00Z" in message
    assert "give finer times" in gemb("partition", log(1, 2, *[3] * 9), **BY_TIME)["warnings"][0]
    message = refusal("partition", log(2019, *(f"202{n}-01-01" for n in range(4))), **BY_TIME)
    assert "line 2: the time '2019' is no likely date" in message
    assert "--holdout" in refusal("partition", "e.csv", split_by="time", out="g")


def test_advice_leads_to_the_time_and_the_weight():
    write("e.txt", "a b 5 1700000003 / b c 4 1700000002 / c a 4 1700000001 / c d -1 1700000009")
    flags = {"min_weight": 0, **BY_TIME}
    assert "--columns head,tail,weight,_" in refusal("partition", "e.txt", **flags)
    summary = gemb("partition", "e.txt", columns="head,tail,weight,time", **flags)
    assert (summary["nodes"], named_edges("g", "test")) == (3, [("a", "link", "b")])
    assert "no time column" in refusal("partition", "e.txt", columns="head,tail,weight,_", **flags)
    assert "no weight column" in refusal("partition", "e.txt", columns="head,tail,_,time", **flags)
    message = refusal("partition", "e.txt", columns="head,tail,weight,_", min_weight=6, out="g")
    assert "all 4 edges are below --min-weight" in message


def test_low_ratings_leave_held_out_files_too():
    write("r.csv", "user,item,rating / 1,1,0.7 / 1,2,0.6 / 2,1,5")
    write("t.csv", "user,item,rating / 2,2,4 / 2,3,0")
    flags = {"test": "t.csv", "min_weight": 0.7, "bipartite": True, "strict": True}
    summary = gemb("partition", "r.csv", out="g", **flags)
    assert (summary["edges"], summary["below_min_weight"]) == (
        {"train": 2, "valid": 0, "test": 1},
        2,
    )


def test_all_edges_can_train_on_the_same_nodes():
    write("r.csv", "user,item,weight,time" + "".join(f" / {n},{n % 3},2,{n}" for n in range(9)))
    write("t.csv", "user,item / 1,7")
    for flags in ({"test": "t.csv", "out": "g"}, BY_TIME):
        gemb("partition", "r.csv", bipartite=True, **flags)
        edges = sorted(
            edge for split in ("train", "valid", "test") for edge in named_edges("g", split)
        )
        gemb("partition", "r.csv", bipartite=True, train_all=True, **flags | {"out": "all"})
        assert (named_edges("all"), named_edges("all", "test")) == (edges, [])
        assert manifest("all")["meta"]["names_digest"] == manifest("g")["meta"]["names_digest"]
