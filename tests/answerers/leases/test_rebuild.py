"""The ledgers here are written by the real fold."""

import asyncio
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.answerers.leases import service, store
from handrail.answerers.leases.memory import Busy, MemoryLeases
from handrail.answerers.leases.rebuild import Rebuild, RebuildInterrupted
from handrail.answerers.leases.store import RedisLeases
from handrail.core.envelopes import Completed, Granted, InDoubt, OverBudget, Unavailable
from handrail.errors import HandrailError
from handrail.runtime.embedded.redis_server import RedisServer
from tests.answerers.leases.asking import Call, ListLedger, acquire, lease, now_ms, until
from tests.core.story import START

pytestmark = pytest.mark.usefixtures("quick_rebuilds")


@pytest.fixture
async def redis_store(server):
    opened = RedisLeases(server.url, "handrail")
    yield opened
    await opened.aclose()


async def rebuilt(redis_store):
    async with asyncio.timeout(60):
        while not await redis_store.trusted():
            await asyncio.sleep(0.01)


async def test_a_first_start_on_an_empty_ledger_is_ready_when_it_returns(leases):
    assert leases.fault is None


async def test_an_emptied_redis_gets_back_its_results_holders_and_fence(
    leases, ledger, client, redis_store
):
    done, running, failed = (Call(ledger, f"s{n}", f"k{n}", n) for n in range(3))
    for call in (done, running, failed):
        await call.ask(leases)
    await leases.answer(done.finish(output="refunded"))
    await leases.answer(failed.finish(is_error=True))
    before = await redis_store.held()

    client.flushall()
    await rebuilt(redis_store)

    assert await redis_store.held() == before != []
    assert await Call(ledger, "again0", "k0", 0).ask(leases) == Completed("refunded")
    assert (await Call(ledger, "again2", "k2", 2).ask(leases)).fence == 4


async def test_a_redis_that_lost_only_its_last_write_is_not_believed(
    leases, ledger, client, server, redis_store
):
    client.save()
    first = Call(ledger, "s1")
    await first.ask(leases)
    await leases.answer(first.finish(output="refunded"))
    server.kill()
    server.start()
    assert client.exists("handrail:1:handrail:state")
    assert not isinstance(await Call(ledger, "s2").ask(leases), Granted)
    await rebuilt(redis_store)
    assert await Call(ledger, "s3").ask(leases) == Completed("refunded")


async def test_an_eviction_withdraws_trust(redis_store, client):
    await Rebuild(redis_store, ListLedger([])).run()
    client.set("cached", "x" * 2**21, ex=600)
    client.config_set("maxmemory-policy", "volatile-lru")
    client.config_set("maxmemory", 2**21)
    await until(lambda: not client.exists("cached"))
    client.config_set("maxmemory", 0)
    assert not await redis_store.trusted()


async def test_a_primary_that_was_a_replica_for_a_while_is_not_believed(redis_store, client):
    await Rebuild(redis_store, ListLedger([])).run()
    state = client.get("handrail:1:handrail:state")
    with RedisServer() as other:
        client.replicaof("127.0.0.1", urlsplit(other.url).port)
        client.replicaof("NO", "ONE")
    # As the other server would have handed it back, with its last writes missing.
    client.set("handrail:1:handrail:state", state)
    assert not await redis_store.trusted()


async def test_a_grant_still_on_its_way_to_the_ledger_is_not_given_twice(
    leases, ledger, client, redis_store
):
    first = Call(ledger, "s1")
    on_its_way = await leases.answer(first.question)
    client.flushall()
    await until(lambda: client.exists("handrail:1:handrail:unresolved"))

    assert isinstance(await leases.answer(first.question), Unavailable)
    second = Call(ledger, "s2")
    waiting = asyncio.create_task(leases.answer(second.question))
    await asyncio.sleep(0.2)
    assert not await redis_store.trusted()
    first.hear(on_its_way)
    await rebuilt(redis_store)

    assert [held.lease.session_id for held in await redis_store.held()] == ["s1"]
    await leases.answer(first.finish(output="refunded"))
    assert not isinstance(await waiting, Granted)


async def test_a_call_that_runs_from_start_to_end_during_the_reading_keeps_its_fence(
    redis_store, ledger
):
    call = Call(ledger, "s1")

    class Overtaken(ListLedger):
        async def read(self):
            batch = await super().read()
            if call.decision.verdict == "hold":
                call.hear(Granted(9, now_ms() + 60_000))
                await redis_store.record([(call.finish(), now_ms())])
            return batch

    await Rebuild(redis_store, Overtaken(ledger)).run()
    assert (await redis_store.take(acquire(lease(key="next")), now_ms())).fence == 10


async def test_entries_written_again_after_a_crash_bring_nothing_back(redis_store, ledger):
    call = Call(ledger, "s1")
    call.hear(Granted(7, now_ms() + 60_000))
    call.finish(is_error=True)
    for again in (ledger[:2], ledger[:3]):
        assert await Rebuild(redis_store, ListLedger(ledger + again)).run(force=True)
        assert await redis_store.held() == []


async def test_of_several_workers_one_rebuilds(start_leases, ledger, redis_store):
    readers = []

    def read(_):
        readers.append(ListLedger(ledger))
        return readers[-1]

    workers = await asyncio.gather(*(start_leases(read=read) for _ in range(4)))
    assert [worker.fault for worker in workers] == [None] * 4
    assert sum(hasattr(reader, "behind") for reader in readers) == 1


async def test_a_dead_workers_rebuild_is_taken_over(start_leases, redis_store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "CLAIM_MS", 200)
        await redis_store.rebuild_step("claim", "dead")
    await start_leases()
    await rebuilt(redis_store)
    assert not await redis_store.rebuild_step("finish", "dead")


async def test_a_second_loss_voids_the_rebuild_under_way(redis_store, ledger, client):
    held = Call(ledger, "s1")
    rebuilding = asyncio.create_task(Rebuild(redis_store, ListLedger(ledger)).run())
    await until(lambda: client.exists("handrail:1:handrail:unresolved"))
    client.flushall()
    held.hear(Unavailable("down"))
    with pytest.raises(RebuildInterrupted):
        await rebuilding
    assert not await redis_store.trusted()


async def test_a_ledger_that_cannot_be_read_grants_nothing_and_is_named(start_leases, monkeypatch):
    monkeypatch.setattr(service, "_REBUILD_WAIT_SECONDS", 0)

    class DamagedRecord(ListLedger):
        async def open(self):
            raise HandrailError("Kafka is down")

    leases = await start_leases(read=lambda _: DamagedRecord([]))
    reply = await leases.answer(acquire(lease()))
    assert reply == Unavailable("Redis could not be rebuilt from the ledger: Kafka is down")


@settings(max_examples=10)
@given(st.permutations(range(3)))
def test_the_twin_is_restored_from_sessions_in_any_order(order):
    sessions, live = [[], [], []], MemoryLeases()
    for number, ending in enumerate([{"is_error": True}, {"output": "refunded"}, None]):
        call = Call(sessions[number], f"s{number}", "k" if ending else "open", now=START)
        grant = call.hear(live.answer(call.question, START))
        if ending:
            live.answer(call.finish(**ending), START)
    restored = MemoryLeases()
    for entry in (entry for number in order for entry in sessions[number]):
        restored.restore(entry)

    def reply(key, order, now=START):
        return restored.answer(Call([], "new", key, order, now).question, now)

    assert reply("k", 1) == Completed("refunded")
    assert reply("other", 1) == Busy(("lock",), grant.expires_at)
    assert reply("other", 1, grant.expires_at) == InDoubt("s2", call.decision.event_id)
    assert reply("other", 2).fence == 4


BUDGET = """
[budgets.refunds]
tools = ["refund"]
sum = "order"
limit = 100
window_seconds = 3600
"""


async def used(redis_store):
    return [use.used for use in await redis_store.budgets_used(now_ms())]


async def spent_in_every_way(ledger, leases):
    """A call's order number is its amount, so the total says which calls count."""
    old = Call(ledger, "old", "old", 16, now_ms() - 3_600_000, policy=BUDGET)
    old.hear(Granted(1, old.story.now + old.question.lease.duration_ms))
    old.finish()
    calls = [Call(ledger, f"s{n}", f"k{n}", n, policy=BUDGET) for n in (1, 2, 4, 8)]
    for call in calls:
        await call.ask(leases)
    done, _running, failed, unknown = calls
    await leases.answer(done.finish())
    await leases.answer(failed.finish(is_error=True))
    await leases.answer(unknown.finish(outcome_unknown=True))


async def test_an_emptied_redis_gets_back_its_charges_and_its_doubts(
    leases, ledger, client, redis_store
):
    await spent_in_every_way(ledger, leases)
    assert await used(redis_store) == ["11"]
    # As a worker that recovers writes them again, with the latest left out.
    ledger += [entry for entry in ledger if entry.header.type != "tool_result"]
    client.flushall()
    await rebuilt(redis_store)
    assert await used(redis_store) == ["11"]
    assert (await Call(ledger, "retry", "k8", 8, policy=BUDGET).ask(leases)).session_id == "s8"

    await Rebuild(redis_store, ListLedger(ledger)).run(force=True)
    assert await used(redis_store) == ["11"]


async def test_a_guard_gets_back_its_charges_and_its_doubts(leases, ledger):
    await spent_in_every_way(ledger, leases)
    restored = MemoryLeases()
    for entry in ledger:
        restored.restore(entry)

    def reply(key, amount):
        return restored.answer(Call([], "new", key, amount, policy=BUDGET).question, now_ms())

    assert (reply("new", 90), reply("k8", 8).session_id) == (OverBudget("refunds", "11"), "s8")


async def test_a_redis_that_lost_only_a_refund_makes_it_again(
    leases, ledger, client, server, redis_store
):
    call = Call(ledger, "s1", order=60, policy=BUDGET)
    await call.ask(leases)
    client.save()
    await leases.answer(call.finish(is_error=True))
    server.kill()
    server.start()
    await rebuilt(redis_store)
    assert await used(redis_store) == []


async def test_a_charge_still_on_its_way_to_the_ledger_is_not_spent_twice(
    leases, ledger, client, redis_store
):
    first = Call(ledger, "s1", "k1", 60, policy=BUDGET)
    on_its_way = await leases.answer(first.question)
    client.flushall()
    await until(lambda: client.exists("handrail:1:handrail:unresolved"))
    waiting = asyncio.create_task(Call(ledger, "s2", "k2", 61, policy=BUDGET).ask(leases))
    await asyncio.sleep(0.1)
    first.hear(on_its_way)
    assert not isinstance(await waiting, Granted)
    await rebuilt(redis_store)
    reply = await Call(ledger, "s3", "k3", 62, policy=BUDGET).ask(leases)
    assert reply == OverBudget("refunds", "60")
