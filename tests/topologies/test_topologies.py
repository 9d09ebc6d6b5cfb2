"""The examples of Sentinel and twemproxy, and cluster clients. See docs/replication.md."""

import contextlib
import itertools
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

EXAMPLES = Path(__file__).parents[2] / "examples"
LARDER = os.environ.get("LARDER", "larder")
# Eleven ports, away from Redis's usual ones and below those that the system hands out.
FIRST_PORT = int(os.environ.get("FIRST_PORT", "23790"))
WRITERS = 4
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


def test_sentinel_replaces_a_master_that_is_killed_under_load(spawn):
    spawn(EXAMPLES / "sentinel.sh", FIRST_PORT)
    addresses = [(HOST, FIRST_PORT + index) for index in (3, 4, 5)]
    sentinels = redis.Sentinel(addresses, socket_timeout=2)

    def knows_all(sentinel):
        seen = sentinel.sentinel_master("larder")
        return seen["num-slaves"] == seen["num-other-sentinels"] == 2

    eventually(lambda: all(map(knows_all, sentinels.sentinels)))
    client, is_over = sentinels.master_for("larder"), threading.Event()
    old_master = client.info()["process_id"]
    confirmed, writers_seen = [], set()

    def write(writer):
        own = sentinels.master_for("larder")
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            key = f"{writer}:{number}"
            try:
                _, replicas = own.pipeline(transaction=False).set(key, 1).wait(2, 200).execute()
            except redis.RedisError:
                time.sleep(0.05)
                continue
            writers_seen.add(writer)
            if replicas == 2:
                confirmed.append(key)

    with ThreadPoolExecutor(WRITERS) as pool:
        loads = [pool.submit(write, writer) for writer in range(WRITERS)]
        try:
            eventually(lambda: len(confirmed) > 2000)
            os.kill(old_master, signal.SIGKILL)
            eventually(lambda: client.info()["process_id"] != old_master)
            writers_seen.clear()
            eventually(lambda: len(writers_seen) == WRITERS)
            rejoined, before = start_larder(spawn, FIRST_PORT), len(confirmed)
            eventually(lambda: len(confirmed) > before + 500)
        finally:
            is_over.set()
    for load in loads:
        load.result()
    assert rejoined.info()["role"] == "slave"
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


@pytest.fixture
def cluster_port(spawn):
    start_larder(spawn, FIRST_PORT + 10, "--cluster-enabled", "emulated")
    return FIRST_PORT + 10


def test_redis_py_uses_the_emulated_cluster(cluster_port):
    cluster = redis.RedisCluster(HOST, cluster_port)
    cluster.mset({"{user}:a": 1, "{user}:b": 2})
    assert cluster.mget_nonatomic("{user}:a", "other") == [b"1", None]
    assert cluster.cluster_countkeysinslot(cluster.keyslot("user")) == 2
    assert cluster.pipeline(transaction=True).incr("{user}:a").get("{user}:b").execute() == [
        2,
        b"2",
    ]
    assert sorted(cluster.scan_iter()) == [b"{user}:a", b"{user}:b"]


def test_ioredis_uses_the_emulated_cluster(cluster_port):
    script = Path(__file__).with_name("ioredis-cluster.js")
    subprocess.run(["node", script, str(cluster_port)], check=True, timeout=90)


def test_redis_cli_uses_the_emulated_cluster(cluster_port):
    def cli(*words, lines=""):
        command = ["redis-cli", *words]
        return subprocess.check_output(command, input=lines, text=True, timeout=90)

    lines = "MSET {a}1 x {a}2 y\nGET {a}2\nMGET a b\n"
    replies = cli("-c", "-h", HOST, "-p", str(cluster_port), lines=lines)
    assert replies.startswith("OK\ny\nCROSSSLOT")
    assert "All 16384 slots covered" in cli("--cluster", "check", f"{HOST}:{cluster_port}")
