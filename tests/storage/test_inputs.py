"""Each input gives from an address what it gives from a file."""

import gzip
import io
import socket
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.core.runtime import downloads
from stages.core.runtime.errors import GembError
from stages.core.runtime.locations import user_path, without_credentials
from stages.core.tables import paths
from tests.support import call, checksums, command, gemb, manifest, refusal

EDGES = "head,tail\n" + "".join(f"n{i},n{(i * 7 + 1) % 20}\n" for i in range(20))
ROWS = "".join(f"{i % 2} 1:{i % 2 + i / 100} 2:{i % 3}\n" for i in range(60))
FILES = {
    "e.csv": EDGES,
    "v.csv": "head,tail\nn0,n5\n",
    "nodes.csv": "node,name\n" + "".join(f"n{i},Name {i}\n" for i in range(20)),
    "x.csv": "node,a,b\n" + "".join(f"n{i},{i}.5,1\n" for i in range(20)),
    "labels.csv": "node,label\n" + "".join(f"n{i},c{i % 2}\n" for i in range(20)),
    "q.csv": "node\nn1\nn2\n",
    "new.csv": "head,relation,tail\nfresh,r0,n1\nn1,r0,n2\n",
    "rows.svm": ROWS,
}


@pytest.fixture
def files(s3):
    for name, text in FILES.items():
        Path(name).write_text(text)
        s3.put(name, text)


def both(s3, *words):
    """The words with each @FILE as a path, and as an address with credentials and options."""
    parts = [str(word).partition("@") for word in words]
    return (
        [before + name for before, _, name in parts],
        [before + (name and s3.signed(name)) for before, _, name in parts],
    )


def leaks(*texts):
    stored = [each.read_text("latin1") for each in Path().rglob("*") if each.is_file()]
    return [text for text in (*texts, *stored) if "MADEUP" in text or "madeUp" in text]


@pytest.mark.parametrize(
    "words",
    [
        "@e.csv --valid @v.csv --features @x.csv --labels @labels.csv",
        "@e.csv --nodes item=@nodes.csv",
        "--edges a:r:b=@e.csv --test a:r:b=@v.csv --nodes a=@nodes.csv",
    ],
)
def test_partition_reads_addresses(s3, files, words):
    local, remote = both(s3, *words.split())
    gemb("partition", *local, out="local")
    code, out, err = call("partition", *remote, out="remote")
    assert code == 0, err
    assert checksums("remote") == checksums("local")
    assert not leaks(out, err)


def test_a_matrix_is_read(s3):
    Path("e.csv").write_text("head,tail\n0,1\n1,2\n2,3\n")
    np.save("x.npy", np.arange(8, dtype=np.float32).reshape(4, 2))
    gemb("partition", "e.csv", features="x.npy", out="local")
    gemb("partition", "e.csv", features=s3.put("x.npy", Path("x.npy")), out="remote")
    assert checksums("remote") == checksums("local")


@pytest.mark.parametrize(
    "words",
    [
        "predict --queries @q.csv",
        "predict --edges @new.csv",
        "predict --head n1 --relation r0 --exclude-edges @new.csv",
        "predict --head fresh --relation r0 --with-edges @new.csv",
        "embed --edges @new.csv",
    ],
)
def test_questions_are_read_from_addresses(s3, files, shared, words):
    name, *rest = words.split()
    for each, to in zip(both(s3, *rest), ("local.tsv", "remote.tsv"), strict=True):
        gemb(name, shared / "model1", *each, to=to)
    assert Path("remote.tsv").read_text() == Path("local.tsv").read_text()


def test_training_starts_from_an_object(s3, shared):
    gemb("export", shared / "model1", to="v.parquet")
    s3.put("v.parquet", Path("v.parquet"))
    for init, out in (("v.parquet", "local"), (s3.signed("v.parquet"), "remote")):
        gemb("train-embeddings", shared / "graph1", init=init, epochs=1, out=out)
    assert checksums("remote") == checksums("local")
    assert not leaks()


@pytest.mark.slow
def test_ranks_fit_an_object(s3, files):
    words = command("optimize-qn", s3.signed("rows.svm"), workers=2, out="fit")
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    gemb("predict", "fit", data=s3.at("rows.svm"), to="p.parquet")
    assert list(pd.read_parquet("p.parquet").prediction.astype(int)) == [0, 1] * 30
    assert not leaks(done.stdout, done.stderr)


def test_a_prefix_is_read_like_a_folder(s3):
    table = pd.read_csv(io.StringIO(EDGES))
    for relation, rows in (("likes", table[:12]), ("is%20near", table[12:])):
        (folder := Path(f"log/relation={relation}")).mkdir(parents=True)
        rows.to_parquet(folder / "0.parquet", index=False)
        s3.put(f"{folder}/0.parquet", folder / "0.parquet")
    s3.put("log/_SUCCESS", b"done")
    s3.put("log-old/0.csv", b"a,b\n")
    gemb("partition", "log", out="local")
    assert gemb("partition", s3.at("log/") + s3.options, out="remote")["relations"] == 2
    assert checksums("remote") == checksums("local")
    s3.put("log/_delta_log/0.json", b"{}")
    assert "Delta" in refusal("partition", s3.at("log"), out="remote")
    assert "Delta" in refusal("partition", s3.at("log/relation=likes"), out="remote")


def test_an_object_of_the_same_size_and_second_is_read_again(s3):
    address = s3.put("e.csv.gz", gzip.compress(EDGES.encode(), 0))
    assert not gemb("partition", address, out="g")["reused"]
    assert gemb("partition", address, out="g")["reused"]
    s3.put("e.csv.gz", gzip.compress(EDGES.replace("n3,", "n4,").encode(), 0))
    assert not gemb("partition", address, out="g")["reused"]


def test_an_object_is_read_in_large_parts_of_one_version(s3, monkeypatch):
    monkeypatch.setattr(downloads, "REQUEST_BYTES", 1000)
    path = user_path(s3.put("big", b"a\n" * 1500))
    s3.server.requests.clear()
    assert list(path.open()) == [b"a\n"] * 1500
    assert sum(each.startswith("GET") for each in s3.server.requests) == 3
    (stream := path.open()).read(10)
    s3.put("big", b"b\n" * 1500)
    with pytest.raises(GembError, match="replaced as it was read"):
        stream.read()


def test_a_large_parquet_object_is_read_by_column(s3, monkeypatch):
    monkeypatch.setattr(paths, "REQUEST_BYTES", 0)
    monkeypatch.setattr(downloads, "_JUMP_BYTES", 100)
    pd.read_csv(io.StringIO(EDGES)).to_parquet("e.parquet")
    address = s3.put("e.parquet", Path("e.parquet"))
    gemb("partition", "e.parquet", out="local")
    gemb("partition", address, out="remote")
    assert checksums("remote") == checksums("local")
    s3.server.fault = lambda request: request.startswith("GET") and "deny"
    line = refusal("partition", address, out="g")
    assert address in line and "check the credentials" in line and not leaks(line)


def test_missing_and_denied_objects_leave_the_graph(s3, files):
    gemb("partition", "e.csv", out="g")
    before = manifest(Path("g"))
    for address in (s3.at("none.csv"), "s3://no-such-bucket/e.csv"):
        assert f"{address} does not exist" in refusal("partition", address, out="g")
    for method in ("HEAD", "GET"):
        s3.server.fault = lambda request, method=method: request.startswith(method) and "deny"
        line = refusal("partition", s3.signed("e.csv"), out="g")
        assert s3.at("e.csv") in line and "check the credentials" in line and not leaks(line)
    assert manifest(Path("g")) == before


def test_a_short_answer_is_no_end_of_file(s3, files):
    s3.server.fault = lambda request: request.startswith("GET") and "shorten"
    line = refusal("partition", s3.at("e.csv"), out="g", code=1)
    assert f"{s3.at('e.csv')}, from byte 0" in line and "run the same command again" in line


@pytest.mark.slow
def test_a_cut_off_read_and_a_dead_endpoint_get_one_line(s3, files):
    s3.server.fault = lambda request: request.startswith("GET") and "cut"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"?endpoint_override=127.0.0.1:{closed.getsockname()[1]}&scheme=http"
        # Together, since Arrow tries each again for some seconds.
        words = [
            command("partition", s3.at("e.csv") + options, out=f"g{at}", quiet=True)
            for at, options in enumerate(("", dead))
        ]
        runs = [subprocess.Popen(each, stderr=subprocess.PIPE, text=True) for each in words]
        for run in runs:
            (line,) = run.communicate()[1].splitlines()
            assert run.returncode in (1, 2)
            assert s3.at("e.csv") in line and "run the same command again" in line
    assert not list(Path().glob("g*/manifest.json"))


def test_the_keys_in_an_address_sign_its_requests(s3, files):
    gemb("fingerprint", s3.signed("e.csv").replace("MADEUPKEYID", "OTHERKEY"))
    assert "Credential=OTHERKEY/" in s3.server.signer


def test_artifacts_stay_on_a_disk(s3, files):
    for words in (
        ["partition", "e.csv", "--out", s3.signed("g")],
        ["partition", "e.csv", "--out", "g", "--temp-dir", s3.at("t")],
        ["evaluate", s3.signed("model")],
        ["optimize-qn", s3.put("model/manifest.json", b"{}").rpartition("/")[0], "--out", "f"],
    ):
        line = refusal(*words)
        assert "local or shared disk" in line and not leaks(line)
    assert "two slashes" in refusal("partition", "e.csv", out=Path(s3.at("g")))
    assert not Path("s3:").exists()
    gemb("partition", Path("e.csv").absolute().as_uri(), out=Path("a g").absolute().as_uri())
    assert Path("a g/manifest.json").exists()


def test_no_refusal_shows_a_credential(s3):
    for words in (
        ["https://me:madeUp@127.0.0.1/e.csv?sig=madeUp"],
        [s3.signed("e.csv") + "&token=madeUpToo"],
        ["--edges", "a:b=" + s3.signed("e.csv")],
    ):
        assert not leaks(refusal("partition", *words, out="g"))
    assert not leaks(refusal("info", "g", s3.signed("e.csv")))
    assert not leaks(refusal("export", "m", "--to", s3.signed("a"), "--to", s3.signed("b")))


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("s3://KEY:12/a@b@bucket/to@x.csv?region=r", "s3://bucket/to@x.csv?region=r"),
        ("a:r:b=s3://KEY:SECRET@bucket/day=1", "a:r:b=s3://bucket/day=1"),
        ("abfs://box:SECRET@account/x?sv=1&sig=SECRET", "abfs://box@account/x"),
        ("hdfs://host:8020/to@x.csv", "hdfs://host:8020/to@x.csv"),
    ],
)
def test_an_address_is_shown_without_credentials(given, shown):
    assert without_credentials(given) == shown
