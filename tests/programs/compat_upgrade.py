"""Release one's functions beside today's, on one set of tables. `scripts/check-compat` runs this."""

import contextlib
import json
import time

import boto3
import pytest
from cfnlint.decode import cfn_yaml
from lambda_api import function, http_event, stream_event
from support import BINARIES, ROOT, dev

OLD, NEW = ROOT / "target/compat/programs", BINARIES
OPERATOR = {"cognito:groups": "[operators]"}
TIMER = {"detail-type": "Scheduled Event", "source": "aws.events", "detail": {}}
TTL = {"type": "Service", "principalId": "dynamodb.amazonaws.com"}
TEMPLATE = cfn_yaml.load(ROOT / "template.yaml")


class Stack:
    """Storage alone: the tests call every function themselves."""

    def __init__(self, connection, functions):
        # As on AWS, where `evenkeel dev` does not wait.
        wait = TEMPLATE["Globals"]["Function"]["Environment"]["Variables"]["UPGRADE_WAIT"]
        # With this retention, only the wait for the old archiver keeps an old pack from expiring at once.
        connection["variables"] |= {"UPGRADE_WAIT": str(wait), "READING_RETENTION": "1d"}
        connection["variables"] |= {"GRACE_PERIOD": "1s", "SHARD_HOLD": "1s"}
        self.tables = connection["variables"]
        session = boto3.Session("local", "local", None, "us-east-1")
        self.dynamodb = session.client("dynamodb", endpoint_url=connection["dynamodb_endpoint"])
        names = ("api", "archiver", "compactor", "purger", "rebalancer")
        start = functions.enter_context
        self.functions = {(of, name): start(function([of / name], connection)) for of in (OLD, NEW) for name in names}

    def invoke(self, release, name, event=TIMER):
        return self.functions[release, name].invoke(event)

    def call(self, release, method, path, body=None, query=""):
        answer = self.invoke(release, "api", http_event(method, path, OPERATOR, body) | {"rawQueryString": query})
        assert answer["statusCode"] < 300, answer
        return json.loads(answer["body"] or "null")

    def store(self, release, numbers):
        readings = [{"time": 1_600_000_000 + 10_000 * n, "values": {"n": n}} for n in numbers]
        self.call(release, "POST", "/v1/devices/d/readings", {"readings": readings})

    def numbers(self, *releases):
        """Pages through the readings, with the releases taking turns."""
        found, cursor, turn = [], "", 0
        while cursor is not None:
            page = self.call(
                releases[turn % len(releases)], "GET", "/v1/devices/d/readings", None, f"limit=7&cursor={cursor}"
            )
            found, cursor, turn = found + [item["values"]["n"] for item in page["items"]], page["next"], turn + 1
        return found

    def items(self, table):
        return self.dynamodb.scan(TableName=self.tables[table])["Items"]

    def expire(self, archiver, after_seconds):
        """Does what TTL would have done by then, and returns the types of the items that it took."""
        due = [item for item in self.items("DATA_TABLE") if int(item["expires_at"]["N"]) <= time.time() + after_seconds]
        for item in due:
            self.dynamodb.delete_item(TableName=self.tables["DATA_TABLE"], Key={"pk": item["pk"], "sk": item["sk"]})
        event = stream_event("REMOVE", "OldImage", due, userIdentity=TTL)
        assert self.invoke(archiver, "archiver", event) == {"batchItemFailures": []}
        return {item["type"]["S"] for item in due}

    def review_now(self, rebalancer):
        """Runs a rebalancer as if the last change of count were long past."""
        past = {"S": "2020-01-01T00:00:00.000000000Z"}
        [record] = [item for item in self.items("SHARD_TABLE") if item["type"]["S"] == "shards"]
        record |= {"probe_at": past, "review_at": past, "due_sk": past, "due_pk": {"S": "review#device#000"}}
        self.dynamodb.put_item(TableName=self.tables["SHARD_TABLE"], Item=record)
        assert self.invoke(rebalancer, "rebalancer")["processed"] >= 1


@pytest.fixture
def stack(tmp_path):
    with dev(tmp_path, "--ttl-sweep", "off", "--schedule-every", "1h") as api, contextlib.ExitStack() as functions:
        started = Stack(api.call("GET", "/_local/connection"), functions)
        started.call(OLD, "PUT", "/v1/users/ann/devices/d")
        started.call(OLD, "PUT", "/v1/devices/d/shards", {"count": 4})
        yield started


def write_with_both(stack):
    """Both store some of 0 to 59, each resends some of the other's, and release one changes the count last."""
    stack.store(OLD, range(25))
    stack.store(NEW, range(20, 50))
    for number in range(50, 58):
        stack.store(NEW, [number])
    stack.store(OLD, range(55, 60))
    stack.call(OLD, "PUT", "/v1/devices/d/shards", {"count": 1})
    assert stack.numbers(NEW) == list(range(60))


def test_the_old_functions_lose_and_hide_nothing_that_the_new_api_stored(stack):
    write_with_both(stack)
    assert stack.expire(OLD, after_seconds=50 * 60) == {"reading"}
    stack.review_now(OLD)
    time.sleep(1.1)
    assert stack.invoke(OLD, "compactor")["processed"] > 0
    assert stack.numbers(NEW) == list(range(60))

    assert stack.expire(NEW, after_seconds=61 * 60) == {"pack"}
    stack.review_now(NEW)
    assert [item["extents"]["L"][0]["L"][3] for item in stack.items("SHARD_TABLE") if "extents" in item] == [{"N": "1"}]
    assert stack.numbers(OLD, NEW) == list(range(60))


def test_the_new_functions_take_over_what_the_old_api_stored(stack):
    stack.store(OLD, range(30))
    assert stack.numbers(NEW, OLD) == list(range(30))
    stack.call(NEW, "PUT", "/v1/devices/d/shards", {"count": 1})
    stack.review_now(NEW)
    assert stack.numbers(OLD) == list(range(30))
    assert stack.expire(NEW, after_seconds=0) == {"reading"}
    assert stack.numbers(OLD, NEW) == list(range(30))


def test_the_new_compactor_waits_and_the_old_one_can_merge_what_the_new_archiver_wrote(stack):
    write_with_both(stack)
    assert stack.expire(NEW, after_seconds=0) == {"reading"}
    assert stack.expire(NEW, after_seconds=61 * 60) == {"pack"}
    for _ in ("merge", "delete"):
        time.sleep(1.1)
        assert stack.invoke(NEW, "compactor")["processed"] == 0
        assert stack.invoke(OLD, "compactor")["processed"] > 0
    assert stack.numbers(OLD, NEW) == list(range(60))


def test_a_summary_cursor_of_either_release_gives_whole_buckets_in_the_other(stack):
    stack.store(OLD, range(60))
    buckets, cursor = [], ""
    while cursor is not None:
        query = f"every=1d&limit=2&cursor={cursor}"
        page = stack.call((OLD, NEW)[len(buckets) // 2 % 2], "GET", "/v1/devices/d/summary", None, query)
        buckets, cursor = buckets + page["items"], page["next"]
    assert sum(bucket["fields"]["n"]["count"] for bucket in buckets) == 60


def test_a_device_that_the_old_purger_began_on_is_purged_whole(stack):
    write_with_both(stack)
    stack.call(OLD, "DELETE", "/v1/devices/d")
    assert stack.invoke(OLD, "purger")["processed"] == 1
    time.sleep(1.1)
    stack.invoke(NEW, "purger")
    assert (stack.items("DATA_TABLE"), [item["type"]["S"] for item in stack.items("SHARD_TABLE")]) == ([], ["release"])
