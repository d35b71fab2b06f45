"""Redis outlives an upgrade. The golden file is never edited: a new format gets another."""

import json
from contextlib import aclosing
from pathlib import Path

from handrail.answerers.leases.grants import Busy
from handrail.answerers.leases.names import FORMAT
from handrail.answerers.leases.rebuild import Rebuild
from handrail.answerers.leases.store import RedisLeases
from handrail.core.envelopes import Completed, Conflict, Granted, InDoubt, OverBudget, ResultErased
from tests.answerers.leases.asking import (
    ListLedger,
    acquire,
    charge,
    complete,
    doubt,
    lease,
    release,
)
from tests.core.story import START

GOLDEN = Path(__file__).parents[2] / "golden"

DONE = lease("s1", "refund-1", "order:1")
RUNNING = lease("s2", "refund-é", "order:2")
FAILED = lease("s3", "refund-3")
PAID = lease("s4", None, charges=(charge("84.20", per="é"),))
UNKNOWN = lease("s5", "k", charges=(charge("0.1", per="é"),))
UNPAID = lease("s6", None, charges=(charge("5", per="é"),))


async def opened(server):
    store = RedisLeases(server.url, "handrail")
    await Rebuild(store, ListLedger([])).run()
    return store


def stored(client):
    # It names this run of the server, and so is never of use to another.
    client.delete("handrail:1:handrail:state")
    read = {
        "hash": client.hgetall,
        "string": client.get,
        "zset": lambda name: [[*pair] for pair in client.zrange(name, 0, -1, withscores=True)],
    }
    return {name: read[client.type(name)](name) for name in sorted(client.keys())}


def load(client, file_name):
    for name, value in json.loads((GOLDEN / file_name).read_bytes()).items():
        if isinstance(value, dict):
            client.hset(name, mapping=value)
        elif isinstance(value, list):
            client.zadd(name, dict(value))
        else:
            client.set(name, value)


async def test_todays_code_writes_the_keys_of_its_format(server, client):
    async with aclosing(await opened(server)) as store:
        for each in (DONE, RUNNING, FAILED):
            await store.take(acquire(each), START)
        await store.record([(complete(DONE, "refunded €84"), START), (release(FAILED), START)])
    assert stored(client) == json.loads((GOLDEN / f"redis-{FORMAT}.json").read_bytes())


async def test_todays_code_writes_the_budgets_of_its_format(server, client):
    async with aclosing(await opened(server)) as store:
        for seconds, each in enumerate((PAID, UNKNOWN, UNPAID)):
            await store.take(acquire(each), START + 1000 * seconds)
        outcomes = (complete(PAID), doubt(UNKNOWN), release(UNPAID))
        await store.record((outcome, START + 3000) for outcome in outcomes)
    assert stored(client) == json.loads((GOLDEN / f"redis-{FORMAT}-budgets.json").read_bytes())


async def test_the_budgets_of_format_1_still_mean_what_they_meant(server, client):
    load(client, "redis-1-budgets.json")
    greedy = acquire(lease("new", None, charges=(charge("100", per="é"),)))
    async with aclosing(await opened(server)) as store:
        assert await store.take(greedy, START + 3000) == OverBudget("refunds", "84.3")
        assert await store.take(greedy, START + 60_000) == OverBudget("refunds", "0.1")
        assert await store.take(acquire(lease("new", "k")), START + 3000) == InDoubt("s5", "c")


async def test_an_erased_sessions_keys_of_format_1_still_mean_what_they_meant(server, client):
    load(client, "redis-1-erased.json")
    async with aclosing(await opened(server)) as store:
        assert await store.take(acquire(lease(key="4111-1111done")), 0) == ResultErased()
        locked = acquire(lease(key=None, lock="order:4111-1111running"))
        until = (await store.take(locked, 0)).until
        assert isinstance(await store.take(locked, until), Granted)


async def test_the_keys_of_format_1_still_mean_what_they_meant(server, client):
    load(client, "redis-1.json")

    async with aclosing(await opened(server)) as store:

        async def reply(asked, now_ms=START):
            return await store.take(acquire(asked), now_ms)

        assert await reply(lease("new", DONE.key)) == Completed("refunded €84")
        assert await reply(lease("new", DONE.key, binding="other")) == Conflict()
        assert await reply(RUNNING) == Granted(2, START + RUNNING.duration_ms)
        assert isinstance(await reply(lease("new", RUNNING.key)), Busy)
        assert await reply(lease("new", None, RUNNING.lock), START + 10**6) == InDoubt("s2", "c")
        assert await reply(FAILED) is None
        assert (await reply(lease("new", FAILED.key, DONE.lock))).fence == 4
