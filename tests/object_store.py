"""S3 on loopback: moto's server, which counts what it is asked for and fails on request.

A test file takes the fixture with `from object_store import s3  # noqa: F401`.
"""

import os
import threading
from dataclasses import dataclass

import fsspec
import pytest


@dataclass
class Request:
    method: str
    key: str  # empty for a listing
    query: str
    range: str | None
    sent_bytes: int = 0


class Store:
    url = "s3://bucket/"

    def __init__(self, app):
        self.app = app
        self.client = None  # boto3's, which leaves s3fs and its caches alone
        self.requests = []
        self.failures = []
        self.lock = threading.Lock()

    def put(self, key, content, **headers):
        self.client.put_object(Bucket="bucket", Key=key, Body=content, **headers)
        return self.url + key

    def contents(self):
        listing = self.client.list_objects_v2(Bucket="bucket").get("Contents", [])
        keys = [entry["Key"] for entry in listing]
        return {key: self.client.get_object(Bucket="bucket", Key=key)["Body"].read() for key in keys}

    def downloads(self):
        """The GETs of objects since `requests.clear()`."""
        return [request for request in self.requests if request.method == "GET" and request.key]

    def fetched_bytes(self):
        return sum(request.sent_bytes for request in self.downloads())

    def fail(self, method, times=1, *, after=0, status="503 Slow Down", code="SlowDown"):
        """Of the next requests of that method for an object, `after` pass, and then so many fail."""
        self.failures += [(method, None, None)] * after + [(method, status, code)] * times

    def __call__(self, environ, start_response):
        key = environ["PATH_INFO"].removeprefix("/bucket").removeprefix("/")
        request = Request(environ["REQUEST_METHOD"], key, environ["QUERY_STRING"], environ.get("HTTP_RANGE"))
        status = code = None
        with self.lock:
            self.requests.append(request)
            if key and self.failures and self.failures[0][0] == request.method:
                _, status, code = self.failures.pop(0)
        if status:
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response(status, [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code><Message>{status}</Message></Error>".encode()]
        body = b"".join(self.app(environ, start_response))
        request.sent_bytes = len(body)
        return [body]


@pytest.fixture
def s3(monkeypatch):
    """An empty bucket at `s3.url`, which child processes reach too."""
    import boto3
    from moto.moto_server.werkzeug_app import create_backend_app
    from moto.s3.models import s3_backends
    from werkzeug.serving import WSGIRequestHandler, make_server

    class Quiet(WSGIRequestHandler):
        def log(self, *arguments):
            pass

    store = Store(create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, store, threaded=True, request_handler=Quiet)
    endpoint = f"http://127.0.0.1:{server.server_port}"
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_S3")):
            monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        store.client = boto3.Session().client("s3", endpoint_url=endpoint)
        store.client.create_bucket(Bucket="bucket")
        store.requests.clear()
        yield store
    finally:
        server.shutdown()
        thread.join()
        for protocol in "s3", "simplecache", "filecache", "blockcache":  # or they would keep this server
            fsspec.get_filesystem_class(protocol).clear_instance_cache()
        for account in s3_backends.values():
            account.reset()
