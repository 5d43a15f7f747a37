"""The last release's functions beside today's, on one set of tables. `scripts/check-compat` runs this."""

import contextlib
import json
import time

import pytest
from lambda_api import TTL, function, http_event, stream_event
from support import BINARIES, EVENKEEL, aws_client, dev, eventually, last_release, run

OLD, NEW = last_release("programs"), BINARIES
OPERATOR = {"cognito:groups": "[operators]"}
TIMER = {"detail-type": "Scheduled Event", "source": "aws.events", "detail": {}}
START, STEP = 1_600_000_000, 10_000

in_either_order = pytest.mark.parametrize(("one", "other"), [(OLD, NEW), (NEW, OLD)], ids=["old-new", "new-old"])


class Stack:
    """Storage alone: the tests call every function themselves."""

    def __init__(self, api, functions):
        self.url, connection = api.url, api.call("GET", "/_local/connection")
        connection["variables"] |= {"GRACE_PERIOD": "1s"}
        self.tables = connection["variables"]
        self.dynamodb = aws_client("dynamodb", connection["dynamodb_endpoint"])
        names = ("api", "archiver", "compactor", "eraser", "purger")
        start = functions.enter_context
        self.functions = {(of, name): start(function([of / name], connection)) for of in (OLD, NEW) for name in names}

    def invoke(self, release, name, event=TIMER):
        return self.functions[release, name].invoke(event)

    def call(self, release, method, path, body=None, query="", token=""):
        event = http_event(method, path, OPERATOR, body, token) | {"rawQueryString": query}
        answer = self.invoke(release, "api", event)
        assert answer["statusCode"] < 300, answer
        return json.loads(answer["body"] or "null")

    def store(self, release, numbers):
        readings = [{"time": START + STEP * n, "values": {"n": n}} for n in numbers]
        self.call(release, "POST", "/v1/devices/d/readings", {"readings": readings})

    def pages(self, path, query, releases=(OLD, NEW)):
        """Every item of a list, with the releases taking turns at its pages."""
        found, cursor = [], ""
        while cursor is not None:
            page = self.call(releases[0], "GET", path, None, f"{query}&cursor={cursor}")
            found, cursor, releases = found + page["items"], page["next"], releases[::-1]
        return found

    def assert_both_show(self, numbers):
        assert [item["values"]["n"] for item in self.pages("/v1/devices/d/readings", "limit=7")] == [*numbers]
        # The last release refuses the totals that this one writes, whose first byte is 2.
        has_new_totals = any(
            day.get("totals", {}).get("B", b"")[:1] == b"\x02" for day in self.items("SHARD_TABLE", "list")
        )
        buckets = self.pages("/v1/devices/d/summary", "every=1d&limit=2", [NEW] if has_new_totals else [OLD, NEW])
        if has_new_totals:
            event = http_event("GET", "/v1/devices/d/summary", OPERATOR) | {"rawQueryString": "every=1d"}
            assert self.invoke(OLD, "api", event)["statusCode"] == 500
        assert sum(bucket["fields"]["n"]["sum"] for bucket in buckets) == sum(numbers)

    def items(self, table, kind=None):
        found = self.dynamodb.scan(TableName=self.tables[table])["Items"]
        return [item for item in found if kind in (None, item["type"]["S"])]

    def expire(self, archiver):
        """Takes every pack, as TTL would."""
        packs = self.items("DATA_TABLE")
        for item in packs:
            self.dynamodb.delete_item(TableName=self.tables["DATA_TABLE"], Key={"pk": item["pk"], "sk": item["sk"]})
        event = stream_event("REMOVE", "OldImage", packs, userIdentity=TTL)
        assert self.invoke(archiver, "archiver", event) == {"batchItemFailures": []}

    def seal(self, compactor):
        """Runs it until each day has totals, and none waits for anything but the end of today."""

        def is_done():
            self.invoke(compactor, "compactor")
            is_open = any(it["L"][0]["S"] < "2021" for it in self.items("SHARD_TABLE", "openings")[0]["ranges"]["L"])
            days, generations = self.items("SHARD_TABLE", "list"), self.items("SHARD_TABLE", "generation")
            is_sealed = days and all("totals" in day for day in days)
            return not is_open and is_sealed and not any("due_at" in it for it in days + generations)

        eventually(is_done)


@pytest.fixture
def stack(tmp_path):
    with dev(tmp_path, "--ttl-sweep", "off", "--schedule-every", "1h") as api, contextlib.ExitStack() as functions:
        started = Stack(api, functions)
        started.call(OLD, "PUT", "/v1/users/ann/devices/d")
        yield started


def write_with_both(stack, one, other):
    """Both store some of 0 to 59, each resends some of the other's, and each changes the shard count."""
    stack.call(one, "PUT", "/v1/devices/d/shards", {"count": 4})
    stack.store(one, range(25))
    stack.store(other, range(20, 50))
    for number in range(50, 58, 2):
        stack.store(other, [number, number + 1])
    stack.store(one, range(55, 60))
    stack.call(other, "PUT", "/v1/devices/d/shards", {"count": 1})
    stack.assert_both_show(range(60))


@in_either_order
def test_each_seals_deletes_from_and_reads_what_the_other_sealed(stack, one, other):
    write_with_both(stack, one, other)
    stack.seal(one)
    stack.assert_both_show(range(60))

    stack.call(one, "DELETE", "/v1/devices/d/readings", query=f"from={START + 3 * STEP}&to={START + 12 * STEP}")
    stack.store(one, [5, 60])
    left = [0, 1, 2, 5, *range(12, 61)]
    stack.assert_both_show(left)
    stack.seal(other)
    stack.expire(one)
    stack.assert_both_show(left)


def test_the_last_release_refuses_series_and_loses_none(stack):
    def status(release, view, query=""):
        event = http_event("GET", f"/v1/devices/d/{view}", OPERATOR) | {"rawQueryString": query}
        return stack.invoke(release, "api", event)["statusCode"]

    readings = [{"time": START, "values": {"t.n": n, "probe": probe}} for n, probe in enumerate("ab")]
    stack.call(OLD, "POST", "/v1/devices/d/readings", {"readings": readings})
    stack.seal(OLD)
    for view in ("readings", "summary"):
        cursor = stack.call(NEW, "GET", f"/v1/devices/d/{view}", query="limit=1")["next"]
        assert status(OLD, view, f"cursor={cursor}") == 400
    readings[0]["values"]["t.n"] = 7
    stack.call(NEW, "PUT", "/v1/devices/d/readings", {"readings": readings[:1]})
    stack.store(NEW, [20])
    for _ in ("open", "sealed"):
        assert (status(OLD, "readings"), status(OLD, "summary")) == (500, 500)
        values = [it["values"] for it in stack.call(NEW, "GET", "/v1/devices/d/readings")["items"]]
        assert len(values) == 3 and all(it in values for it in [*(it["values"] for it in readings), {"n": 20}])
        stack.seal(NEW)


def test_the_last_release_refuses_gathered_devices_and_loses_nothing(stack):
    key = stack.call(OLD, "POST", "/v1/users/ann/keys", {"name": "gateway"})["key"]

    def ingest(release, number):
        readings = [{"device": device, "time": START + number, "values": {"n": number}} for device in devices]
        event = http_event("POST", "/v1/ingest", OPERATOR, {"readings": readings}, key)
        return stack.invoke(release, "api", event)["statusCode"]

    devices = ["d", "old"]
    assert ingest(OLD, 0) == 200
    devices.append("new")
    assert (ingest(NEW, 1), ingest(OLD, 2)) == (200, 500)
    for device, numbers in (("old", [0, 1]), ("new", [1])):
        path = f"/v1/devices/{device}/readings"
        assert stack.invoke(OLD, "api", http_event("GET", path, OPERATOR))["statusCode"] == 500
        assert [it["values"]["n"] for it in stack.call(NEW, "GET", path)["items"]] == numbers


def test_the_last_release_goes_on_between_an_upgrade_and_the_deploy(stack):
    stack.store(OLD, range(30))
    stack.seal(OLD)
    assert json.loads(run(EVENKEEL, "upgrade", "--json", "--url", stack.url).stdout)["days"] == 4
    stack.store(OLD, range(30, 60))
    stack.call(OLD, "DELETE", "/v1/devices/d/readings", query=f"from={START}&to={START + 3 * STEP}")
    stack.seal(OLD)
    stack.assert_both_show(range(3, 60))


@in_either_order
def test_each_compactor_merges_what_both_archivers_wrote(stack, one, other):
    stack.store(one, range(0, 30, 2))
    stack.expire(one)
    stack.store(other, range(1, 30, 2))
    stack.expire(other)
    stack.assert_both_show(range(30))
    stack.seal(one)
    stack.assert_both_show(range(30))


@in_either_order
def test_each_takes_the_other_s_keys_tags_and_moves(stack, one, other):
    key = stack.call(one, "POST", "/v1/users/ann/keys", {"name": "gateway"})["key"]
    # Two of each, because the last release refuses today's late single readings.
    for device in "def":
        readings = [{"device": device, "time": START + n, "values": {"n": n}} for n in range(2)]
        stack.call(other, "POST", "/v1/ingest", {"readings": readings}, token=key)
    stack.call(one, "PATCH", "/v1/devices/e", {"tags": {"site": "hill"}})
    stack.call(other, "PATCH", "/v1/devices/e", {"owner": "bob"})
    assert [it["id"] for it in stack.pages("/v1/users/ann/devices", "limit=1&include=latest")] == ["d", "f"]
    assert stack.call(one, "GET", "/v1/users/bob/devices")["items"][0]["tags"] == {"site": "hill"}


@in_either_order
def test_one_finishes_the_purge_and_the_erasure_that_the_other_began(stack, one, other):
    write_with_both(stack, one, other)
    stack.call(one, "PUT", "/v1/users/bob/likes/ann")
    stack.call(one, "DELETE", "/v1/users/ann/dating")
    stack.call(one, "DELETE", "/v1/devices/d")
    assert [stack.invoke(one, name)["processed"] for name in ("purger", "eraser")] == [1, 1]

    def is_gone():
        time.sleep(1)
        for name in ("purger", "eraser"):
            stack.invoke(other, name)
        return not any(map(stack.items, ("DATA_TABLE", "SHARD_TABLE", "LIKE_TABLE")))

    eventually(is_gone)
