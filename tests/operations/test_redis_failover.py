"""Failovers and a full server, on real Redis servers and sentinels."""

import asyncio
import os
import shutil
import signal
from contextlib import asynccontextmanager
from itertools import count

import pytest

from handrail.answerers.leases import primary
from handrail.answerers.leases.health import check_redis
from handrail.answerers.leases.service import Leases
from handrail.core.envelopes import Completed, Granted, Unavailable
from handrail.kafka.connection import Connection
from handrail.runtime.embedded.redis_server import RedisServer
from tests.answerers.leases.asking import Call, ListLedger, acquire, lease, until
from tests.operations.commands import handrail
from tests.operations.redis_failover import BehindOneAddress, WithSentinels, command, port_of

SHORT_WAIT = "[timeouts]\nlease_wait_seconds = 0.2"

needs_sentinel = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")


@asynccontextmanager
async def lease_agent(url, ledger):
    started = Leases(url, Connection("127.0.0.1:1"), lambda _: ListLedger(ledger))
    try:
        await started.start()
        yield started
    finally:
        await started.close()


async def once_it_answers(worker, ledger, name, key):
    async with asyncio.timeout(120):
        attempts = count()
        while True:
            call = Call(ledger, f"{name}-{next(attempts)}", key, key)
            if not isinstance(reply := await call.ask(worker), Unavailable):
                return call, reply
            await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    ("servers", "kill"),
    [
        (BehindOneAddress, False),
        (BehindOneAddress, True),
        pytest.param(WithSentinels, True, marks=needs_sentinel),
    ],
)
async def test_after_a_failover_workers_grant_again_and_forget_no_key(servers, kill):
    ledger = []
    with servers() as redis:
        async with lease_agent(redis.url, ledger) as worker:
            first, grant = await once_it_answers(worker, ledger, "first", "paid")
            await worker.answer(first.finish(output="refunded"))

            await asyncio.to_thread(redis.fail_over, kill=kill)

            _, reply = await once_it_answers(worker, ledger, "new", "unpaid")
            assert reply.fence > grant.fence
            _, reply = await once_it_answers(worker, ledger, "retry", "paid")
            assert reply == Completed("refunded")
            await until(lambda: worker.fault is None)


async def test_two_primaries_at_once_do_not_grant_one_key_twice(monkeypatch):
    # Long enough for the second worker to start while the first still believes in the old primary.
    monkeypatch.setattr(primary, "CONFIRMED_SECONDS", 2)
    ledger, grants = [], []

    async def ask(worker, name, key):
        if isinstance(await Call(ledger, name, key, key, policy=SHORT_WAIT).ask(worker), Granted):
            grants.append(key)

    with BehindOneAddress() as redis:
        async with lease_agent(redis.url, ledger) as old:
            await ask(old, "before", "before")
            redis.fail_over(demote=False)
            new = Leases(redis.url, Connection("127.0.0.1:1"), lambda _: ListLedger(ledger))
            starting = asyncio.create_task(new.start())
            try:
                for key in map(str, range(12)):
                    await asyncio.gather(ask(old, f"a{key}", key), ask(new, f"b{key}", key))
                _, reply = await once_it_answers(old, ledger, "after", "after")
            finally:
                await starting
                await new.close()
        assert isinstance(reply, Granted) and len(grants) == len(set(grants)) > 1
        assert command(redis.primary, "HLEN", "handrail:1:handrail:held") == len(grants) + 1


@needs_sentinel
async def test_a_majority_of_the_sentinels_decides(monkeypatch):
    monkeypatch.setattr(primary, "CONFIRMED_SECONDS", 0.01)
    with WithSentinels() as redis, RedisServer() as stray:
        first, second, third = redis.sentinels
        command(first, "SENTINEL", "REMOVE", "handrail")
        command(first, "SENTINEL", "MONITOR", "handrail", "127.0.0.1", port_of(stray), 2)
        async with lease_agent(redis.url, []) as worker:
            assert isinstance(await worker.answer(acquire(lease("s1", "k1"))), Granted)
            assert command(stray, "DBSIZE") == 0

            command(first, "SENTINEL", "REMOVE", "handrail")
            command(
                first, "SENTINEL", "MONITOR", "handrail", "127.0.0.1", port_of(redis.primary), 2
            )
            os.kill(second.process.pid, signal.SIGSTOP)
            await asyncio.sleep(0.02)
            assert isinstance(await worker.answer(acquire(lease("s2", "k2"))), Granted)

            second.process.kill()
            third.process.kill()
            await asyncio.sleep(0.02)
            assert "no majority" in (await worker.answer(acquire(lease("s3", "k3")))).cause


@needs_sentinel
async def test_sentinels_and_the_primary_have_passwords_of_their_own():
    with WithSentinels() as redis:
        command(redis.primary, "ACL", "SETUSER", "worker", "on", ">d@ta", "~*", "&*", "+@all")
        for sentinel in redis.sentinels:
            rights = ["on", ">hunter2", "+sentinel|get-master-addr-by-name"]
            command(sentinel, "ACL", "SETUSER", "finder", *rights)
        url = redis.url.replace("//", "//worker:d%40ta@") + "?sentinel_username=finder"
        async with lease_agent(f"{url}&sentinel_password=hunter2", []) as worker:
            assert isinstance(await worker.answer(acquire(lease())), Granted)
        async with lease_agent(f"{url}&sentinel_password=hunter3", []) as worker:
            assert "a sentinel refused" in worker.fault and "hunter" not in worker.fault
        async with lease_agent(redis.url.replace("/handrail/", "/misspelt/"), []) as worker:
            assert "knows no primary of that name" in worker.fault


async def test_a_redis_that_is_out_of_memory_is_not_called_ready():
    async def found():
        return [check async for check in check_redis(server.url, "handrail")]

    with RedisServer() as server:
        async with lease_agent(server.url, []) as worker:
            assert [level for level, _ in await found()] == ["ok"]

            command(server, "CONFIG", "SET", "maxmemory", 1)
            ((level, message),) = await found()
            assert (level, "out of memory" in message) == ("fault", True)
            await until(lambda: "out of memory" in (worker.fault or ""))
            assert "out of memory" in (await worker.answer(acquire(lease()))).cause
            listed = await asyncio.to_thread(handrail, "leases", "list", "--redis", server.url)
            assert "no lease" in listed.stderr

            command(server, "CONFIG", "SET", "maxmemory", 0)
            assert isinstance(await worker.answer(acquire(lease())), Granted)
            await until(lambda: worker.fault is None)
