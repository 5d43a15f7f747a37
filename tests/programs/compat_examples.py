"""The shell examples in the last release's docs, on today's programs. `scripts/check-compat` runs this."""

import gzip
import json
import re

import pytest
from support import BINARIES, ENV, dev, last_release, run

SOURCE = last_release("source")
# These build or start the programs, or need AWS or Docker.
CANNOT_RUN = re.compile(r"cargo (install|test)|scripts/|docker")
# By itself, curl takes a refusal for a success. `cargo run --` is how the README calls the command.
PRELUDE = 'curl() { command curl --fail "$@"; }\ncargo() { evenkeel "${@:3}"; }\n'


def examples(page):
    return [it for it in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL) if not CANNOT_RUN.search(it)]


PAGES = [page for page in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))] if examples(page)]


def test_the_examples_are_found():
    assert sum(len(examples(page)) for page in PAGES) >= 25


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_s_examples_run_in_order(page, tmp_path):
    # What the pages take for granted.
    for name in ("boiler.csv", "corrected.csv"):
        (tmp_path / name).write_text("time,celsius\n2026-01-01T09:30:00Z,20\n")
    (tmp_path / "2026-01.csv.gz").write_bytes(gzip.compress(b"time,meter,kwh\n2026-01-01T09:00:00Z,m1,5\n"))
    with dev(tmp_path / "data") as api:
        api.call("PUT", "/v1/users/ann/devices/boiler")
        connection = api.call("GET", "/_local/connection")
        env = ENV | {
            "PATH": f"{BINARIES}:{ENV['PATH']}",
            "EVENKEEL_URL": api.url,
            "SETTINGS": json.dumps(connection["variables"]),
            "AWS_ENDPOINT_URL": connection["s3_endpoint"],
            "AWS_ENDPOINT_URL_DYNAMODB": connection["dynamodb_endpoint"],
        }
        script = PRELUDE + "".join(examples(page)).replace("http://127.0.0.1:3000", api.url)
        run("bash", "-euxo", "pipefail", "-c", script, env=env, cwd=tmp_path, input="y\n")
