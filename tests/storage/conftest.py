"""An S3 server on loopback, behind a layer that logs requests and makes them fail."""

import logging
import os
import threading
import uuid

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

KEY, SECRET = "MADEUPKEYID", "madeUp/Secret+Key"


class Server:
    def __init__(self):
        self.app, self.requests = DomainDispatcherApplication(create_backend_app), []
        # Given "METHOD /path?query", it may return "deny", "cut" or "shorten".
        self.fault = lambda request: None

    def __call__(self, environ, start):
        request = "{REQUEST_METHOD} {PATH_INFO}?{QUERY_STRING}".format(**environ)
        self.requests.append(request)
        self.signer = environ.get("HTTP_AUTHORIZATION", "")
        fault = self.fault(request)
        if fault == "deny":
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start("403 Forbidden", [("Content-Type", "application/xml")])
            said = f"<Error><Code>AccessDenied</Code><Message>Not for {KEY}</Message></Error>"
            return [said.encode()]
        if fault == "shorten":
            start("206 Partial Content", [("Content-Length", "10")])
            return [b"head,tail\n"]
        body = b"".join(self.app(environ, start))
        return [body[: len(body) // 2] if fault == "cut" else body]


class Bucket:
    def __init__(self, server, client):
        self.server, self.client, self.name = server, client, uuid.uuid4().hex
        self.options = f"?endpoint_override=127.0.0.1:{server.port}&scheme=http"
        client.create_bucket(Bucket=self.name)

    def at(self, key):
        return f"s3://{self.name}/{key}"

    def signed(self, key):
        return f"s3://{KEY}:{SECRET}@{self.name}/{key}{self.options}"

    def put(self, key, content):
        body = content.read_bytes() if hasattr(content, "read_bytes") else content
        self.client.put_object(Bucket=self.name, Key=key, Body=body)
        return self.at(key)

    def objects(self):
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        keys = [each["Key"] for each in listed if not each["Key"].endswith("/")]
        return {
            key: self.client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys
        }


@pytest.fixture(scope="session")
def _server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listener = make_server("127.0.0.1", 0, server := Server(), threaded=True)
    server.port = listener.server_port
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    yield server
    listener.shutdown()


@pytest.fixture
def s3(_server, monkeypatch):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{_server.port}",
        "EC2_METADATA_DISABLED": "true",
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    _server.fault = lambda request: None
    return Bucket(_server, boto3.client("s3", endpoint_url=settings["ENDPOINT_URL"]))
