"""Salting while real Kafka and Redis fail, grow or are crowded."""

import contextlib
import json
import re
import signal
import time
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import NewPartitions, NewTopic
from kafka_rig import corrected_totals, expected_totals, feed, lines_of, logged, reassemble, server
from support import eventually, free_port, run

OUTAGE_SECONDS = 40


def now_millis():
    return int(time.time() * 1_000)


def salted(rig, topic):
    return [record for record in rig.read(topic) if record.headers()]


def status(rig, topic, *flags):
    return run(*rig.command("status", topic, *flags)).stdout


@pytest.fixture(scope="module")
def outage(rig, tmp_path_factory):
    """Three producers and a reassembler, a watcher, and an impatient producer, all through one outage of the broker."""
    folder, seen = tmp_path_factory.mktemp("outage"), SimpleNamespace(sent=[])
    for topic in ("totalled", "watched", "lossy"):
        rig.create(topic, 4)
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        # The third comes back long after the others, and after any grace that the reassembler gives.
        producers = [enter(rig.producing("totalled", folder / f"producer-{n}")) for n in range(3)]
        command = reassemble(rig, "totalled", folder, "--window", "10s", "--lateness", "1s", "--idle-after", "3s")
        reassembler = enter(logged(folder / "reassembler", *command))
        traffic, watcher = enter(rig.traffic("watched", 200)), enter(rig.watching("watched", folder / "changes"))
        impatient = enter(rig.producing("lossy", folder / "impatient", "-X", "message.timeout.ms=3000"))

        def tick():
            for number, producer in enumerate(producers):
                records = [{"key": f"k{n}", "time": now_millis(), "value": number} for n in range(8)]
                feed(producer, records)
                seen.sent += records
            feed(impatient, [{"key": "a"}])

        def go_on(seconds):
            end = time.monotonic() + seconds
            traffic.send_until(lambda: tick() or time.monotonic() > end, dict.fromkeys("abcdefgh", 1), 20)

        go_on(4)
        rig.kill("kafka")
        go_on(OUTAGE_SECONDS)
        seen.told_during_outage = impatient.warnings()
        producers[2].send_signal(signal.SIGSTOP)
        rig.start("kafka")
        late = producers.pop()
        eventually(lambda: "watched" in rig.admin.list_topics().topics and rig.end_offsets("watched"))
        seen.failed_rounds, failed = (
            watcher.metric("failed_rounds_total"),
            watcher.process.warnings().count("a round failed"),
        )
        with contextlib.suppress(AssertionError):
            traffic.send_until(lambda: tick() or watcher.changes(), {"hot": 1}, 800, 60)
        seen.changes, seen.failed_since = watcher.changes(), watcher.process.warnings().count("a round failed") - failed
        traffic.send_until(lambda: tick() or len(lines_of(folder / "totals.jsonl")) >= 32, {"a": 1}, 10)
        late.send_signal(signal.SIGCONT)
        for producer in [*producers, late, impatient]:
            producer.stdin.close()
        assert [producer.wait(60) for producer in [*producers, late]] == [0, 0, 0]
        seen.impatient = impatient.wait(60), impatient.warnings()
        with contextlib.suppress(AssertionError):
            eventually(lambda: "set aside" in reassembler.warnings(), 15)
        seen.reassembler_warnings = reassembler.warnings()
    seen.folder, seen.counts = folder, json.loads(run(*command, "--until-end").stdout)
    return seen


def test_totals_and_corrections_are_exact_after_an_outage(outage):
    assert outage.counts["late"] > 0 and "set aside" in outage.reassembler_warnings
    assert corrected_totals(outage.folder) == expected_totals(outage.sent, seconds=10)


def test_the_watcher_salts_as_usual_after_an_outage(outage):
    assert outage.changes == [("hot", True)]
    assert outage.failed_since <= 3, "the errors of the outage go on failing rounds"
    assert outage.failed_rounds[0] > 0


def test_losses_are_reported_as_they_happen(outage):
    assert re.search(r"\d+ records were not delivered", outage.told_during_outage)
    assert outage.impatient[0] == 1 and "are lost" in outage.impatient[1]


def test_a_key_near_the_limit_stays_salted_and_spares_the_lagging_partition(rig, tmp_path):
    rig.create("near", 4)
    hot, *quiet = rig.keys_on("near", 0, 36)
    mix = dict.fromkeys(quiet, 2) | {hot: 50}
    flags = ["--sustain", "3s", "--hold", "4s", "--lag-floor", "200"]
    with rig.traffic("near", 500) as traffic, rig.watching("near", tmp_path / "changes", *flags) as watcher:
        traffic.send_until(watcher.changes, mix, 700)
        traffic.send_until(lambda: max(watcher.metric("partition_lag")) < 200, mix, 600)
        traffic.send_for(8, mix, 600)
        assert watcher.changes() == [(hot, True)]
    destinations = [record.partition() for record in sorted(salted(rig, "near"), key=lambda it: it.timestamp())]
    assert set(destinations[:30]) == {1, 2, 3}


def test_the_fewest_warm_keys_are_salted_and_top_keys_are_named_when_none_may_be(rig, tmp_path):
    rig.create("warm", 4)
    mix = dict.fromkeys(rig.keys_on("warm", 0, 4), 1)
    with rig.traffic("warm", 500) as traffic:
        with rig.watching("warm", tmp_path / "ordered", "--never-salt", "k*") as watcher:
            traffic.send_until(lambda: "top keys" in watcher.process.warnings(), mix, 750, 30)
            shown = status(rig, "warm")
            assert "Nothing is salted" in shown
            assert json.loads(status(rig, "warm", "--lagging", "--json"))["lagging"]["partition"] == 0
            assert all(f'"{key}" at' in text for key in mix for text in (shown, watcher.process.warnings()))
        with rig.watching("warm", tmp_path / "changes", "--sustain", "4s") as watcher:
            traffic.send_until(watcher.changes, mix, 750, 30)
            traffic.send_for(6, mix, 750)
            assert [is_on for _, is_on in watcher.changes()] == [True, True]


def test_a_salted_key_spreads_over_added_partitions(rig, tmp_path):
    rig.create("growing", 4)
    run(*rig.command("on", "growing", "hot"))
    with rig.producing("growing", tmp_path / "log") as producer:

        def uses_all():
            before = rig.end_offsets("growing")
            feed(producer, [{"key": "hot"}] * 70)
            eventually(lambda: sum(rig.end_offsets("growing")) == sum(before) + 70)
            return all(end > start for start, end in zip(before, rig.end_offsets("growing"), strict=True))

        assert uses_all()
        rig.admin.create_partitions([NewPartitions("growing", 7)])["growing"].result()
        eventually(lambda: len(rig.admin.list_topics("growing").topics["growing"].partitions) == 7)
        eventually(uses_all, 20)


def test_a_partition_without_a_leader_stops_neither_salting_nor_watching_nor_totals_for_good(rig, tmp_path):
    @contextlib.contextmanager
    def second_broker():
        with server("second-broker", tmp_path, port, rig.controller_port) as broker:
            eventually(lambda: len(rig.admin.list_topics().brokers) == 2)
            yield
            broker.terminate()
            broker.wait(60)
        # Until the cluster knows that it has gone, the next test's topic could be placed on it.
        eventually(lambda: len(rig.admin.list_topics().brokers) == 1)

    port, command = free_port(), reassemble(rig, "limping", tmp_path / "totals", "--idle-after", "2s")
    with contextlib.ExitStack() as stack:
        with second_broker():
            topic = NewTopic("limping", 4, replica_assignment=[[1], [1], [1], [2]])
            rig.admin.create_topics([topic])["limping"].result()
            [hot] = rig.keys_on("limping", 0, 1)
            rig.put("limping", [(n, {"key": "first", "time": 1_425_000_000_000, "value": 1}) for n in range(4)])
            stack.enter_context(logged(tmp_path / "log", *command))
            eventually(lambda: (tmp_path / "totals/checkpoint.json").exists())
        eventually(lambda: rig.admin.list_topics("limping").topics["limping"].partitions[3].leader == -1)
        # The traffic ends by checking that every record was delivered.
        with rig.traffic("limping", 200) as traffic, rig.watching("limping", tmp_path / "changes") as watcher:
            traffic.send_until(watcher.changes, {hot: 1}, 800, 30)
            traffic.send_until(lambda: min(watcher.metric("partition_incoming_rate")[1:3]) > 100, {hot: 1}, 500, 20)
            traffic.send_for(4, {hot: 1}, 500)
        assert lines_of(tmp_path / "totals/totals.jsonl") == [], "the partition may have records waiting"
        with second_broker():
            eventually(lambda: lines_of(tmp_path / "totals/totals.jsonl"), 60)


def test_the_watcher_restores_the_flags_that_redis_lost_and_no_others(rig, tmp_path):
    rig.create("amnesia", 4)
    with (
        rig.traffic("amnesia", 500) as traffic,
        rig.watching("amnesia", tmp_path / "changes", "--hold", "1h") as watcher,
    ):
        for key in ("by-hand", "turned-off"):
            run(*rig.command("on", "amnesia", key))
        traffic.send_until(watcher.changes, {"hot": 1}, 1_200)
        run(*rig.command("off", "amnesia", "turned-off"))
        eventually(lambda: watcher.metric("salted_keys") == [2])

        def flags():
            return {it["key"]: it["flag"] for it in map(json.loads, status(rig, "amnesia", "--json").splitlines())}

        before = flags()
        rig.kill("redis")
        rig.start("redis")
        eventually(lambda: flags() == before, 10)
        assert (sorted(before), watcher.changes()) == (["by-hand", "hot"], [("hot", True)])


def test_a_producer_follows_flags_without_scanning_redis(rig, tmp_path):
    rig.create("unscanned", 4)
    rig.ask_redis("CONFIG", "RESETSTAT")
    with rig.producing("unscanned", tmp_path / "log") as producer:
        run(*rig.command("on", "unscanned", "hot"))
        eventually(lambda: feed(producer, [{"key": "hot"}]) or salted(rig, "unscanned"))
    assert "cmdstat_scan" not in rig.ask_redis("INFO", "commandstats")
