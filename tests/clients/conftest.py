"""Workloads for unmodified clients. REDIS_URL names the server, which they empty."""

import os

import pytest
import redis


@pytest.fixture
def url():
    address = os.environ["REDIS_URL"]
    with redis.Redis.from_url(address) as client:
        client.flushall()
    return address


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(url, request):
    with redis.Redis.from_url(url, protocol=request.param, decode_responses=True) as connected:
        yield connected
