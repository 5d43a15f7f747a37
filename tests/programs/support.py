"""Starting programs on loopback, and talking to them."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from http.server import ThreadingHTTPServer
from pathlib import Path

import boto3
import duckdb

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
RELEASES = sorted((ROOT / "tests/released").iterdir())
LAST_RELEASE = RELEASES[-1]
BINARIES = Path(os.environ.get("EVENKEEL_BINARIES", ROOT / "target/debug"))
EVENKEEL = BINARIES / "evenkeel"

# Nothing is inherited that could lead to a real account.
ENV = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
    "AWS_ACCESS_KEY_ID": "local",
    "AWS_SECRET_ACCESS_KEY": "local",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "SAM_CLI_TELEMETRY": "0",
    "NO_PROXY": "*",
}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def data_file(name):
    return Path(os.environ["EVENKEEL_DATA"]) / name


def last_release(part):
    """Its `source` or its `programs`, which `scripts/check-compat` provides."""
    return Path(os.environ["EVENKEEL_RELEASE"]) / part


def aws_client(service, endpoint):
    return boto3.Session("local", "local", None, "us-east-1").client(service, endpoint_url=endpoint)


def archive_views(folder, devices):
    """DuckDB with the documented views of a data folder."""
    database = duckdb.connect()
    database.sql(f"SET VARIABLE archive = '{folder}/buckets/archive'; SET VARIABLE devices = '{devices}'")
    database.sql((ROOT / "infra/duckdb.sql").read_text())
    return database


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(probe, seconds=90):
    """The first true thing that `probe` returns."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting at line {probe.__code__.co_firstlineno}"
        time.sleep(0.1)
    return result


def run(*command, status=0, env=ENV, **options):
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@contextlib.contextmanager
def running(*command, env=ENV, **options):
    """A process in a group of its own, which is ended afterwards with all that it started."""
    process = subprocess.Popen(list(map(str, command)), env=env, start_new_session=True, text=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def serving(handler):
    """An HTTP server in a thread, with its address as `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Api:
    def __init__(self, url, process=None):
        self.url = url
        self.process = process

    def send(self, method, path, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers or {}, method=method)
        try:
            with DIRECT.open(request, timeout=60) as reply:
                return reply.status, json.loads(reply.read() or "null")
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    def call(self, method, path, body=None):
        status, answer = self.send(method, path, body)
        assert status < 300, answer
        return answer

    def all(self, path):
        items, cursor = [], ""
        while cursor is not None:
            page = self.call("GET", f"{path}{'&' if '?' in path else '?'}limit=1000&cursor={cursor}")
            items, cursor = items + page["items"], page["next"]
        return items


@contextlib.contextmanager
def dev(folder, *flags):
    with running(EVENKEEL, "dev", "--port", 0, "--data-dir", folder, *flags, stdout=subprocess.PIPE) as process:
        yield Api(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline()).group(), process)


@contextlib.contextmanager
def influxdb_server(folder):
    """InfluxDB 1.6, as its address."""
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with running(ROOT / "scripts/servers", "influxdb", folder, port, **quiet):
        eventually(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"
