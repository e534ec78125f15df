"""`make bench-scale`: graphs larger than the memory that gemb is given."""

import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Bench, Figures, gemb, main, pick, steady_rate
from benchmarks.kills import kills
from benchmarks.page_cache import disk_rates, kept_out_of_cache
from benchmarks.planted import write_planted_graph
from stages.core.graph.graph import Graph
from stages.core.graph.layout import MAX_PARTITIONS, Layout
from stages.core.planning.budget import BufferPlan
from stages.core.planning.schedule import beta_swaps, make_schedule

DIM, MEMORY = 100, 2 << 30
BUDGET = {"memory": f"{MEMORY >> 30}G"}
COST = ("wall_seconds", "peak_mib")
PLAIN_PEER = {"typed": False, "dimension": DIM, "num_batch_negs": 0, "partitions": 8}


def _edges(bench: Bench, millions: float) -> Path:
    """Five edges a node."""
    path = bench.work / f"planted-{millions}.tsv"
    if not path.exists():
        write_planted_graph(path, round(millions * 200_000), round(millions * 1_000_000))
    return path


def _partition(bench: Bench, millions: float, **flags: object) -> tuple[Path, Figures]:
    out = bench.work / f"planted-{millions}-{flags.get('partitions', 'auto')}"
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


def peer_import(bench: Bench) -> Figures:
    """A small file, since the peer would take over half an hour for 10 million edges."""
    edges = _edges(bench, 0.3)
    theirs = bench.pbg("import", bench.work / "peer", PLAIN_PEER, edges)["wall_seconds"]
    ours = _partition(bench, 0.3, partitions=8, force=True)[1]["wall_seconds"]
    return {"peer_seconds": theirs, "gemb_seconds": ours, "ratio": theirs / ours}


def peer_training(bench: Bench) -> Figures:
    """About a third of an epoch of 10 million edges in 8 partitions, with 1,000 negatives."""
    folder, order, graph = (bench.work / name for name in ("peer", "order", "directed"))
    gemb("partition", _edges(bench, 10), partitions=8, out=graph)
    bench.pbg("adopt", folder, PLAIN_PEER, graph)
    theirs = steady_rate(bench.pbg("train", folder, {**PLAIN_PEER, "buckets": 20})["buckets"])
    # The peer holds two partitions. Both budgets give one accumulator a row, as the peer has.
    gemb("order", graph, buffer=2, out=order)
    flags = {"model": "dot", "dim": DIM, "negatives": 1000, "max_time": "35s", "force": True}
    swapped, whole = (
        gemb("train-embeddings", graph, out=bench.work / "model", **flags, **budget)
        for budget in ({"order": order, "memory": "400M"}, {"memory": "1200M"})
    )
    return {
        "peer_edges_per_second": theirs,
        "partitioned": pick(swapped, "edges_per_second", "swaps"),
        "in_memory": pick(whole, "edges_per_second", "swaps"),
        "over_peer": swapped["edges_per_second"] / theirs,
        "over_in_memory": swapped["edges_per_second"] / whole["edges_per_second"],
    }


def plan(bench: Bench) -> Figures:
    graph = _partition(bench, 100)[0]
    order = gemb("order", graph, out=bench.work / "order", force=True, **BUDGET)
    sides = Graph.open(graph).layout.sizes
    with_four = (
        BufferPlan(Layout(sides, count), DIM, 4, False) for count in range(5, MAX_PARTITIONS)
    )
    beta = next(each for each in with_four if each.fits(MEMORY))
    beta_bytes = beta.bytes_moved(beta_swaps(beta.layout.partitions, 4))
    return {
        "order": pick(order, "partitions", "buffer", "swaps", "bytes_per_epoch", *COST),
        "beta_with_4": {"partitions": beta.layout.partitions, "bytes_per_epoch": beta_bytes},
        "ratio": order["bytes_per_epoch"] / beta_bytes,
        "swaps": {
            f"{count}/{buffer}": {
                name: len(make_schedule(name, count, buffer)) - 1
                for name in ("best", "beta", "hilbert")
            }
            for count, buffer in ((8, 4), (16, 4), (32, 8), (72, 16), (256, 4), (256, 56))
        },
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


def readers(bench: Bench) -> Figures:
    """The stages that read the model which the part before left."""
    graph, model = _partition(bench, 100)[0], bench.work / "large-model"
    exported = bench.work / "vectors.parquet"
    with _edges(bench, 100).open() as edges:
        node = edges.readline().split()[0]
    figures = {
        "evaluate": pick(gemb("evaluate", model, graph=graph, **BUDGET), "mrr", "protocol", *COST),
        "export": pick(gemb("export", model, to=exported, **BUDGET), *COST),
        "predict": pick(gemb("predict", model, head=node, graph=graph, **BUDGET), *COST),
    }
    exported.unlink()
    return figures


def gap(bench: Bench) -> Figures:
    """Test MRR by full ranking: in memory, and with 16 partitions and a buffer of 4."""
    figures = {}
    for name in ("fb15k-237", "wn18rr", "planted"):
        flags: Figures = {"dim": 64, "negatives": 128} if name == "planted" else {}
        graphs = [
            _partition(bench, 5, partitions=count)[0] if flags else bench.partition(name, count)
            for count in (1, 16)
        ]
        figures[name] = {
            "in_memory": bench.train_and_rank(graphs[0], **flags)["mrr"],
            "partitioned": bench.train_and_rank(graphs[1], buffer=4, **flags)["mrr"],
        }
    return figures


if __name__ == "__main__":
    main(
        {
            "growth": growth,
            "tight-growth": tight_growth,
            "peer-import": peer_import,
            "peer-training": peer_training,
            "plan": plan,
            "negatives-100": out_of_core(100),
            "negatives-1000": out_of_core(1000),
            "readers": readers,
            "gap": gap,
            "kills": kills,
        }
    )
