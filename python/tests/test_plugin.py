import socket
import time
from datetime import UTC, datetime, timedelta

import pytest
import redis
from larder_server import Larder, LarderError
from redis.backoff import NoBackoff
from redis.retry import Retry


def connect(server, **options):
    return redis.Redis.from_url(server.url, retry=Retry(NoBackoff(), 0), **options)


@pytest.mark.parametrize("attempt", range(6))
def test_each_test_has_a_clean_server(larder, attempt):
    client = connect(larder)
    assert client.set("key", attempt, nx=True)
    assert not client.script_exists("e0e1f9fabfc9d4800c877a703b823ac0578ff8db")[0]
    client.script_load("return 1")
    larder.faults.error("ERR left behind")


def test_the_clock(larder):
    client = connect(larder)
    larder.clock.freeze()
    larder.clock.set(datetime(2001, 9, 9, 1, 46, 40, tzinfo=UTC))
    larder.clock.advance(timedelta(minutes=1))
    larder.clock.advance(0.25)
    assert client.time() == (1_000_000_060, 250_000)
    larder.clock.resume()
    assert client.time() > (1_000_000_060, 250_000)
    with pytest.raises(LarderError, match="positive"):
        larder.clock.advance(-1)


def test_faults(larder):
    client = connect(larder)
    larder.faults.drop(after=True, command="INCRBY", times=1)
    larder.faults.delay(0.05, key="slow:*")
    with pytest.raises(redis.ConnectionError):
        client.incr("count")
    assert client.get("count") == b"1"
    assert larder.faults.list() == [["DELAY", "50", "KEY", "slow:*"]]
    started = time.monotonic()
    assert client.set("slow:1", "v")
    assert time.monotonic() - started >= 0.05
    larder.faults.clear()
    assert larder.faults.list() == []


@pytest.mark.larder(requirepass="open sesame", appendonly=True, rename_command="KEYS ''")
def test_a_marker_gives_directives(larder):
    client = connect(larder, password="open sesame")
    assert client.info("persistence")["aof_enabled"] == 1
    with pytest.raises(redis.ResponseError, match="unknown command"):
        client.keys()
    larder.faults.error("ERR always")
    larder.faults.clear()
    assert client.ping()


def test_a_bad_directive_is_named():
    with pytest.raises(LarderError, match="did you mean 'maxclients'"):
        Larder(maxclient=1)


def test_stopping_closes_connections():
    with Larder() as server:
        connection = socket.create_connection((server.host, server.port))
        connection.sendall(b"PING\r\n")
        assert connection.recv(16) == b"+PONG\r\n"
    with connection:
        assert connection.recv(16) == b""
    server.stop()
