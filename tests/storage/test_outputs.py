"""`--to` as an address, as JSON Lines and as standard output."""

import gc
import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stages.core.runtime.errors import StoppedError
from stages.core.runtime.job import Progress
from stages.core.runtime.locations import user_path
from stages.core.storage import uploads
from stages.core.tables.output import write_table
from tests.support import call, command, gemb, refusal


def test_objects_equal_files(s3, shared):
    for words, name in (
        (["export"], "v.npy"),
        (["export"], "v.vec"),
        (["predict", "--all", "--relation", "r0"], "top.parquet"),
    ):
        gemb(*words, shared / "model1", to=f"out/{name}")
        result = gemb(*words, shared / "model1", to=s3.signed(f"out/{name}"))
        assert s3.at(f"out/{name}") in str(result) and "madeUp" not in str(result)
    assert s3.objects() == {str(path): path.read_bytes() for path in Path("out").iterdir()}
    gemb("report", shared / "graph1", to=s3.at("r.html"))
    assert b"<html" in s3.objects()["r.html"]


@pytest.mark.parametrize("is_there", [False, True])
@pytest.mark.parametrize("denied", ["v.npy?partNumber", "v.npy?uploadId", "names.tsv"])
def test_a_failed_upload_leaves_a_matrix_and_its_names(s3, shared, denied, is_there):
    before = {"v.npy": b"old", "v.names.tsv": b"old names"} if is_there else {}
    for key, content in before.items():
        s3.put(key, content)
    s3.server.fault = lambda request: denied in request and request[0] == "P" and "deny"
    assert "check the credentials" in refusal("export", shared / "model1", to=s3.at("v.npy"))
    s3.server.fault = lambda request: None
    gc.collect()
    assert s3.objects() == before
    gemb("export", shared / "model1", to=s3.at("v.npy"))
    after = s3.objects()
    assert sorted(after) == ["v.names.tsv", "v.npy"]
    assert len(np.load(io.BytesIO(after["v.npy"]))) == after["v.names.tsv"].count(b"\n") - 1


def test_a_stopped_upload_never_appears(s3):
    class Stopped(io.BytesIO):
        def open(self, mode):
            return self

        def read(self, size):
            if self.tell():
                raise StoppedError(15)
            return super().read(size)

    with pytest.raises(StoppedError):
        uploads.upload([Stopped(b"the first part")], [user_path(s3.put("x.csv", b"old"))], [])
    gc.collect()
    assert s3.objects() == {"x.csv": b"old"}


def test_a_bad_address_to_write_is_refused(s3, shared):
    model, queries = shared / "model1", s3.put("q.csv", b"node\nn1\n")
    assert "would replace the input" in refusal("predict", model, queries=queries, to=queries)
    line = refusal("export", model, to="s3://no-such-bucket/v.parquet")
    assert "s3://no-such-bucket/v.parquet" in line and "check the address" in line


def test_json_lines_keep_every_value():
    columns = {
        'a "name"': ["=1+1", 'q"\\\n\x01', "é", None],
        "plain": ["a", "b", None, "\u2028"],
        "count": [1, -2, None, 2**60],
        "score": [0.5, float("nan"), 1e-30, float("inf")],
        "known": [True, False, None, True],
        "labels": [["x", '"'], [], None, ["y"]],
    }
    batch = pa.record_batch(columns)
    assert write_table(Path("t.ndjson"), [batch[:1], batch[1:1], batch[1:]], Progress()) == 4
    rows = [json.loads(line) for line in Path("t.ndjson").read_bytes().splitlines()]
    assert rows == pa.table(columns | {"score": [0.5, None, 1e-30, None]}).to_pylist()


def test_vectors_as_json_lines_equal_parquet(shared):
    for name in ("v.jsonl", "v.parquet"):
        gemb("export", shared / "model1", to=name)
    rows = [json.loads(line) for line in Path("v.jsonl").read_text().splitlines()]
    for row in rows:
        row["embedding"] = np.float32(row["embedding"]).tolist()
    assert rows == pq.read_table("v.parquet").to_pylist()


def test_standard_output_has_the_data_alone(shared, capfdbinary):
    words = "predict", shared / "model1", "--near", "n1"
    for kind in ("tsv", "csv", "jsonl", "parquet"):
        gemb(*words, to=f"near.{kind}")
        code, out, err = call(*words, to="-", to_format=kind, json=True, quiet=True)
        assert (code, out, json.loads(err)["to"]) == (0, "", "-")
        assert capfdbinary.readouterr().out == Path(f"near.{kind}").read_bytes()
    assert call("export", shared / "model1", to="-")[:2] == (0, "")
    table = pd.read_csv(io.BytesIO(capfdbinary.readouterr().out), sep="\t")
    assert table.shape == (200, 17) and table.columns[0] == "node"
    assert "cannot hold" in refusal(*words, to="-", to_format="vec")
    assert not list(Path().glob("-*"))


def test_a_closed_pipe_ends_the_run_in_silence(shared):
    reader, writer = os.pipe()
    os.close(reader)
    words = command("export", shared / "model1", to="-")
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
