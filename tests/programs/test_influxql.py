"""The same InfluxQL goes to InfluxDB 1.6 and to `evenkeel dev`, and InfluxDB's clients query `dev`."""

import contextlib
import json
import os
import random
import urllib.parse
import urllib.request

import influxdb
import influxql_cases as cases
import pandas
import pytest
from support import DIRECT, ROOT, Api, dev, eventually, influxdb_server, run

QUERIES = int(os.environ.get("EVENKEEL_INFLUXQL_QUERIES", "400"))
SEED = int(os.environ.get("EVENKEEL_INFLUXQL_SEED", "1"))
DAY = f"time >= {cases.START}s AND time < {cases.START}s + 1d"


def send(server, query, accept="application/json", **params):
    url = f"{server.url}/query?" + urllib.parse.urlencode({"db": "test", "u": "ann", "p": server.key, **params})
    request = urllib.request.Request(url, urllib.parse.urlencode({"q": query}).encode(), {"Accept": accept})
    with DIRECT.open(request, timeout=60) as reply:
        return reply.headers["Content-Type"], reply.read().decode()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """InfluxDB, then evenkeel with its days open, and with them sealed."""
    with contextlib.ExitStack() as stack:
        influx = Api(stack.enter_context(influxdb_server(tmp_path_factory.mktemp("influxdb"))))
        influx.key = "any"
        # Its wildcards and SLIMIT go by shard, so it gets just one.
        send(influx, "CREATE DATABASE test WITH SHARD DURATION 520w NAME autogen")
        ours = [
            stack.enter_context(dev(tmp_path_factory.mktemp("data"), "--ttl-sweep", "off", *flags))
            for flags in [["--seal-after", "off"], ["--schedule-every", "1s"]]
        ]
        for tag, requests in zip(["device", "host"], cases.lines(random.Random(SEED)), strict=True):
            keys = [api.call("POST", "/v1/users/ann/keys", {"name": tag, "device_tags": [tag]})["key"] for api in ours]
            for server, key in zip([influx, *ours], ["any", *keys], strict=True):
                for lines in requests:
                    DIRECT.open(f"{server.url}/write?db=test&precision=s&p={key}", "\n".join(lines).encode()).close()
        for api in ours:
            api.key = api.call("POST", "/v1/users/ann/keys", {"name": "reader", "access": "read"})["key"]
        eventually(lambda: "2026-03" not in json.dumps(ours[1].call("GET", "/_local/tables/ShardTable?type=openings")))
        yield [influx, *ours]


def test_random_queries_get_influxdb_s_answers_open_and_sealed(servers):
    queries, differences, answered = cases.Queries(random.Random(SEED)), [], 0
    for _ in range(QUERIES):
        query = queries.request()
        theirs, *ours = [cases.comparable(query, json.loads(send(server, query)[1])) for server in servers]
        answered += any(theirs)
        for days, answer in zip(["open", "sealed"], ours, strict=True):
            if found := cases.difference(answer, theirs):
                differences.append(f"{query}\n    {days}: {found}")
    assert not differences, f"{len(differences)} differ:\n" + "\n".join(differences[:20])
    assert answered > QUERIES * 3 // 4


@pytest.mark.parametrize(
    ("accept", "params"),
    [
        *[("application/json", {"epoch": unit}) for unit in ["ns", "u", "ms", "s", "m", "h"]],
        ("application/json", {"pretty": "true"}),
        ("application/json", {"chunked": "true"}),
        ("application/json", {"chunked": "true", "chunk_size": 2}),
        ("application/csv", {}),
        ("text/csv", {"epoch": "ms"}),
    ],
)
def test_each_form_of_answer_is_influxdb_s(servers, accept, params):
    query = f"""SELECT t, n, ok, note FROM air WHERE site = $site OR n > $least GROUP BY site, probe LIMIT 5 tz('Asia/Kathmandu');
        SELECT v FROM nothing; SELECT sum(n) FROM air WHERE {DAY} GROUP BY time(6h); SHOW TAG KEYS FROM disk"""
    params |= {"params": json.dumps({"site": "St. Jo's", "least": 10.5})}
    (their_type, theirs), (our_type, ours) = [send(server, query, accept, **params) for server in servers[::2]]
    if "json" in accept:
        theirs, ours = [
            [json.loads(part) for part in (it.splitlines() if "chunked" in params else [it])] for it in (theirs, ours)
        ]
    assert "wide" in str(theirs) and (our_type, ours) == (their_type, theirs)


@pytest.mark.parametrize("style", [["-format", "column"], ["-format", "csv", "-precision", "rfc3339"]])
def test_the_influx_shell_prints_what_it_prints_for_influxdb(servers, style):
    def shell(server, query, **options):
        at = ["-host", "127.0.0.1", "-port", urllib.parse.urlsplit(server.url).port, "-database", "test"]
        return run(
            ROOT / "scripts/servers",
            "influx",
            *at,
            "-username",
            "ann",
            "-password",
            server.key,
            *style,
            "-execute",
            query,
            **options,
        )

    for query in [
        "SHOW SERIES",
        "SELECT * FROM air LIMIT 20",
        f"SELECT max(used) FROM disk WHERE {DAY} GROUP BY time(6h), host",
    ]:
        theirs, ours = [shell(server, query).stdout for server in servers[::2]]
        assert theirs.count("\n") > 10 and ours == theirs
    assert "`DROP MEASUREMENT air` is not supported" in shell(servers[2], "DROP MEASUREMENT air", status=1).stdout


@pytest.mark.parametrize("options", [{}, {"epoch": "ns"}])
def test_the_data_frame_client_gets_the_frames_that_it_gets_from_influxdb(servers, options):
    def frames(server):
        at = urllib.parse.urlsplit(server.url)
        with influxdb.DataFrameClient(at.hostname, at.port, "ann", server.key, "test") as client:
            query = f"SELECT t, h, n, ok, note FROM air WHERE device =~ /a/ AND t > $least AND {DAY} GROUP BY site"
            return client.query(query, bind_params={"least": -5}, **options)

    theirs, ours = map(frames, servers[::2])
    assert len(theirs) == 3 and ours.keys() == theirs.keys()
    for key, frame in theirs.items():
        pandas.testing.assert_frame_equal(ours[key], frame)
