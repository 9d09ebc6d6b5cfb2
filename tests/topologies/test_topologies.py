"""The examples of Sentinel and twemproxy, and a cluster client. See docs/replication.md."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import redis

EXAMPLES = Path(__file__).parents[2] / "examples"
LARDER = os.environ.get("LARDER", "larder")
FIRST_PORT = int(os.environ.get("FIRST_PORT", "6380"))
HOST = "127.0.0.1"


@pytest.fixture
def spawn(tmp_path):
    children = []

    def start(*words):
        children.append(subprocess.Popen([str(word) for word in words], cwd=tmp_path))

    yield start
    for child in children:
        child.terminate()
        child.wait()


def eventually(holds):
    deadline = time.monotonic() + 90
    while True:
        with contextlib.suppress(redis.RedisError):
            if holds():
                return
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_larder(spawn, port, *arguments):
    spawn(LARDER, "--bind", HOST, "--port", port, "--save", "", *arguments)
    client = redis.Redis(HOST, port)
    eventually(client.ping)
    return client


def test_sentinel_replaces_a_killed_master(spawn):
    spawn(EXAMPLES / "sentinel.sh", FIRST_PORT)
    addresses = [(HOST, FIRST_PORT + index) for index in (3, 4, 5)]
    sentinels = redis.Sentinel(addresses, socket_timeout=2)

    def knows_all(sentinel):
        seen = sentinel.sentinel_master("larder")
        return seen["num-slaves"] == seen["num-other-sentinels"] == 2

    eventually(lambda: all(map(knows_all, sentinels.sentinels)))
    client, confirmed = sentinels.master_for("larder"), []
    old_master = client.info()["process_id"]

    def write(replicas):
        key = f"key:{time.monotonic_ns()}"
        _, count = client.pipeline(transaction=False).set(key, 1).wait(replicas, 1000).execute()
        if count == 2:
            confirmed.append(key)
        return count >= replicas

    eventually(lambda: all(write(2) for _ in range(500)))
    os.kill(old_master, signal.SIGKILL)
    eventually(lambda: write(1) and client.info()["process_id"] != old_master)
    rejoined = start_larder(spawn, FIRST_PORT)
    eventually(lambda: rejoined.info().get("master_link_status") == "up")
    assert client.exists(*confirmed) == rejoined.exists(*confirmed) == len(confirmed)


def test_twemproxy_keeps_a_hash_tag_on_one_server(spawn, tmp_path):
    settings = (EXAMPLES / "twemproxy.yml").read_text()
    for index, port in enumerate((6379, 6380, 6381)):
        settings = settings.replace(f":{port}", f":@{FIRST_PORT + 6 + index}")
    (tmp_path / "proxy.yml").write_text(settings.replace("@", ""))
    servers = [start_larder(spawn, FIRST_PORT + index) for index in (7, 8)]
    spawn("nutcracker", "-c", "proxy.yml", "-a", HOST, "-s", FIRST_PORT + 9)
    proxy = redis.Redis(HOST, FIRST_PORT + 6, protocol=2, driver_info=None)
    eventually(proxy.ping)
    for user in range(100):
        proxy.sadd(f"{{{user}}}:a", 1, 2)
        proxy.sadd(f"{{{user}}}:b", 2, 3)
        assert proxy.sinter(f"{{{user}}}:a", f"{{{user}}}:b") == {b"2"}
    sizes = [server.dbsize() for server in servers]
    assert sum(sizes) == 200
    assert min(sizes) > 0


def test_a_cluster_client_uses_the_emulated_cluster(spawn):
    start_larder(spawn, FIRST_PORT + 10, "--cluster-enabled", "emulated")
    cluster = redis.RedisCluster(HOST, FIRST_PORT + 10)
    cluster.mset({"{user}:a": 1, "{user}:b": 2})
    assert cluster.mget_nonatomic("{user}:a", "other") == [b"1", None]
    assert cluster.cluster_countkeysinslot(cluster.keyslot("user")) == 2
