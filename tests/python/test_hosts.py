"""`import gemb` inside a notebook, beside the user's own packages, and under mypy."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_client import KernelManager

from tests.support import ROOT

IN_A_NOTEBOOK = """
import gc, logging, os, signal, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numba, numpy, pandas, pyarrow, scipy.linalg, threadpoolctl

def state():
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return (
        dict(os.environ), os.getcwd(), sys.path[:], sys.stdout, sys.stderr, gc.get_threshold(),
        [signal.getsignal(number) for number in signal.valid_signals()], warnings.filters[:],
        logging.root.handlers[:], pools, pyarrow.cpu_count(), numpy.random.get_state()[1].tolist(),
        numpy.geterr(), [each for each in threading.enumerate() if "gemb" in each.name],
    )

def work():
    import gemb
    frame = pandas.DataFrame({"user": numpy.arange(300) % 31, "item": numpy.arange(300) % 17})
    model = gemb.train(frame, bipartite=True, dim=16, epochs=2, out="run", quiet=False)
    return model.predict(head=7, top=3, threads=1)

pyarrow.set_cpu_count(7)
before = state()
answers = ThreadPoolExecutor().submit(work).result()
assert [(old, new) for old, new in zip(before, state()) if old != new] == []
assert not {"torch", "typer", "mpi4py"} & set(sys.modules)
print("answers:", len(answers), answers["node"].type)
"""

BESIDE_STAGES = """
import sys
{first}
import gemb
assert gemb.info(sys.argv[1])["kind"] == "model"
try:
    gemb.load(sys.argv[1])
except gemb.GembError as error:
    print(error)
import stages
assert stages.MINE
"""


def test_it_works_in_a_notebook_off_the_main_thread_and_leaves_the_process_as_it_was(monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(Path.cwd()))
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    manager, shown = KernelManager(transport="ipc", ip="kernel"), []
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        reply = client.execute_interactive(IN_A_NOTEBOOK, timeout=300, output_hook=shown.append)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    text = "".join(each["content"].get("text", "") for each in shown)
    assert "epoch 2" in text and "answers: 3 int64" in text
    assert Path("run/graph/manifest.json").exists() and Path("run/model/manifest.json").exists()


def test_the_libraries_that_a_model_imports_leave_the_environment_alone(shared, monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    code = (
        "import gemb, os, sys; before = dict(os.environ); gemb.load(sys.argv[1]).vectors('n1'); "
        "assert 'threadpoolctl' in sys.modules and os.environ == before"
    )
    subprocess.run([sys.executable, "-c", code, shared / "model1"], check=True, timeout=120)


@pytest.mark.parametrize("first", ["import stages", ""])
def test_beside_a_users_stages_commands_work_and_load_names_the_clash(shared, first):
    Path("stages").mkdir()
    Path("stages/__init__.py").write_text("MINE = True")
    words = [sys.executable, "-c", BESIDE_STAGES.format(first=first), shared / "model1"]
    said = subprocess.run(words, check=True, capture_output=True, text=True, timeout=120).stdout
    assert f"{Path('stages/__init__.py').absolute()} has that name too" in said


@pytest.mark.slow
def test_mypy_sees_the_keywords():
    lines = [
        "import gemb, polars",
        "model = gemb.train(polars.DataFrame(), head='user', n3=0.1, columns=['head', 'tail'])",
        "model.predict(head=[7, 8], top=gemb.evaluate(model, min={'mrr': 0.1})['edges'])",
        "gemb.partition('e.tsv', out='g', holdot=0.1)",
        "gemb.load('m').predict(top='ten')",
    ]
    Path("user.py").write_text("\n".join(lines))
    words = [sys.executable, "-m", "mypy", "--follow-imports=silent", "user.py"]
    env = os.environ | {"MYPYPATH": str(ROOT)}
    said = subprocess.run(words, capture_output=True, text=True, env=env, check=False).stdout
    assert [line.split(":")[1] for line in said.splitlines() if ": error:" in line] == ["4", "5"]
