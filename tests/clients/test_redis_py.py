import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from redis.cache import CacheConfig


def in_threads(work, count=4):
    with ThreadPoolExecutor(count) as pool:
        for future in [pool.submit(work) for _ in range(count)]:
            future.result()


def test_every_type_comes_back(client):
    client.set("text", "jam", ex=100)
    client.hset("hash", mapping={"a": 1, "b": 2})
    client.rpush("list", "x", "y")
    client.sadd("set", "m")
    client.zadd("scores", {"low": 1.5, "high": 3})
    entry = client.xadd("stream", {"field": "value"})

    assert client.get("text") == "jam"
    assert 0 < client.ttl("text") <= 100
    assert client.hgetall("hash") == {"a": "1", "b": "2"}
    assert client.blpop(["list"], 1)[1] == "x"
    assert set(client.smembers("set")) == {"m"}
    assert dict(client.zrange("scores", 0, -1, withscores=True)) == {"low": 1.5, "high": 3}
    assert client.xrange("stream") == [(entry, {"field": "value"})]
    assert client.info()["redis_version"] == "8.8.0"
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        client.incr("hash")


def test_a_scan_finds_all_that_a_pipeline_wrote(client):
    keys = {f"key:{number}" for number in range(2000)}
    with client.pipeline(transaction=False) as pipeline:
        for key in keys:
            pipeline.set(key, 1)
        assert all(pipeline.execute())
    assert set(client.scan_iter("key:*")) == keys


def test_watched_transactions_lose_no_update(client):
    def add_one(pipeline):
        value = int(pipeline.get("total") or 0)
        pipeline.multi()
        pipeline.set("total", value + 1)

    in_threads(lambda: [client.transaction(add_one, "total") for _ in range(25)])
    assert client.get("total") == "100"


def test_a_lock_excludes_others(client):
    def add_under_lock():
        for _ in range(25):
            with client.lock("lock", timeout=30, sleep=0.001) as lock:
                assert lock.extend(5)
                client.set("total", int(client.get("total") or 0) + 1)

    in_threads(add_under_lock)
    assert client.get("total") == "100"
    assert not client.exists("lock")


def test_messages_arrive_in_order(client):
    with client.pubsub() as subscriber:
        subscriber.psubscribe("news.*")
        assert subscriber.get_message(timeout=30)["type"] == "psubscribe"
        for number in range(50):
            assert client.publish("news.today", number) == 1
        received = [int(subscriber.get_message(timeout=30)["data"]) for _ in range(50)]
    assert received == list(range(50))


def test_the_client_side_cache_is_used_and_invalidated(url):
    writer = redis.Redis.from_url(url)
    reader = redis.Redis.from_url(url, protocol=3, cache_config=CacheConfig())
    writer.set("price", "old")
    assert reader.get("price") == b"old"
    hits = writer.info("stats")["keyspace_hits"]
    assert reader.get("price") == b"old"
    assert writer.info("stats")["keyspace_hits"] == hits

    writer.set("price", "new")
    deadline = time.monotonic() + 30
    while reader.get("price") != b"new":
        assert time.monotonic() < deadline
