"""A stack that runs the last release's own functions, updated to today's. `scripts/check-compat` runs this."""

import time

from ministack import ministack
from support import eventually, last_release


def test_what_the_last_release_s_functions_stored_is_served_after_the_update(tmp_path):
    with ministack(tmp_path) as cloud:
        old = cloud.deploy_last_release("stack", last_release("programs"))
        old.call("PUT", "/v1/users/ann/likes/bob")
        old.call("PUT", "/v1/users/bob/likes/ann")
        [match] = eventually(lambda: old.all("/v1/users/ann/matches"))
        key = old.call("PUT", "/v1/users/ann/devices/d")["key"]
        readings = [{"time": int(time.time()) - 100 + n, "values": {"n": n}} for n in range(20)]
        old.call("POST", "/v1/devices/d/readings", {"readings": readings[:10]})
        old_version = old.call("GET", "/openapi.json")["info"]["version"]

        new = cloud.deploy("stack")
        assert new.call("GET", "/openapi.json")["info"]["version"] != old_version
        assert new.call("GET", "/v1/users/ann/matches/bob")["id"] == match["id"]
        assert (
            new.send("POST", "/v1/ingest/d", {"readings": readings[5:]}, {"Authorization": f"Bearer {key}"})[0] == 200
        )
        assert [it["values"]["n"] for it in new.all("/v1/devices/d/readings")] == list(range(20))
        assert "not served" not in new.smoke()
