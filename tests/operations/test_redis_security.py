"""A Redis that speaks only TLS, to the user that deploy/redis.acl describes."""

import asyncio
import shutil
from contextlib import asynccontextmanager
from urllib.parse import quote, urlencode, urlsplit

import pytest

from handrail.answerers.leases import service
from handrail.answerers.leases.service import Leases
from handrail.core.envelopes import Completed, Granted, Unavailable
from handrail.kafka.connection import Connection
from handrail.runtime.embedded.process_reaper import ProcessReaper
from tests.answerers.leases.asking import (
    ListLedger,
    acquire,
    charge,
    complete,
    doubt,
    lease,
    release,
)
from tests.operations.commands import rows
from tests.operations.redis_failover import Sentinel
from tests.operations.servers import PASSWORD, start_redis

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")


@pytest.fixture(scope="module")
def url(certificates):
    def made(scheme="rediss", password=PASSWORD, host="127.0.0.1", ca="ca", **options):
        options["ssl_ca_certs"] = getattr(certificates, ca)
        query = urlencode(options) if scheme == "rediss" else ""
        return f"{scheme}://handrail:{quote(password, safe='')}@{host}:{port}/1?{query}"

    with ProcessReaper() as reaper:
        port = start_redis(reaper, certificates)
        yield made


@asynccontextmanager
async def started(url):
    leases = Leases(url, Connection("127.0.0.1:1"), lambda _: ListLedger([]))
    await leases.start()
    try:
        yield leases
    finally:
        await leases.close()


async def test_a_key_passes_from_call_to_call_with_only_the_rights_that_ship(url, certificates):
    pair = {"ssl_certfile": certificates.client, "ssl_keyfile": certificates.client_key}
    async with started(url(**pair)) as leases:
        assert isinstance(await leases.answer(acquire(lease("s1", lock="l"))), Granted)
        waiting = asyncio.create_task(leases.answer(acquire(lease("s2"))))
        listed = await asyncio.to_thread(rows, "leases", "list", "--redis", f"{url()}\n")
        await leases.answer(complete(lease("s1", lock="l")))
        assert await waiting == Completed("done")
    assert [row["session_id"] for row in listed] == ["s1"]


async def test_a_primary_is_found_through_a_sentinel_over_tls(url, certificates):
    port = urlsplit(url()).port
    with Sentinel(port, certificates) as sentinel:
        place = f"{urlsplit(sentinel.url).port}/handrail"
        through = url().replace("rediss", "rediss+sentinel").replace(f":{port}", f":{place}")
        async with started(through) as leases:
            assert isinstance(await leases.answer(acquire(lease("t1", "tls"))), Granted)
            await leases.answer(release(lease("t1", "tls")))


async def test_budgets_need_only_the_rights_that_ship(url):
    first, second = (lease(name, None, charges=(charge("60"),)) for name in ("b1", "b2"))
    async with started(url()) as leases:
        await leases.answer(acquire(first))
        await leases.answer(doubt(first))
        listed = await asyncio.to_thread(rows, "leases", "list", "--budgets", "--redis", url())
        await leases.answer(release(first))
        assert isinstance(await leases.answer(acquire(second)), Granted)
        await leases.answer(release(second))
    assert [row["used"] for row in listed] == ["60"]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"password": "hunter2"}, "refused the user name or password"),
        ({"ca": "stranger"}, "certificate verify failed"),
        ({"host": "localhost"}, "Hostname mismatch"),
        ({"scheme": "redis"}, "rediss://"),
    ],
)
async def test_a_mistake_grants_nothing_and_is_named(url, mistake, cause, monkeypatch):
    monkeypatch.setattr(service, "TIMEOUT_SECONDS", 60)
    async with started(url(**mistake)) as leases:
        reply = await leases.answer(acquire(lease("s3", "another")))
    assert isinstance(reply, Unavailable)
    assert cause in reply.cause
    assert "s3cret" not in reply.cause
