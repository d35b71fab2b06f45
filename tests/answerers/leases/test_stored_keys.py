"""Redis outlives an upgrade. The golden file is never edited: a new format gets another."""

import json
from contextlib import aclosing
from pathlib import Path

from handrail.answerers.leases.names import FORMAT
from handrail.answerers.leases.rebuild import Rebuild
from handrail.answerers.leases.store import Store, Taken
from handrail.core.envelopes import Completed, Conflict, Granted, InDoubt
from tests.answerers.leases.asking import ListLedger, acquire, complete, lease, release
from tests.core.story import START

GOLDEN = Path(__file__).parents[2] / "golden"

DONE = lease("s1", "refund-1", "order:1")
RUNNING = lease("s2", "refund-é", "order:2")
FAILED = lease("s3", "refund-3")


async def opened(server):
    store = Store(server.url, "handrail")
    await Rebuild(store, ListLedger([])).run()
    return store


async def written(server, client):
    async with aclosing(await opened(server)) as store:
        for each in (DONE, RUNNING, FAILED):
            await store.take(acquire(each), START)
        await store.end([complete(DONE, "refunded €84"), release(FAILED)])
    # It names this run of the server, and so is never of use to another.
    client.delete(store.names.of("state"))
    read = {"hash": client.hgetall, "string": client.get}
    return {name: read[client.type(name)](name) for name in sorted(client.keys())}


async def test_todays_code_writes_the_keys_of_its_format(server, client):
    golden = json.loads((GOLDEN / f"redis-{FORMAT}.json").read_bytes())
    assert await written(server, client) == golden


async def test_the_keys_of_format_1_still_mean_what_they_meant(server, client):
    for name, value in json.loads((GOLDEN / "redis-1.json").read_bytes()).items():
        client.hset(name, mapping=value) if isinstance(value, dict) else client.set(name, value)

    async with aclosing(await opened(server)) as store:

        async def reply(asked, now_ms=START):
            return await store.take(acquire(asked), now_ms)

        assert await reply(lease("new", DONE.key)) == Completed("refunded €84")
        assert await reply(lease("new", DONE.key, binding="other")) == Conflict()
        assert await reply(RUNNING) == Granted(2, START + RUNNING.duration_ms)
        assert isinstance(await reply(lease("new", RUNNING.key)), Taken)
        assert await reply(lease("new", None, RUNNING.lock), START + 10**6) == InDoubt("s2", "c")
        assert await reply(FAILED) is None
        assert (await reply(lease("new", FAILED.key, DONE.lock))).fence == 4
