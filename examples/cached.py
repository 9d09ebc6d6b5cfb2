"""Cache-aside with a lease, on redis-py."""

from collections.abc import Callable
from typing import Any


def cached(client: Any, key: str, seconds: int, load: Callable[[], bytes]) -> bytes:
    value, token = client.execute_command("CACHE.GET", key)
    if value is not None:
        return bytes(value)
    try:
        fresh = load()
    except BaseException:
        client.execute_command("CACHE.RELEASE", key, token or "")
        raise
    client.execute_command("CACHE.SET", key, token or "", fresh, "EX", seconds, "JITTER", 10)
    return fresh
