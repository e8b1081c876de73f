"""Servers on this machine's loopback address: a web server of our own, and SeaweedFS as a real S3 server."""

import base64
import contextlib
import hashlib
import http.client
import http.server
import json
import os
import random
import re
import shutil
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

import boto3
import pytest
from botocore.config import Config

from bioimageflow_nb.sources.remote import server as requests_module
from tests.ports import free_port

HOST = "127.0.0.1"
KEY_ID, SECRET = "dummy-key-id", "dummy-SESAME-key"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        site = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.requests.append((self.command, unquote(self.path)))
        fault = site.fault(self)
        status, headers, data = (fault, {}, b"") if isinstance(fault, int) else site.reply(self, body)
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(data), "Date": self.date_time_string()} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)
        self.close_connection = fault == "cut"

    do_GET = do_HEAD = do_PUT = do_DELETE = answer


class Site(http.server.ThreadingHTTPServer):
    """`fault` may give a status to answer with, or "cut" to break off the reply."""

    request_queue_size = 128

    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.url, self.requests, self.fault = f"http://{HOST}:{self.server_port}", [], lambda request: None

    def fail_a_fifth(self):
        """Returns the list of the requests that get a 503."""
        dice, failed = random.Random(0), []
        self.fault = lambda request: (failed.append(request.path) or 503) if dice.random() < 0.2 else None
        return failed

    def chunks_read(self):
        return [path for method, path in self.requests if method == "GET" and "/c/" in path.partition("?")[0]]

    def handle_error(self, request, address):
        """A client may hang up."""


class WebSite(Site):
    """Serves `root`. `says` is "etag", "time" or nothing, and `missing` the status for a file that is not there."""

    says, missing, knows_ranges = "etag", 404, True

    def lock(self):
        """Ask for a login and a token and, like a signed link, take only GET. Gives what makes a URL of a name."""
        login = "Basic " + base64.b64encode(b"ada:SESAME-login").decode()

        def fault(request):
            is_let_in = request.headers["Authorization"] == login and request.path.endswith("?token=SESAME%2Fquery")
            return None if is_let_in and request.command == "GET" else 403

        self.fault, self.missing = fault, 403
        return lambda name: f"{self.url.replace('//', '//ada:SESAME-login@')}/{name}?token=SESAME%2Fquery"

    def reply(self, request, _):
        path = self.root / unquote(urlsplit(request.path).path).lstrip("/")
        if not path.is_file():
            return self.missing, {}, b""
        data = path.read_bytes()
        headers = {
            "etag": {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'},
            "time": {"Last-Modified": request.date_time_string(path.stat().st_mtime)},
        }.get(self.says, {})
        if not (self.knows_ranges and (span := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", "")))):
            return 200, headers, data
        start = int(span[1]) if span[1] else len(data) - int(span[2])
        stop = int(span[2]) + 1 if span[1] and span[2] else len(data)
        return 206, headers | {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}, data[start:stop]


class Bucket(Site):
    """A new bucket, behind a relay that counts the requests and can spoil them."""

    def reply(self, request, body):
        headers = dict(request.headers)
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            connection.request(request.command, request.path, body, headers)
            reply = connection.getresponse()
            kept = {name: value for name, value in reply.getheaders() if name.lower() != "transfer-encoding"}
            return reply.status, kept, reply.read()

    def put(self, path, key):
        """A file or a folder. Returns its URL."""
        for file in [path] if path.is_file() else filter(os.path.isfile, path.rglob("*")):
            name = "/".join([key, *file.relative_to(path).parts])
            self.client.put_object(Bucket=self.name, Key=name, Body=file.read_bytes())
        return f"s3://{self.name}/{key}"

    def contents(self):
        found = self.client.list_objects_v2(Bucket=self.name).get("Contents", ())
        return {each["Key"]: self.client.get_object(Bucket=self.name, Key=each["Key"])["Body"].read() for each in found}


@contextlib.contextmanager
def serving(site):
    with site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture(scope="package", autouse=True)
def no_cloud():
    """No client can reach a cloud, a proxy or an instance's metadata, nor find the user's own keys."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as nobody:
        nobody.bind((HOST, 0))
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{nobody.getsockname()[1]}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "NETRC"], os.devnull),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], HOST),
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        patch.setattr(requests_module, "WAITS", (0.001,) * len(requests_module.WAITS))
        yield


@pytest.fixture
def web(tmp_path):
    with serving(WebSite()) as site:
        (root := tmp_path / "site").mkdir()
        site.root = root
        yield site


@pytest.fixture(scope="package")
def seaweed(require, no_cloud, tmp_path_factory):
    """The port of its S3 service, and a client."""
    require(shutil.which("weed"), "SeaweedFS (weed) is not on PATH")
    folder = tmp_path_factory.mktemp("seaweed")
    user = {"name": "test", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}]}
    identities = [user | {"actions": ["Admin"]}, {"name": "anonymous", "actions": ["Read"]}]  # It may not list.
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in names}
    options = ports | {
        **dict.fromkeys(["ip", "ip.bind", "s3.ip.bind"], HOST),
        "dir": ".",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 1000,
        "volume.minFreeSpace": "1MiB",
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
    }
    command = ["weed", "-logtostderr", "server", *(f"-{name}={value}" for name, value in options.items())]
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    client = boto3.Session().client("s3", endpoint_url=f"http://{HOST}:{ports['s3.port']}", config=config)
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + 90
            while not is_ready(client):
                assert process.poll() is None, (folder / "log").read_text()
                assert time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.2)
            yield ports["s3.port"], client
        finally:
            process.kill()
            for port in ports.values():
                for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    leftover.unlink()


def is_ready(client):
    with contextlib.suppress(Exception):
        client.create_bucket(Bucket=(name := uuid.uuid4().hex))
        return client.put_object(Bucket=name, Key="ready", Body=b"yes")
    return False


@pytest.fixture
def bucket(seaweed, monkeypatch):
    with serving(Bucket()) as site:
        (site.port, site.client), site.name = seaweed, uuid.uuid4().hex
        site.client.create_bucket(Bucket=site.name)
        site.s3 = f"s3://{site.name}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
        yield site
