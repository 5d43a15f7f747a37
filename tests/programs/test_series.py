"""Series and corrections through the command line, and in SQL beside release two's objects."""

import contextlib
import csv
import json
import re
import tarfile

import duckdb
import pytest
from support import EVENKEEL, ROOT, archive_views, dev, eventually, run

T = 1_767_225_600  # 2026-01-01
HISTORY = """entity_id,state,last_changed
sensor.pressure,1013,2026-01-01T00:00:00Z
sensor.pressure,1015,2026-01-01T00:10:00Z
sensor.celsius,21,2026-01-01T00:00:07Z
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with dev(tmp_path_factory.mktemp("data"), "--ttl-sweep", "off") as started:
        yield started


def cli(api, device, *words, **options):
    return run(EVENKEEL, *words, "--device", device, "--url", api.url, **options)


def load(api, device, text, *flags, **options):
    return cli(api, device, "import", "readings", "-", "--owner", "ann", "--json", *flags, input=text, **options)


def means(api, device, *flags):
    rows = csv.DictReader(cli(api, device, "summary", *flags).stdout.splitlines())
    return [(row.get("tags"), row["field"], float(row["mean"])) for row in rows]


def test_a_table_s_sensors_are_summarised_apart_and_one_value_is_updated(api):
    assert 'tag      "entity_id"' in load(api, "home", HISTORY).stderr
    apart = [("entity_id:sensor.celsius", "state", 21), ("entity_id:sensor.pressure", "state", 1014)]
    assert means(api, "home") == means(api, "home", "--by", "entity_id") == apart
    assert means(api, "home", "--by", "") == [(None, "state", 683)]
    table = cli(api, "home", "summary", "--format", "table", "--tag", "entity_id:sensor.celsius").stdout
    assert [line.split()[1:4] for line in table.splitlines()] == [
        ["tags", "field", "count"],
        ["entity_id:sensor.celsius", "state", "1"],
    ]
    load(api, "home", "entity_id,state,last_changed\nsensor.pressure,1011,2026-01-01T00:10:00Z", "--update")
    assert means(api, "home") == [apart[0], ("entity_id:sensor.pressure", "state", 1012)]


def test_an_import_stops_if_the_stored_readings_disagree_about_a_tag(api):
    load(api, "untagged", HISTORY, "--no-tags")
    assert "--replace, or --no-tags" in load(api, "untagged", HISTORY, status=2).stderr
    load(api, "untagged", HISTORY, "--replace", "--yes")
    assert len(means(api, "untagged")) == 2

    load(api, "phases", "time,leg,volts\n" + "".join(f"{T + n // 2},{'ab'[n % 2]},230\n" for n in range(8)))
    correction = f"time,leg,volts\n{T},a,234"
    assert '--tag-column "leg"' in load(api, "phases", correction, "--update", status=2).stderr
    load(api, "phases", correction, "--update", "--tag-column", "leg")
    assert means(api, "phases") == [("leg:a", "volts", 231), ("leg:b", "volts", 230)]


def test_no_later_file_starts_a_second_series_or_mixes_two_in_silence(api):
    load(api, "numbered", "time,sensor_id,v\n" + "".join(f"{T + n // 2},{n % 2},{n}\n" for n in range(4)))
    for text, flags, words in [
        (f"time,sensor_id,v\n{T},1,5", ["--update"], '--tag-column "sensor_id"'),
        (f"time,sensor_id,v\n{T + 99},1,5", [], '--tag-column "sensor_id"'),
        (f"time,v\n{T},5", ["--update"], "would correct none"),
    ]:
        assert words in load(api, "numbered", text, *flags, status=2).stderr
    assert means(api, "numbered") == [("sensor_id:0", "v", 1), ("sensor_id:1", "v", 2)]

    load(api, "rooms", f"time,room,v\n{T},a,1")
    assert 'of another "room"' in load(api, "rooms", f"time,room,v\n{T},b,20", status=2).stderr


def test_imported_lines_replace_and_the_last_in_the_file_wins_across_requests(api):
    lines = [f"radio rssi=-80i {T}", f"energy kwh=99991,volts=230 {T}", f"energy,leg=a kwh=5 {T}"]
    lines += [f"energy kwh={99_990 - n} {T}" for n in range(12_000)] + [f"energy kwh=101 {T}"]
    done = json.loads(load(api, "meter", "\n".join(lines)).stdout)
    assert (done["imported"], done["replaced_rows"]) == (2, 12_000)
    load(api, "meter", f"radio rssi=-70i {T}")
    assert [it["values"] for it in api.all("/v1/devices/meter/readings")] == [
        {"energy.kwh": 101, "energy.volts": 230, "radio.rssi": -70},
        {"energy.kwh": 5, "leg": "a"},
    ]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_export_keeps_the_tags_and_imports_back_equal(api, form):
    load(api, f"from-{form}", f'air,room=007 celsius=1,door="open" {T}\nair celsius=2 {T}\nair,room=+1 rh=3 {T}')
    export = cli(api, f"from-{form}", "export", "readings", "--format", form).stdout
    load(api, f"to-{form}", export)
    readings = api.all(f"/v1/devices/from-{form}/readings")
    assert len(readings) == 3 and api.all(f"/v1/devices/to-{form}/readings") == readings
    one = cli(api, f"to-{form}", "export", "readings", "--json", "--field", "air.celsius", "--tag", "room:007")
    assert json.loads(one.stdout)["values"] == {"air.celsius": 1, "room": "007"}


@pytest.mark.parametrize("day", ["2019-01-01", "2021-01-01"], ids=["new-file-first", "old-file-first"])
def test_sql_tells_tags_from_other_text_in_old_and_new_objects_together(tmp_path, day):
    with tarfile.open(ROOT / "tests/released/format-2/data-folder.tar.gz") as packed:
        packed.extractall(tmp_path, filter="data")
    originals = {file: file.read_bytes() for file in tmp_path.glob("buckets/archive/readings/date=2020-09-14/*/*")}
    plain, by_site = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/archive.md").read_text(), re.DOTALL)
    cases = [
        ({"t.value": 1, "t.door": "open", "room": "a"}, ["room"]),
        ({"t.value": 2, "room": "b"}, []),
        ({"value": 3, "ok": True, "room": "c", "door": "shut"}, ["room"]),
        ({"value": 4, "a.b": "d", "door": "shut"}, ["a.b"]),
        ({"t.text": "e", "room": "e"}, ["room"]),
    ]
    readings = [{"time": f"{day}T00:00:0{n}Z", "values": it[0], "tags": it[1]} for n, it in enumerate(cases)]

    def kitchen_objects():
        found = tmp_path.glob("buckets/archive/readings/date=2020-09-14/*/*")
        return [file for file in found if file not in originals and "0000000000000000_" in file.name]

    def rows_of_the_day():
        files = f"'{tmp_path}/buckets/archive/readings/date={day}/*/*.parquet'"
        with contextlib.suppress(duckdb.IOException):
            return len(duckdb.connect().sql(f"SELECT DISTINCT device, time FROM {files}").fetchall())

    with dev(tmp_path, "--schedule-every", "1s", "--ttl-sweep", "off") as api:
        (tmp_path / "devices.jsonl").write_text(
            run(EVENKEEL, "devices", "--user", "ann", "--json", "--url", api.url).stdout
        )
        api.call("PUT", "/v1/users/ann/devices/new")
        api.call("PUT", "/v1/devices/new/readings", {"readings": readings})
        api.call("POST", "/v1/users/ann/devices", {"ids": ["member", "other"]})
        api.call("PUT", "/v1/devices/other/readings", {"readings": readings[:2]})
        api.call("PUT", "/v1/devices/member/readings", {"readings": readings})
        eventually(lambda: kitchen_objects() and rows_of_the_day() == 12, 60)
    # As they are for ten minutes after a day is sealed again.
    for file, content in originals.items():
        file.write_bytes(content)

    database = archive_views(tmp_path, tmp_path / "devices.jsonl")
    assert ("new", 2, 3, 4, 7) in database.sql(plain.replace(".evenkeel", str(tmp_path))).fetchall()
    # The owner's site hides that of the lines.
    assert ("ann", "hill", "fridge", pytest.approx(4.37, abs=0.01)) in database.sql(by_site).fetchall()
    for device, count in (("new", 5), ("member", 5), ("other", 2)):
        found = database.sql(f"SELECT tags, booleans['room'] FROM readings WHERE device = '{device}' ORDER BY time")
        assert found.fetchall() == [({name: values[name] for name in tags}, None) for values, tags in cases[:count]]
    counts = "SELECT count(*) FROM readings WHERE device = 'kitchen' AND date = '2020-09-14' GROUP BY tags"
    assert database.sql(counts).fetchall() == [(105,), (105,)]
