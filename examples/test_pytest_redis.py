"""pytest-redis spawns Larder as its Redis, from a link on PATH that is named redis-server:
`pytest examples/test_pytest_redis.py --redis-exec "$(command -v redis-server)"`."""

from pytest_redis import factories

strict_proc = factories.redis_proc(password="secret", save="900 1", db_count=2)
strict_client = factories.redisdb("strict_proc")


def test_the_default_server(redisdb):
    assert redisdb.incr("visits") == 1
    assert "Larder" in str(redisdb.lolwut())


def test_a_configured_server(strict_client):
    assert strict_client.config_get("save") == {"save": "900 1"}
