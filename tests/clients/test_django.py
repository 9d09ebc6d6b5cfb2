from django.core.cache.backends.redis import RedisCache


def test_the_cache_backend(url):
    cache = RedisCache(url, {"KEY_PREFIX": "site"})
    cache.set("user", {"name": "Zoë"}, timeout=60)
    assert cache.get("user") == {"name": "Zoë"}
    assert not cache.add("user", "other")
    assert cache.get_or_set("visits", 1) == 1
    assert cache.incr("visits", 9) == 10
    cache.set_many({"a": 1, "b": [2]}, timeout=60)
    assert cache.get_many(["a", "b", "c"]) == {"a": 1, "b": [2]}
    assert cache.touch("a", timeout=None)
    assert cache.incr_version("a") == 2
    assert cache.get("a", version=2) == 1
    cache.set("user", "gone", timeout=0)
    assert not cache.has_key("user")
    cache.clear()
    assert cache.get("b") is None
