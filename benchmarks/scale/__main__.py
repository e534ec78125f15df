"""`make bench-scale`: graphs larger than the memory that gemb is given."""

import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Bench, Figures, gemb, main, pick
from benchmarks.page_cache import disk_rates, kept_out_of_cache
from benchmarks.planted import write_planted_graph
from benchmarks.scale.billion import beside_duckdb, billion, readers
from benchmarks.scale.kills import kills
from stages.core.planning.schedule import make_schedule

DIM = 100
BUDGET = {"memory": "2G"}
COST = ("wall_seconds", "peak_mib")


def _edges(bench: Bench, millions: float) -> Path:
    """A file of so many million edges, at five edges a node."""
    path = bench.work / f"planted-{millions}.tsv"
    if not path.exists():
        write_planted_graph(path, round(millions * 200_000), round(millions * 1_000_000))
    return path


def _partition(bench: Bench, millions: float, **flags: object) -> tuple[Path, Figures]:
    out = bench.work / f"planted-{millions}-graph"
    flags = {"undirected": True, "holdout": 0.0005, "dim": DIM, **BUDGET, **flags}
    return out, gemb("partition", _edges(bench, millions), out=out, **flags)


def growth(bench: Bench) -> Figures:
    small, large = (_partition(bench, millions, force=True)[1] for millions in (10, 100))
    return {
        "10_million": pick(small, *COST),
        "100_million": pick(large, *COST, "nodes", "partitions"),
        "growth": large["wall_seconds"] / small["wall_seconds"],
    }


def _reads_so_far() -> int:
    """The read calls of this process and of the children that it has waited for."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["syscr"])


def tight_growth(bench: Bench) -> Figures:
    """`partition` in 256M. The reads are less those of starting up, taken from a tiny graph."""

    def run(millions: float) -> Figures:
        edges, out = _edges(bench, millions), bench.work / "tight"
        flags = {"undirected": True, "holdout": 0.0005, "partitions": 64, "memory": "256M"}
        before = _reads_so_far()
        figures = pick(gemb("partition", edges, out=out, force=True, **flags), *COST)
        figures["reads"] = _reads_so_far() - before
        shutil.rmtree(out)
        return figures

    start_up, first, large, last = map(run, (0.001, 10, 100, 10))
    small_seconds = (first["wall_seconds"] + last["wall_seconds"]) / 2
    return {
        "start_up": start_up,
        "10_million": [first, last],
        "100_million": large,
        "time_ratio": large["wall_seconds"] / small_seconds,
        "read_ratio": (large["reads"] - start_up["reads"]) / (first["reads"] - start_up["reads"]),
    }


def swaps(_bench: Bench) -> Figures:
    """The swaps of an epoch under each order, by the counts of partitions and buffer."""
    return {
        f"{count}/{buffer}": {
            name: len(make_schedule(name, count, buffer)) - 1
            for name in ("best", "beta", "hilbert")
        }
        for count, buffer in ((8, 4), (16, 4), (32, 8), (72, 16), (256, 4), (256, 56))
    }


def out_of_core(negatives: int) -> Callable[[Bench], Figures]:
    def part(bench: Bench) -> Figures:
        graph, model = _partition(bench, 100)[0], bench.work / "large-model"
        shutil.rmtree(model, ignore_errors=True)
        disk = disk_rates(bench.work)
        with kept_out_of_cache(graph, model):
            flags = {"dim": DIM, "negatives": negatives, "epochs": 1, **BUDGET}
            trained = gemb("train-embeddings", graph, out=model, **flags)
        return {
            "disk": disk,
            **pick(trained, "edges_per_second", "io_wait_seconds", "bytes_moved", *COST),
            "wait_share": trained["io_wait_seconds"] / trained["train_seconds"],
        }

    return part


def gap(bench: Bench) -> Figures:
    """Test MRR by full ranking: in memory, and with 16 partitions and a buffer of 2."""
    return {
        name: {
            "in_memory": bench.train_and_rank(bench.partition(name))["mrr"],
            "partitioned": bench.train_and_rank(bench.partition(name, 16), buffer=2)["mrr"],
        }
        for name in ("fb15k-237", "wn18rr", "codex-s")
    }


def web_gap(bench: Bench) -> Figures:
    """cnr-2000 in memory, and in a tenth of the memory that its model takes there."""
    figures, graph, model = {}, bench.work / "cnr-2000", bench.work / "model"
    edges, tenth = bench.data / "cnr-2000/edges.tsv.gz", 325_557 * 8 * DIM // 10
    for name, memory in (("in_memory", "2G"), ("a_tenth", f"{tenth >> 10}K")):
        flags = {"memory": memory, "dim": DIM, "force": True, "quiet": True}
        gemb("partition", edges, holdout=0.002, out=graph, **flags)
        trained = gemb("train-embeddings", graph, out=model, **flags)
        figures[name] = pick(trained, "partitions", "buffer", "hubs", "wall_seconds")
        figures[name] |= pick(gemb("evaluate", model, quiet=True), "mrr", "edges")
    return figures


if __name__ == "__main__":
    main(
        {
            "growth": growth,
            "tight-growth": tight_growth,
            "swaps": swaps,
            "negatives-100": out_of_core(100),
            "negatives-1000": out_of_core(1000),
            "gap": gap,
            "web-gap": web_gap,
            "kills": kills,
            "duckdb": beside_duckdb,
            "readers": readers,
            "billion": billion,
        }
    )
