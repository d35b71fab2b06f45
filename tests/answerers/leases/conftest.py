import pytest
import redis

from handrail.answerers.leases import primary
from handrail.answerers.leases.service import Leases
from handrail.kafka.connection import Connection
from handrail.runtime.embedded.redis_server import RedisServer
from tests.answerers.leases.asking import ListLedger


@pytest.fixture
def quick_rebuilds(monkeypatch):
    monkeypatch.setattr(primary, "CONFIRMED_SECONDS", 0.05)


@pytest.fixture
def server():
    with RedisServer() as running:
        yield running


@pytest.fixture
def client(server):
    with redis.Redis.from_url(server.url, decode_responses=True) as connected:
        yield connected


@pytest.fixture
def ledger():
    return []


@pytest.fixture
async def start_leases(server, ledger):
    """Each call is one more worker's lease agent."""
    started = []

    async def start(url=server.url, read=lambda _: ListLedger(ledger)):
        started.append(Leases(url, Connection("127.0.0.1:1"), read))
        await started[-1].start()
        return started[-1]

    yield start
    for each in started:
        await each.close()


@pytest.fixture
async def leases(start_leases):
    return await start_leases()
