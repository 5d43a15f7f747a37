"""Fixtures that several suites share."""

import pytest


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    # Imported here, so that the suites that need no Kafka do not load its client.
    from kafka_rig import started

    with started(tmp_path_factory.mktemp("servers")) as rig:
        yield rig
