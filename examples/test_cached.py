"""`larder exec -- pytest examples/test_cached.py`."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from cached import cached


def test_a_failure_frees_the_lease_and_a_crowd_loads_once():
    client, loads = redis.Redis.from_url(os.environ["REDIS_URL"]), []

    def load():
        loads.append(time.sleep(0.05))
        return b"row"

    with pytest.raises(ZeroDivisionError):
        cached(client, "python", 60, lambda: 1 / 0)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda _: cached(client, "python", 60, load), range(8)))
    assert (rows, len(loads)) == ([b"row"] * 8, 1)
