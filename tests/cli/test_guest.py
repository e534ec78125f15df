"""gemb as a guest: beside the user's own packages, and inside the user's own process."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from setuptools import find_namespace_packages

from tests.fitting import classification, write_libsvm
from tests.support import ROOT, gemb

STAGES_ON_A_THREAD = """
import os, signal, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numba, pyarrow, scipy.linalg, threadpoolctl

def state():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), pyarrow.cpu_count(), pools, handlers, numba.config.CACHE_DIR

def run(graph, model):
    from stages.core.runtime.job import Job
    from stages.export.stage import ExportOptions, export
    from stages.order.stage import OrderOptions, order
    from stages.report.stage import report
    from stages.sample_quantize.options import SampleOptions, ServeOptions
    from stages.sample_quantize.stage import sample_quantize

    order(graph, Path("order"), OrderOptions(), Job(1))
    export(model, Path("v.npy"), ExportOptions(), Job(1))
    report([Path("order")], [], None, Path("r.html"), Job(1))
    sample_quantize(graph, Path("b"), ServeOptions(), SampleOptions(epochs=1), Job(1))
    job = Job(1)
    server = ServeOptions("grpc://127.0.0.1:0", announce=lambda url: job.stop.request())
    return sample_quantize(graph, None, server, SampleOptions(), job)

pyarrow.set_cpu_count(7)
before = state()
assert ThreadPoolExecutor().submit(run, *map(Path, sys.argv[1:])).result()["batches"] == 0
assert state() == before
"""


def test_stages_run_off_the_main_thread_and_leave_the_process_as_it_was(shared, attributed):
    words = [sys.executable, "-c", STAGES_ON_A_THREAD, attributed / "links", shared / "model1"]
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    subprocess.run(words, check=True, timeout=120, env=env)
    assert gemb("info", "b")["epochs"] == 1


@pytest.mark.slow
def test_the_users_own_packages_do_not_hide_ours():
    for name in ("stages", "recipes"):
        Path(name).mkdir()
        Path(name, "__init__.py").write_text("raise SystemExit('the package of the user')")
    path = os.pathsep.join(filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")]))
    program, env = Path(sys.executable).with_name("gemb"), os.environ | {"PYTHONPATH": path}
    data = write_libsvm("data.svm", *classification(40, 2))
    for line in ("recipes --to mk", f"optimize-qn {data} --workers 2 --out fit"):
        subprocess.run([program, *line.split(), "--quiet"], env=env, check=True, timeout=120)
    assert Path("mk/embed.mk").exists() and gemb("info", "fit")["workers"] == 2


def test_the_wheel_holds_the_program_and_no_benchmarks():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packages = find_namespace_packages(ROOT, **settings["packages"]["find"])
    tops = {name.partition(".")[0] for name in packages}
    assert tops == {"gemb", "gemb_cli", "stages", "recipes", "sample_data"}
    assert not list((ROOT / "recipes").rglob("*.py"))
