"""A stack that runs release one's own functions, updated to today's. `scripts/check-compat` runs this."""

import time

from ministack import ministack
from support import ROOT, eventually


def test_what_release_one_s_functions_stored_is_served_after_the_update(tmp_path):
    with ministack(tmp_path) as cloud:
        old = cloud.deploy_release_one("stack", ROOT / "target/compat/programs")
        old.call("PUT", "/v1/users/ann/likes/bob")
        old.call("PUT", "/v1/users/bob/likes/ann")
        [match] = eventually(lambda: old.all("/v1/users/ann/matches"))
        key = old.call("PUT", "/v1/users/ann/devices/d")["key"]
        readings = [{"time": int(time.time()) - 100 + n, "values": {"n": n}} for n in range(20)]
        old.call("POST", "/v1/devices/d/readings", {"readings": readings[:10]})
        assert "/write" not in old.call("GET", "/openapi.json")["paths"]

        new = cloud.deploy("stack")
        assert "/write" in new.call("GET", "/openapi.json")["paths"]
        assert new.call("GET", "/v1/users/ann/matches/bob")["id"] == match["id"]
        assert (
            new.send("POST", "/v1/ingest/d", {"readings": readings[5:]}, {"Authorization": f"Bearer {key}"})[0] == 200
        )
        assert [it["values"]["n"] for it in new.all("/v1/devices/d/readings")] == list(range(20))
        assert "not served" not in new.smoke()
