"""Redis and the in-memory twin answer alike, whatever the order and however often asked."""

import asyncio
import uuid

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from handrail.answerers.leases.memory import Busy, MemoryLeases
from handrail.answerers.leases.rebuild import Rebuild
from handrail.answerers.leases.store import RedisLeases
from handrail.core.envelopes import Completed, Granted, InDoubt
from handrail.core.questions import Ask
from handrail.runtime.embedded.redis_server import RedisServer
from tests.answerers.leases.asking import ListLedger, lease, question

ASKS = [Ask.ACQUIRE] * 4 + [Ask.LOOKUP, Ask.COMPLETE, Ask.RELEASE, Ask.RELEASE, Ask.DOUBT]
shapes = st.fixed_dictionaries(
    {
        "key": st.sampled_from([None, "a", "a", "a:b"]),
        "lock": st.sampled_from([None, "a", "a", ""]),
        "deployment": st.sampled_from(["d", "d", "d", "d:a"]),
        "binding": st.sampled_from(["x", "x", "x", "y"]),
        "duration_ms": st.sampled_from([5, 100]),
    }
).filter(lambda shape: (shape["key"], shape["lock"]) != (None, None))
steps = st.tuples(st.sampled_from(ASKS), st.integers(0, 5), st.sampled_from([0, 0, 0, 5]))
BOTH = [{"key": "a", "lock": "a", "duration_ms": 5}] * 6


@pytest.fixture(scope="module")
def url():
    with RedisServer() as server:
        yield server.url


async def ask_redis(store, asked, now):
    if asked.ask in (Ask.LOOKUP, Ask.ACQUIRE):
        return await store.take(asked, now)
    return await store.record([(asked, now)])


@settings(max_examples=100)
@given(st.lists(shapes, min_size=6, max_size=6), st.lists(steps, min_size=10, max_size=40))
@example(BOTH, [(Ask.RELEASE, 0, 0), (Ask.ACQUIRE, 0, 0), (Ask.ACQUIRE, 1, 0)])
@example(BOTH, [(Ask.ACQUIRE, 0, 0), (Ask.ACQUIRE, 1, 5), (Ask.COMPLETE, 0, 0), (Ask.LOOKUP, 1, 0)])
def test_both_stores_agree_and_never_give_one_thing_to_two_calls(url, shapes, steps):
    attempts = [lease(f"s{number}", **shape) for number, shape in enumerate(shapes)]

    async def play(store):
        await Rebuild(store, ListLedger([])).run()
        memory, now = MemoryLeases(), 1_800_000_000_000
        grants, ended, done = {}, set(), set()
        for ask, number, passed in steps:
            now += passed
            mine = attempts[number]
            result = "\0é" * number if ask is Ask.COMPLETE and mine.key is not None else None
            asked = question(ask, mine, result=result)
            reply = await ask_redis(store, asked, now)
            assert reply == memory.answer(asked, now)

            rivals = [other for other in grants if other not in ended and clash(mine, other)]
            if ask in (Ask.COMPLETE, Ask.RELEASE):
                ended.add(mine)
                done |= {(mine.deployment, mine.key)} if result is not None else set()
            elif isinstance(reply, Granted):
                assert not rivals and mine not in ended
                assert (mine.deployment, mine.key) not in done
                assert mine in grants or all(reply.fence > g.fence for g in grants.values())
                assert grants.setdefault(mine, reply).fence == reply.fence
            elif isinstance(reply, Completed):
                assert (mine.deployment, mine.key) in done
            elif isinstance(reply, Busy | InDoubt):
                assert rivals or ask is Ask.LOOKUP
        assert {held.lease for held in await store.held()} == grants.keys() - ended

    async def main():
        store = RedisLeases(url, uuid.uuid4().hex)
        try:
            await play(store)
        finally:
            await store.aclose()

    asyncio.run(main())


def clash(one, other):
    same_key = one.key is not None and one.key == other.key
    same_lock = one.lock is not None and one.lock == other.lock
    return one != other and one.deployment == other.deployment and (same_key or same_lock)
