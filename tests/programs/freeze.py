"""Records what a release stores and promises, for later releases to be tested against.

    EVENKEEL_BINARIES=<the release's binaries> python tests/programs/freeze.py <its source> tests/released/format-N

It is run once for each release, after it has been taught what that release can store. It needs what `.ci/run`
installs.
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
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

from interface import interface
from kafka_rig import Rig, lines, server
from lambda_api import TTL, function, stream_event
from support import BINARIES, DIRECT, EVENKEEL, aws_client, dev, eventually, free_port, run, running

THERMOMETER = "/v1/devices/온도계-1"
DAY = 86_400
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


def write_lines(api, key, text):
    request = urllib.request.Request(f"{api.url}/write?precision=s", text.encode(), {"Authorization": f"Token {key}"})
    DIRECT.open(request).close()


def send_a_kitchen_s_lines(api, key, start, minutes):
    """Two series of one device, an uplink in three lines, and a wrong value that is sent again corrected."""
    probes = [
        f"t,device=kitchen,probe={probe},site=s0 value={level + n % 4 / 4} {start + 60 * n}"
        for n in range(minutes)
        for probe, level in (("freezer", -18), ("fridge", 4))
    ]
    uplink = [f"{part} {start}" for part in ("moisture,device=soil value=31", "radio,device=soil rssi=-80i")]
    uplink += [f'status,device=soil ok=true,text="fine" {start}']
    write_lines(api, key, "\n".join([*probes, *uplink, f"energy,device=meter kwh=99991 {start}"]))
    write_lines(api, key, f"energy,device=meter kwh=101 {start}\nenergy,device=meter kwh=102 {start + 60}")


def items(api, table):
    return api.call("GET", f"/_local/tables/{table}")["items"]


def stop(api):
    api.process.send_signal(signal.SIGINT)
    assert api.process.wait(30) == 0


def leave_sealed_days(folder):
    """Days with and without quarter hours' rollups, one of them rewritten by a deletion that is finished."""

    with dev(folder, "--ttl-sweep", "off", "--schedule-every", "1s") as api:
        keys = {"device_key": api.call("PUT", escaped("/v1/users/ann/devices/온도계-1"))["key"]}
        made = {name: api.call("POST", "/v1/users/ann/keys", {"name": name}) for name in ("write_key", "revoked_key")}
        keys |= {name: it["key"] for name, it in made.items()}
        api.call("DELETE", f"/v1/users/ann/keys/{made['revoked_key']['id']}")
        api.call("PUT", escaped(f"{THERMOMETER}/shards"), {"count": 3})
        for batch in range(3):
            store(api, THERMOMETER, [OLD_DAY + batch + 600 * n for n in range(8)])
        store(api, THERMOMETER, [OLD_DAY + 2 * DAY + 900 * n for n in range(9)])
        send_a_kitchen_s_lines(api, keys["write_key"], OLD_DAY, 105)
        api.call("DELETE", escaped(f"{THERMOMETER}/readings?from={OLD_DAY + 600}&to={OLD_DAY + 1_200}"))
        run(EVENKEEL, "upgrade", "--url", api.url)
        eventually(lambda: sum("seal" in item for item in items(api, "ShardTable")) == 5)
        eventually(lambda: not any(item.get("pending") or item.get("retired") for item in items(api, "ShardTable")))
        stop(api)
    return keys


def leave_small_objects(folder):
    """What the archiver writes of packs that TTL took before they were sealed."""

    def archive(device, times):
        before = api.call("GET", "/_local/streams")["triggers"][1]["delivered"]
        store(api, device, times)
        eventually(lambda: api.call("GET", "/_local/streams")["triggers"][1]["delivered"] > before)
        time.sleep(0.3)

    with dev(folder, "--ttl-sweep", "100ms", "--seal-after", "off") as api:
        api.call("PUT", "/v1/users/ann/devices/deleted")
        archive("/v1/devices/deleted", [OLD_DAY])
        for count in (4, 6):
            archive(THERMOMETER, [f"2020-09-15T23:59:59.99999999{n}Z" for n in range(count)])
        stop(api)


def leave_an_unlisted_object(api):
    """In the hour after an upgrade, the archiver marks a day and lists nothing. `dev` has no such hour."""
    api.call("PUT", "/v1/users/ann/devices/unlisted")
    store(api, "/v1/devices/unlisted", [OLD_DAY + n for n in range(5)])
    connection = api.call("GET", "/_local/connection")
    connection["variables"]["UPGRADE_WAIT"] = "1h"
    table = connection["variables"]["DATA_TABLE"]
    dynamodb = aws_client("dynamodb", connection["dynamodb_endpoint"])
    [pack] = [it for it in dynamodb.scan(TableName=table)["Items"] if it["pk"]["S"].startswith("unlisted#")]
    dynamodb.delete_item(TableName=table, Key={"pk": pack["pk"], "sk": pack["sk"]})
    with function([BINARIES / "archiver"], connection) as archiver:
        assert archiver.invoke(stream_event("REMOVE", "OldImage", [pack], userIdentity=TTL))["batchItemFailures"] == []


def write_open_days(api, write_key):
    now = int(time.time())
    # These open a sealed day again. Some of them are in its objects already.
    store(api, THERMOMETER, [OLD_DAY + 600 * n for n in range(2, 12)])
    store(api, THERMOMETER, [now - 3_600 * (n // 2) for n in range(60)])
    send_a_kitchen_s_lines(api, write_key, now - 600, 5)
    # The deletions stay pending: one is of a sealed day, and the other of part of a pack.
    for start in (OLD_DAY + 2 * DAY + 900, now - 7_200):
        api.call("DELETE", escaped(f"{THERMOMETER}/readings?from={start}&to={start + 1_000}"))
    store(api, THERMOMETER, [now - 7_200])
    api.call("PATCH", "/v1/devices/kitchen", {"tags": {"site": "hill"}})
    store(api, "/v1/devices/deleted", [now])
    api.call("DELETE", "/v1/devices/deleted")
    api.call("PUT", "/v1/users/ann/devices/hot")
    api.call("PUT", "/v1/devices/hot/shards", {"count": 4, "mode": "auto"})
    for batch in range(10):
        store(api, "/v1/devices/hot", [now - batch - n / 16 for n in range(15)])


def write_the_rest(api):
    api.call("PUT", "/v1/users/ann/shards", {"count": 3})
    likes = [(f"fan-{n}", "ann") for n in range(7)] + [("ann", other) for other in ("fan-0", "fan-1", "zoe", "gone")]
    for giver, receiver in [*likes, ("gone", "ann"), ("gone", "zoe")]:
        api.call("PUT", f"/v1/users/{giver}/likes/{receiver}")
    api.call("PUT", "/v1/users/fan-2/likes/ann", {"note": "Nice dog!", "label": "super"})
    eventually(lambda: len(api.all("/v1/users/ann/matches")) == 3)
    for blocker, blocked in [("ann", "eve"), ("ann", "max"), ("max", "ann"), ("ann", "pat"), ("gone", "eve")]:
        api.call("PUT", f"/v1/users/{blocker}/blocks/{blocked}")
    # Ann's blocks hide this like, and the last of these passes.
    api.call("PUT", "/v1/users/eve/likes/ann", {"note": "Hello?"})
    for passer, passed in [("ann", "fan-4"), ("ann", "stranger"), ("pat", "ann")]:
        api.call("PUT", f"/v1/users/{passer}/passes/{passed}")
    api.call("DELETE", "/v1/users/gone/dating")
    # The erasure's last pass is still to come, and must spare this.
    api.call("PUT", "/v1/users/gone/likes/fan-0")
    api.call("PUT", "/v1/catalog/dune", {"type": "book", "title": "Dune", "total_pages": 412})
    api.call("PUT", "/v1/catalog/heat", {"type": "video", "title": "Heat", "total_seconds": 10_200})


def ask_everything(api):
    singles = [THERMOMETER + rest for rest in ("", "/latest", "/shards")]
    singles += [f"/v1/devices/{rest}" for rest in ("hot/latest", "hot/shards", "deleted", "kitchen", "meter/latest")]
    singles += [f"/v1/users/ann/{rest}" for rest in ("likes/zoe", "likes/gone", "matches/fan-0", "shards", "counts")]
    for path in [*singles, "/v1/users/eve/likes/ann", "/v1/catalog/dune"]:
        status, answer = api.send("GET", escaped(path))
        yield {
            "path": path,
            "status": status,
            "json": answer if status == 200 else {"code": json.loads(answer)["code"]},
        }

    lists = [f"{THERMOMETER}/readings?limit=47&order={order}" for order in ("asc", "desc")]
    lists += [f"{THERMOMETER}/readings?limit=9&from={OLD_DAY + 600}&to={OLD_DAY + 3_600}"]
    lists += [f"{THERMOMETER}/summary?every=1d&limit=2", "/v1/devices/hot/readings?limit=100", "/v1/catalog?limit=1"]
    lists += [f"/v1/devices/{device}/readings?limit=200" for device in ("kitchen", "soil", "meter", "unlisted")]
    lists += [f"/v1/devices/{device}/summary?every=1d" for device in ("kitchen", "meter", "unlisted")]
    lists += ["/v1/devices/kitchen/summary?every=1h&limit=1", "/v1/users/ann/devices?tag=site:hill"]
    lists += [f"/v1/users/ann/{name}?limit=2" for name in ("devices", "likes", "matches", "blocks", "passes", "keys")]
    lists += [f"/v1/users/{user}/liked-by?limit=3" for user in ("ann", "zoe")]
    lists += ["/v1/users/ann/liked-by?limit=3&pending=true", "/v1/users/eve/likes?limit=3"]
    lists += ["/v1/users/pat/passes?limit=3"]
    lists += [f"/v1/users/gone/{name}?limit=3" for name in ("likes", "liked-by", "matches", "blocks")]
    for path in lists:
        pages, cursor = [], ""
        while cursor is not None:
            page = api.call("GET", escaped(f"{path}&cursor={cursor}"))
            pages, cursor = [*pages, (cursor, page["items"])], page["next"]
        for number, (start, _) in enumerate(pages):
            rest = [item for _, found in pages[number:] for item in found]
            yield {"path": path, "cursor": start, "status": 200, "json": rest}


def freeze_data_folder(folder, out):
    keys = leave_sealed_days(folder)
    leave_small_objects(folder)
    with dev(folder, "--ttl-sweep", "off", "--schedule-every", "10m") as api:
        leave_an_unlisted_object(api)
        write_open_days(api, keys["write_key"])
        write_the_rest(api)
        answers = ",\n".join(json.dumps(answer, ensure_ascii=False) for answer in ask_everything(api))
        stop(api)
    head = json.dumps({"time": datetime.now(UTC).isoformat()} | keys).removesuffix("}")
    (out / "data-folder.json").write_text(f'{head}, "answers": [\n{answers}\n]}}\n')
    with contextlib.closing(sqlite3.connect(folder / "tables.sqlite")) as tables:
        tables.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(out / "data-folder.tar.gz", "w:gz") as packed:
        packed.add(folder, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


def freeze_reassembler(rig, folder, out):
    """Stops with windows both closed and open, over salted, plain, unreadable and late records."""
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
        rig.produce("frozen", [records[0] | {"value": 7}])
        eventually(lambda: json.loads(checkpoint.read_text())["counts"]["late"] == 1)
    shutil.copytree(folder, out / "reassembled")
    (out / "kafka-records.jsonl").write_text(lines(rig.dump("frozen")))


def freeze_flags(rig, folder, out):
    rig.create("flagged", 4)
    run(*rig.command("on", "flagged", "by:hand"))
    with rig.traffic("flagged", 500) as traffic, rig.watching("flagged", folder / "changes") as watcher:
        traffic.send_until(watcher.changes, {"hot": 95, "a": 3, "b": 2}, 1_500)
        stored = {name: rig.ask_redis("GET", name) for name in rig.ask_redis("KEYS", "SALT_STATUS:flagged:*").split()}
        listed = rig.ask_redis("SMEMBERS", "SALT_KEYS:flagged").split()
        status = [json.loads(line) for line in run(*rig.command("status", "flagged", "--json")).stdout.splitlines()]
    frozen = {"stored": stored, "sets": {"SALT_KEYS:flagged": listed}, "status": status}
    (out / "redis-flags.json").write_text(json.dumps(frozen, indent=2) + "\n")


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
