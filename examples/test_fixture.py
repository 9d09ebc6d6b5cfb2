"""With the larder-server wheel and redis-py installed: `pytest examples/test_fixture.py`."""

import pytest
import redis


def test_a_session_expires(larder):
    client = redis.Redis.from_url(larder.url)
    client.set("session", "ann", ex=3600)
    larder.clock.advance(3601)
    assert client.get("session") is None


def test_a_failover_refuses_one_write(larder):
    client = redis.Redis.from_url(larder.url)
    larder.faults.error("READONLY You can't write against a read only replica.", times=1)
    with pytest.raises(redis.ReadOnlyError):
        client.set("key", "value")
    assert client.set("key", "value")
