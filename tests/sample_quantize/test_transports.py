"""Real servers on loopback, and real MPI."""

import json
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from pyarrow import flight

from stages.core.runtime.message import Message
from tests.fitting import MPIEXEC, wait_until
from tests.labelled import dense_features, labelled_graph, sparse_features
from tests.support import checksums, command, gemb, manifest, refusal, start
from tests.train_embeddings.typed import graph_with_features

SAMPLING = {"fanout": "4,3", "dtype": "int8"}
TRAINING = {"model": "sage", "dim": 8, "batch_size": 64, "seed": 3, "threads": 1, "device": "cpu"}


@contextmanager
def served(graph, url="grpc://127.0.0.1:0", **flags):
    Path("url").unlink(missing_ok=True)
    flags = {**SAMPLING, "address_file": "url", "json": True, "quiet": True, **flags}
    with start("sample-quantize", graph, serve=url, **flags) as process:
        try:
            wait_until(Path("url").exists)
            yield process, Path("url").read_text().strip()
        finally:
            process.kill()


@pytest.mark.parametrize(
    "features", [pytest.param(dense_features, marks=pytest.mark.slow), sparse_features]
)
def test_every_transport_gives_the_same_model(features):
    graph, flags = labelled_graph(features=features()), {**TRAINING, "epochs": 3, "patience": 2}
    local = gemb("train-embeddings", graph, out="local", **SAMPLING, **flags)
    gemb("sample-quantize", graph, epochs=3, batch_size=64, seed=3, out="batches", **SAMPLING)
    results = [gemb("train-embeddings", batches="batches", out="files", **flags)]
    with served(graph) as (server, url):
        results.append(gemb("train-embeddings", batches=url, out="sockets", **flags))
        server.terminate()
        assert json.loads(server.stdout.read())["batches"] == 12 and server.wait() == 143
    sampler = command("sample-quantize", graph, serve="mpi://", quiet=True, **SAMPLING)
    trainer = command("train-embeddings", batches="mpi://", out="memory", quiet=True, **flags)
    both = [*MPIEXEC, "-n", "1", *sampler, ":", "-n", "1", *trainer]
    assert subprocess.check_output(both, stderr=subprocess.STDOUT, timeout=120) == b""
    assert all(checksums(name) == checksums("local") for name in ("files", "sockets", "memory"))
    assert {each["bytes_received"] for each in results} == {local["bytes_received"]}
    assert "mpiexec" in refusal("train-embeddings", batches="mpi://", out="m")
    assert "--batch-size" in refusal("train-embeddings", batches="batches", batch_size=9, out="m")


@pytest.mark.slow
def test_both_servers_send_the_types():
    graph_with_features()
    gemb("train-embeddings", "graph", epochs=1, out="local", **SAMPLING, **TRAINING)
    with served("graph") as (_, url):
        gemb("train-embeddings", batches=url, epochs=1, out="sockets", **TRAINING)
    sampler = command("sample-quantize", "graph", serve="mpi://", quiet=True, **SAMPLING)
    trainer = command("train-embeddings", batches="mpi://", epochs=1, out="memory", **TRAINING)
    subprocess.run(
        [*MPIEXEC, "-n", "1", *sampler, ":", "-n", "1", *trainer], check=True, timeout=120
    )
    for name in ("sockets", "memory"):
        assert checksums(name) == checksums("local")
        assert manifest(name)["meta"]["types"] == manifest("graph")["meta"]["types"]


@pytest.mark.slow
def test_a_trainer_outlives_a_restart_of_the_server(attributed):
    graph, flags = attributed / "classes", {**TRAINING, "epochs": 150}
    with served(graph) as (_, url):
        trainer = start("train-embeddings", batches=url, checkpoint_every="0.01s", out="m", **flags)
        wait_until(Path("m/checkpoint.json").exists)
    with served(graph, url):
        err = trainer.communicate(timeout=90)[1]
        assert trainer.returncode == 0 and "waiting for the sampler" in err
    gemb("train-embeddings", graph, out="whole", **SAMPLING, **flags)
    assert checksums("m") == checksums("whole")
    assert "no answer from" in refusal(
        "train-embeddings", batches=url, timeout="1s", out="n", code=1
    )


def test_the_server_checks_each_call_and_outlives_nonsense(attributed):
    Path("token").write_text("open sesame\n")
    Path("wrong").write_text("open barley\n")
    flags = {**TRAINING, "epochs": 1, "out": "m"}
    with served(attributed / "classes", token_file="token") as (_, url):
        assert "refused the token" in refusal("train-embeddings", batches=url, **flags)
        assert "refused" in refusal("train-embeddings", batches=url, token_file="wrong", **flags)
        assert "in use" in refusal("sample-quantize", attributed / "links", serve=url)
        flags["token_file"] = "token"
        assert "another graph" in refusal(
            "train-embeddings", attributed / "links", batches=url, **flags
        )

        with socket.create_connection(("127.0.0.1", int(url.rsplit(":", 1)[1]))) as raw:
            raw.sendall(b"\xff" * 1000)
        call = flight.FlightCallOptions(10, headers=[(b"authorization", b"Bearer open sesame")])
        with flight.connect(url) as client:
            for ticket in (
                b"\x80not json",
                b"[" * 5000,
                b'{"kind": "file", "file": "train"}',
                b'{"kind": "train", "batch_size": 1000000000}',
                b'{"kind": "train", "index": 1000000000000}',
                b'{"kind": "all", "index": -1}',
                b'{"kind": "all", "fingerprint": "of another graph"}',
            ):
                packed = client.do_get(flight.Ticket(ticket), call).read_all()["bytes"].to_numpy()
                assert "refusal" in Message.unpack(packed).fields
            # More calls than the server holds at once, each dropped half way.
            for _ in range(100):
                client.do_get(flight.Ticket(b'{"kind": "all"}'), call).cancel()
        assert gemb("train-embeddings", attributed / "classes", batches=url, **flags)["epochs"] == 1


def test_tls(attributed):
    subject = ["-subj", "/CN=sampler", "-addext", "subjectAltName=IP:127.0.0.1"]
    for name in ("own", "other"):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        line = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
        subprocess.run(line, check=True, capture_output=True)
    graph, flags = attributed / "classes", {**TRAINING, "epochs": 1, "out": "m"}
    with served(graph, tls_cert="own.pem", tls_key="own.key") as (_, url):
        assert "--tls-ca" in refusal("train-embeddings", batches=url, tls_ca="other.pem", **flags)
        assert gemb("train-embeddings", batches=url, tls_ca="own.pem", **flags)["epochs"] == 1
    mixed = {"tls_cert": "own.pem", "tls_key": "other.key"}
    assert "its key" in refusal("sample-quantize", graph, serve="grpc://:0", **mixed)


@pytest.mark.parametrize(
    ("flags", "remedy"), [({"insecure": True}, "--token-file"), ({"token_file": "t"}, "--insecure")]
)
def test_other_hosts_need_a_token_and_tls(attributed, flags, remedy):
    Path("t").write_text("secret")
    url = "grpc://0.0.0.0:0"
    assert remedy in refusal("sample-quantize", attributed / "links", serve=url, **flags)


def test_the_server_stops_with_its_standard_input(attributed):
    flags = {"serve": "grpc://:0", "watch_stdin": True, "quiet": True}
    words = command("sample-quantize", attributed / "links", **flags)
    assert subprocess.run(words, input=b"", timeout=60).returncode == 0


@pytest.mark.slow
def test_a_stopped_trainer_goes_on_to_the_unbroken_model(attributed):
    graph, flags = attributed / "links", {**TRAINING, **SAMPLING, "epochs": 60}
    trainer = start("train-embeddings", graph, checkpoint_every="0.01s", out="m", **flags)
    wait_until(Path("m/checkpoint.json").exists)
    trainer.send_signal(signal.SIGKILL)
    trainer.communicate()
    for out in ("m", "whole"):
        gemb("train-embeddings", graph, out=out, **flags)
    assert trainer.returncode == -9 and checksums("m") == checksums("whole")
