"""Records what a release stores and promises, for later releases to be tested against.

    EVENKEEL_BINARIES=<the release's binaries> python tests/programs/freeze.py <its source> tests/released/format-N

It is run once for each release, and needs what `.ci/run` installs.
"""

import contextlib
import json
import shutil
import signal
import sqlite3
import sys
import tarfile
import tempfile
import time
import urllib.parse
from datetime import UTC, datetime
from pathlib import Path

from interface import interface
from kafka_rig import Rig, lines, server
from support import dev, eventually, free_port, run, running

THERMOMETER = "/v1/devices/온도계-1"
OLD_DAY = 1_600_041_600
VALUES = [
    {"celsius": 21.5, "door": "open", "ok": True},
    {"celsius": -3, "big": 2**63 - 1},
    {"celsius": 0.1, "tiny": 5e-324, "note": '<"줄\n바꿈">'},
]


def escaped(path):
    return urllib.parse.quote(path, safe="/?&=")


def store(api, device, times):
    readings = [{"time": at, "values": VALUES[n % 3] | {"n": n}} for n, at in enumerate(times)]
    api.call("POST", escaped(f"{device}/readings"), {"readings": readings})


def stop(api):
    api.process.send_signal(signal.SIGINT)
    assert api.process.wait(30) == 0


def archive(api, device, times):
    """Stores readings that are past the retention, and waits until TTL has moved them."""

    def delivered():
        return api.call("GET", "/_local/streams")["triggers"][1]["delivered"]

    before = delivered()
    store(api, device, times)
    eventually(lambda: delivered() > before and not api.call("GET", "/_local/tables/DataTable")["items"])
    time.sleep(0.3)


def leave_a_compaction_half_done(folder):
    """Stops once a step's output is written, while its inputs are still there."""
    with dev(folder, "--ttl-sweep", "100ms", "--schedule-every", "6s") as api:
        key = api.call("PUT", escaped("/v1/users/ann/devices/온도계-1"))["key"]
        api.call("PUT", escaped(f"{THERMOMETER}/shards"), {"count": 3})
        for batch in range(3):
            archive(api, THERMOMETER, [OLD_DAY + batch + 600 * n for n in range(8)])
        eventually(lambda: any("delete_at" in item for item in api.call("GET", "/_local/tables/ShardTable")["items"]))
        stop(api)
    return key


def leave_small_objects(folder):
    with dev(folder, "--ttl-sweep", "100ms") as api:
        api.call("PUT", "/v1/users/ann/devices/deleted")
        archive(api, "/v1/devices/deleted", [OLD_DAY])
        for count in (4, 6):
            archive(api, THERMOMETER, [f"2020-09-16T23:59:59.99999999{n}Z" for n in range(count)])
        stop(api)


def write_the_rest(api):
    now = int(time.time())
    # The first are past the retention, and wait for TTL. Some of them are in the archive too.
    store(api, THERMOMETER, [OLD_DAY + 600 * n for n in range(10)])
    store(api, THERMOMETER, [now - 3_600 * (n // 2) for n in range(60)])
    store(api, "/v1/devices/deleted", [now])
    api.call("DELETE", "/v1/devices/deleted")
    api.call("PUT", "/v1/users/ann/devices/hot")
    store(api, "/v1/devices/hot", [now - n / 8 for n in range(150)])
    assert api.call("GET", "/v1/devices/hot/shards")["count"] > 1

    api.call("PUT", "/v1/users/ann/shards", {"count": 3})
    likes = [(f"fan-{n}", "ann") for n in range(7)] + [("ann", other) for other in ("fan-0", "fan-1", "zoe", "gone")]
    for giver, receiver in [*likes, ("gone", "ann"), ("gone", "zoe")]:
        api.call("PUT", f"/v1/users/{giver}/likes/{receiver}")
    eventually(lambda: len(api.all("/v1/users/ann/matches")) == 3)
    for blocker, blocked in [("ann", "eve"), ("ann", "max"), ("max", "ann"), ("gone", "eve")]:
        api.call("PUT", f"/v1/users/{blocker}/blocks/{blocked}")
    api.call("DELETE", "/v1/users/gone/dating")
    # The erasure's last pass is still to come, and must spare this.
    api.call("PUT", "/v1/users/gone/likes/fan-0")
    api.call("PUT", "/v1/catalog/dune", {"type": "book", "title": "Dune", "total_pages": 412})
    api.call("PUT", "/v1/catalog/heat", {"type": "video", "title": "Heat", "total_seconds": 10_200})


def ask_everything(api):
    singles = [THERMOMETER + rest for rest in ("", "/latest", "/shards")]
    singles += [f"/v1/devices/{rest}" for rest in ("hot/latest", "hot/shards", "deleted")]
    singles += [f"/v1/users/ann/{rest}" for rest in ("likes/zoe", "likes/gone", "matches/fan-0", "shards")]
    for path in [*singles, "/v1/catalog/dune"]:
        status, answer = api.send("GET", escaped(path))
        yield {
            "path": path,
            "status": status,
            "json": answer if status == 200 else {"code": json.loads(answer)["code"]},
        }

    lists = [f"{THERMOMETER}/readings?limit=27&order={order}" for order in ("asc", "desc")]
    lists += [f"{THERMOMETER}/readings?limit=9&from={OLD_DAY + 600}&to={OLD_DAY + 3_600}"]
    lists += [f"{THERMOMETER}/summary?every=1d&limit=2", "/v1/devices/hot/readings?limit=100", "/v1/catalog?limit=1"]
    lists += [f"/v1/users/ann/{name}?limit=1" for name in ("devices", "likes", "matches", "blocks")]
    lists += [f"/v1/users/{user}/liked-by?limit=3" for user in ("ann", "zoe")]
    lists += [f"/v1/users/gone/{name}?limit=3" for name in ("likes", "liked-by", "matches", "blocks")]
    for path in lists:
        pages, cursor = [], ""
        while cursor is not None:
            page = api.call("GET", escaped(f"{path}&cursor={cursor}"))
            pages, cursor = [*pages, (cursor, page["items"])], page["next"]
        for number, (start, _) in enumerate(pages):
            rest = [item for _, items in pages[number:] for item in items]
            yield {"path": path, "cursor": start, "status": 200, "json": rest}


def freeze_data_folder(folder, out):
    key = leave_a_compaction_half_done(folder)
    leave_small_objects(folder)
    with dev(folder, "--ttl-sweep", "off", "--partition-wcu", 30, "--schedule-every", "10m") as api:
        write_the_rest(api)
        answers = ",\n".join(json.dumps(answer, ensure_ascii=False) for answer in ask_everything(api))
        stop(api)
    now = datetime.now(UTC).isoformat()
    (out / "data-folder.json").write_text(f'{{"time": "{now}", "device_key": "{key}", "answers": [\n{answers}\n]}}\n')
    with contextlib.closing(sqlite3.connect(folder / "tables.sqlite")) as tables:
        tables.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(out / "data-folder.tar.gz", "w:gz") as packed:
        packed.add(folder, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


def freeze_reassembler(rig, folder, out):
    """Stops with windows both closed and open, over salted, plain and unreadable records."""
    rig.create("frozen", 3)
    run(*rig.command("on", "frozen", "hot"))
    keys = ["hot", "hot", "a", "hot", "b"] * 10
    records = [{"key": key, "time": 1_425_000_000_000 + 3_100 * n, "value": n / 10} for n, key in enumerate(keys)]
    records[7]["value"] = "x"
    rig.produce("frozen", records)
    checkpoint = folder / "checkpoint.json"
    with running(*rig.command("reassemble", "frozen", "--dir", folder, "--time", "time")):
        eventually(lambda: checkpoint.exists() and json.loads(checkpoint.read_text())["counts"]["counted"] == 49)
        eventually(lambda: (folder / "totals.jsonl").exists() and (folder / "totals.jsonl").read_text())
    shutil.copytree(folder, out / "reassembled")
    (out / "kafka-records.jsonl").write_text(lines(rig.dump("frozen")))


def freeze_flags(rig, folder, out):
    rig.create("flagged", 4)
    run(*rig.command("on", "flagged", "by:hand"))
    with rig.traffic("flagged", 500) as traffic, rig.watching("flagged", folder / "changes") as watcher:
        traffic.send_until(watcher.changes, {"hot": 95, "a": 3, "b": 2}, 1_500)
        stored = {name: rig.ask_redis("GET", name) for name in rig.ask_redis("KEYS", "SALT_STATUS:flagged:*").split()}
        status = [json.loads(line) for line in run(*rig.command("status", "flagged", "--json")).stdout.splitlines()]
    (out / "redis-flags.json").write_text(json.dumps({"stored": stored, "status": status}, indent=2) + "\n")


def main(source, out):
    out.mkdir(parents=True, exist_ok=True)
    promised = interface(json.loads((source / "docs/openapi.json").read_text()), source / "template.yaml")
    (out / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(promised)))
    shutil.copy(source / "template.yaml", out)
    with tempfile.TemporaryDirectory() as name:
        scratch, kafka, redis = Path(name), free_port(), free_port()
        freeze_data_folder(scratch / "data", out)
        with server("kafka", scratch, kafka, free_port()), server("redis", scratch, redis):
            freeze_reassembler(Rig(kafka, redis), scratch / "reassembled", out)
            freeze_flags(Rig(kafka, redis), scratch, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
