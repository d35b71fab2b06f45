"""After an erasure, both stores keep the session's keys and charges, and none of its content."""

import asyncio
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from handrail.answerers.leases.grants import Busy
from handrail.answerers.leases.memory import MemoryLeases
from handrail.answerers.leases.rebuild import Rebuild
from handrail.answerers.leases.store import RedisLeases, Untrusted
from handrail.clock import now_ms
from handrail.core.envelopes import Completed, Granted, OverBudget, ResultErased
from handrail.core.erased_leases import kept_after_erasure, outlives_archive, read_kept
from handrail.core.questions import Ask, questions_of
from tests.answerers.leases.asking import ListLedger
from tests.core.story import Story

pytestmark = pytest.mark.usefixtures("quick_rebuilds")

MARKER = "4111-1111"
POLICY = """
[tools.refund]
side_effect = true
access = "allow"
lock = "order:{order}"

[budgets.refunds]
tools = ["refund"]
per = "{card}"
sum = "amount"
limit = 100
window_seconds = 3600
"""


def refund(story, name, amount=0, key=None):
    """The held call, and its question."""
    arguments = {"order": f"{MARKER}{name}", "card": MARKER, "amount": amount}
    held = story.call("refund", arguments, idempotency_key=f"{MARKER}{key or name}")
    return held, next(asked for asked in story.asked if asked.ask is Ask.ACQUIRE)


def opened(session_id):
    story = Story(POLICY, session_id)
    story.now = now_ms()
    story.source()
    return story


async def erased_session(answer):
    """Each call's amount is a power of two, so a total says which of them count."""
    story = opened("erased")
    endings = {
        "done": {"output": f"paid {MARKER}"},
        "running": None,
        "unknown": {"outcome_unknown": True},
        "failed": {"is_error": True},
    }
    for power, (name, ending) in enumerate(endings.items()):
        held, question = refund(story, name, 2**power)
        allowed = story.answer(held, await answer(question))
        if ending:
            story.result(allowed, **ending)
            await answer(story.asked[0])
    # Its grant is still on its way to the ledger.
    await answer(refund(story, "granted", 16)[1])
    before = list(story.entries)
    story.send("erase", token=story.token("erase"))
    await answer(next(asked for asked in story.asked if asked.ask is Ask.ERASE))
    return before, [entry.without_content() for entry in before] + story.entries[len(before) :]


async def assert_what_is_kept(take):
    async def reply(name, amount=0, key=None, later_ms=0):
        question = refund(opened(f"{name} {key} {amount} {later_ms}"), name, amount, key)[1]
        return await take(replace(question, deadline=None), now_ms() + later_ms)

    for name in ("done", "running", "unknown"):
        assert await reply(name) == ResultErased()
    assert await reply("new", 94) == OverBudget("refunds", "7")
    assert isinstance(await reply("running", key="other"), Busy)
    for name in ("failed", "granted"):
        assert (await reply(name)).fence > 4
    assert isinstance(await reply("unknown", key="another"), Granted)
    assert isinstance(await reply("running", key="other", later_ms=600_000), Granted)


def everything_in(client):
    read = {"hash": client.hgetall, "string": client.get, "set": client.smembers}
    read["zset"] = lambda name: client.zrange(name, 0, -1)
    return repr({name: read[client.type(name)](name) for name in client.scan_iter()})


def in_memory(leases):
    async def answer(question, now=None):
        return leases.answer(question, now or now_ms())

    return answer


@pytest.mark.parametrize("then", ["nothing", "zombies", "a restart"])
async def test_in_memory(then):
    leases = MemoryLeases()
    before, after = await erased_session(in_memory(leases))
    if then == "zombies":
        for question in (q for entry in before for q in questions_of(entry) if q.lease):
            leases.answer(question, now_ms())
    elif then == "a restart":
        leases = MemoryLeases()
        for entry in after:
            leases.restore(entry)
    assert MARKER not in repr(vars(leases))
    await assert_what_is_kept(in_memory(leases))


@pytest.mark.parametrize(
    "then", ["nothing", "zombies", "emptied", "emptied with the key still there"]
)
async def test_in_redis(then, leases, server, client, ledger):
    before, after = await erased_session(leases.answer)
    if then == "zombies":
        for question in (q for entry in before for q in questions_of(entry) if q.lease):
            await leases.answer(question)
    await leases.close()
    async with aclosing(RedisLeases(server.url, "handrail")) as store:
        if then.startswith("emptied"):
            client.flushall()
            entries = after if then == "emptied" else before + after[len(before) :]
            await Rebuild(store, ListLedger(entries)).run()
        assert MARKER not in everything_in(client)
        assert [(use.per, use.used) for use in await store.budgets_used(now_ms())] == [
            ("(erased)", "7")
        ]
        await assert_what_is_kept(store.take)


async def test_a_redis_that_lost_the_erasure_loses_the_content_in_its_rebuild(
    leases, server, client
):
    async def all_but_the_erasure(question):
        return None if question.ask is Ask.ERASE else await leases.answer(question)

    _, after = await erased_session(all_but_the_erasure)
    assert MARKER in everything_in(client)
    await leases.close()
    client.delete("handrail:1:handrail:state")
    async with aclosing(RedisLeases(server.url, "handrail")) as store:
        retry = refund(opened("retry"), "done", 1)[1]
        assert await store.take(retry, now_ms()) is Untrusted.WAIT
        await Rebuild(store, ListLedger(after)).run()
        assert MARKER not in everything_in(client)
        await assert_what_is_kept(store.take)


async def test_a_rebuild_finds_an_erasure_that_is_written_while_it_reads(server):
    before, after = await erased_session(in_memory(MemoryLeases()))
    entries = after[: len(before)]

    class Overtaken(ListLedger):
        notes = 0

        async def note_end(self):
            self.notes += 1
            if self.notes == 3:
                entries.extend(after[len(before) :])
            await super().note_end()

    async with aclosing(RedisLeases(server.url, "handrail")) as store:
        await Rebuild(store, Overtaken(entries)).run()
        await assert_what_is_kept(store.take)


async def test_an_erasure_ends_the_wait_of_other_sessions_for_its_key(leases):
    story = opened("erased")
    held, question = refund(story, "running")
    story.answer(held, await leases.answer(question))
    waiting = asyncio.create_task(leases.answer(refund(opened("other"), "running")[1]))
    await asyncio.sleep(0.05)
    story.send("erase", token=story.token("erase"))
    await leases.answer(story.asked[0])
    assert await waiting == ResultErased()


async def test_the_entries_that_outlive_an_archive_are_enough_for_a_rebuild(server):
    story, live = opened("closed"), MemoryLeases()
    for name, amount, ending in (
        ("done", 1, {"output": "paid"}),
        ("failed", 2, {"is_error": True}),
    ):
        held, question = refund(story, name, amount)
        story.result(story.answer(held, live.answer(question, now_ms())), **ending)
    retained = list(filter(outlives_archive, story.entries))
    assert len(retained) == 4
    async with aclosing(RedisLeases(server.url, "handrail")) as store:
        await Rebuild(store, ListLedger(retained)).run()
        assert await store.take(refund(opened("a"), "done", 1)[1], now_ms()) == Completed("paid")
        assert (await store.take(refund(opened("b"), "failed", 99)[1], now_ms())).fence == 3

    # An amount is kept only while it counts.
    (call,) = read_kept(kept_after_erasure(retained, now_ms() + 3_600_000)).calls
    assert (bool(call.key), call.charges) == (True, ())
