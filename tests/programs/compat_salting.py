"""Release one's producer and watcher beside today's, on one topic. `scripts/check-compat` runs this."""

import copy
import json

import pytest
from kafka_rig import corrected_totals, expected_totals, feed, reassemble
from support import ROOT, run

HOT = {"hot": 90, "a": 4, "b": 3, "c": 3}
CALM = {"hot": 1, "a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize(("watches", "joins"), [("old", "new"), ("new", "old")])
def test_a_producer_follows_the_other_releases_watcher(rig, tmp_path, watches, joins):
    topic, rigs = f"{watches}-watches", {"old": copy.copy(rig), "new": rig}
    rigs["old"].program = ROOT / "target/compat/programs/evenkeel-salt"
    rig.create(topic, 6)
    probes = []

    def is_salted_by_the_other_release():
        probe = {"key": "hot", "time": 1_425_000_000_000, "value": 1, "probe": len(probes)}
        seen = [it for it in rig.read(topic) if "probe" in json.loads(it.value())]
        probes.append(probe)
        feed(other, [probe])
        return seen and bool(max(seen, key=lambda it: json.loads(it.value())["probe"]).headers())

    with (
        rigs[joins].producing(topic, tmp_path / "other.log") as other,
        rigs[watches].traffic(topic, 500) as traffic,
        rigs[watches].watching(topic, tmp_path / "changes") as watcher,
    ):
        traffic.send_until(watcher.changes, HOT, 1_200)
        traffic.send_until(is_salted_by_the_other_release, HOT, 1_200)
        traffic.send_until(lambda: len(watcher.changes()) == 2, CALM, 100)
        traffic.send_until(lambda: not is_salted_by_the_other_release(), CALM, 100)
        assert watcher.changes() == [("hot", True), ("hot", False)]
        other.stdin.close()
        assert other.wait() == 0

    run(*reassemble(rig, topic, tmp_path, "--until-end"))
    assert corrected_totals(tmp_path) == expected_totals(traffic.sent + probes)
