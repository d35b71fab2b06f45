import asyncio
import os
import signal

import pytest

from handrail.answerers.leases import service
from handrail.core.envelopes import Completed, Free, Granted, InDoubt, Unavailable
from handrail.errors import HandrailError
from tests.answerers.leases.asking import acquire, complete, doubt, lease, lookup, release, until


def scripts_run(client):
    return client.info("commandstats")["cmdstat_evalsha"]["calls"]


async def test_fifty_callers_on_two_workers_get_one_grant_and_then_its_result(start_leases):
    workers = [await start_leases(), await start_leases()]

    async def call(number):
        mine, worker = lease(f"s{number}"), workers[number % 2]
        reply = await worker.answer(acquire(mine))
        if isinstance(reply, Granted):
            await asyncio.sleep(0.2)
            await worker.answer(complete(mine, "refunded"))
        return reply

    replies = await asyncio.gather(*map(call, range(50)))
    assert replies.count(Completed("refunded")) == 49
    assert sum(isinstance(reply, Granted) for reply in replies) == 1


async def test_a_lock_passes_down_a_line_with_no_polling_and_no_stampede(
    start_leases, client, monkeypatch
):
    monkeypatch.setattr(service, "_RECHECK_SECONDS", 600)
    monkeypatch.setattr(service, "_WATCH_SECONDS", 600)
    workers, inside, fences = [await start_leases(), await start_leases()], [], []
    await until(lambda: client.pubsub_numsub("handrail:1:handrail:freed")[0][1] == 2)
    before = scripts_run(client)

    async def call(number):
        mine, worker = lease(f"s{number}", key=None, lock="order"), workers[number % 2]
        fences.append((await worker.answer(acquire(mine))).fence)
        inside.append(number)
        await asyncio.sleep(0.002)
        assert inside.pop() == number and not inside
        await worker.answer(complete(mine))

    await asyncio.gather(*map(call, range(50)))
    assert fences == list(range(1, 51))
    assert scripts_run(client) - before < 50 * 8


async def test_a_call_that_waits_for_a_lock_leaves_its_key_free(leases):
    await leases.answer(acquire(lease("s1", key=None, lock="order")))
    assert await leases.answer(acquire(lease("s2", lock="order"), wait_ms=200)) is None
    assert await leases.answer(lookup(lease("s3"))) == Free()


async def test_a_lease_that_runs_out_leaves_key_and_lock_in_doubt_until_it_ends(leases):
    first = lease("s1", lock="order", duration_ms=100)
    await leases.answer(acquire(first))
    by_key, by_lock = lease("s2"), lease("s3", key="other", lock="order")
    assert await leases.answer(acquire(by_key)) == InDoubt("s1", "c")
    assert await leases.answer(acquire(by_lock)) == InDoubt("s1", "c")
    await leases.answer(complete(first, ""))
    assert await leases.answer(acquire(by_key)) == Completed("")
    assert isinstance(await leases.answer(acquire(by_lock)), Granted)


async def test_an_unknown_outcome_ends_every_wait_at_once(start_leases, client, monkeypatch):
    monkeypatch.setattr(service, "_RECHECK_SECONDS", 600)
    one, other, first = await start_leases(), await start_leases(), lease("s1", lock="order")
    await until(lambda: client.pubsub_numsub("handrail:1:handrail:freed")[0][1] == 2)
    await one.answer(acquire(first))
    wanted = [lease("s2"), lease("s3"), lease("s4", key=None, lock="order")]
    waiting = asyncio.gather(*(other.answer(acquire(each)) for each in wanted))
    await asyncio.sleep(0.1)
    await one.answer(doubt(first))
    assert await waiting == [InDoubt("s1", "c")] * 3


async def test_400_calls_that_each_fail_on_one_key_cost_a_few_scripts_each(leases, client):
    async def call(number):
        # Every other call wants only the lock, and so takes it from under those with the key.
        mine = lease(f"s{number}", key="k" if number % 2 else None, lock="order")
        assert isinstance(await leases.answer(acquire(mine, wait_ms=600_000)), Granted)
        await leases.answer(release(mine))

    before = scripts_run(client)
    await asyncio.gather(*map(call, range(400)))
    assert scripts_run(client) - before < 400 * 10


async def test_an_acquire_past_its_deadline_takes_nothing(leases):
    assert await leases.answer(acquire(lease("s1"), wait_ms=-1)) is None
    assert await leases.answer(lookup(lease("s2"))) == Free()


async def test_a_cancelled_waiter_does_not_hold_up_the_line(leases):
    await leases.answer(acquire(lease("s1")))
    first, second = (asyncio.create_task(leases.answer(acquire(lease(s)))) for s in ("s2", "s3"))
    await asyncio.sleep(0.1)
    first.cancel()
    await leases.answer(release(lease("s1")))
    assert isinstance(await second, Granted)


async def test_with_redis_down_calls_are_refused_and_results_wait_for_it(leases, server):
    await leases.answer(acquire(lease("s1")))
    server.kill()
    reply = await leases.answer(acquire(lease("s2", key="other")))
    assert isinstance(reply, Unavailable) and "Redis at 127.0.0.1:" in reply.cause
    storing = asyncio.create_task(leases.answer(complete(lease("s1"), "kept")))
    await until(lambda: leases.fault)
    assert not storing.done()
    server.start()
    await storing
    assert await leases.answer(acquire(lease("s3"))) == Completed("kept")


async def test_a_redis_that_hangs_is_unavailable(leases, server, monkeypatch):
    monkeypatch.setattr(service, "TIMEOUT_SECONDS", 0.2)
    os.kill(server.pid, signal.SIGSTOP)
    try:
        reply = await leases.answer(acquire(lease()))
    finally:
        os.kill(server.pid, signal.SIGCONT)
    assert "no answer within" in reply.cause


async def test_a_worker_starts_without_redis_and_says_so(start_leases, server, caplog):
    server.kill()
    assert "failed" in (await start_leases()).fault
    assert "blocked for now" in caplog.text
    without = await start_leases(None)
    assert await without.answer(lookup(lease())) == Unavailable(without.fault)


async def test_a_wrong_password_is_named_and_never_shown(start_leases, server, client, caplog):
    client.config_set("requirepass", "right")
    wrong = await start_leases(server.url.replace("//", "//:hunter2@"))
    reply = await wrong.answer(acquire(lease()))
    assert "refused the user name or password" in reply.cause
    assert "hunter2" not in reply.cause + caplog.text
    right = await start_leases(server.url.replace("//", "//:right@"))
    assert isinstance(await right.answer(acquire(lease())), Granted)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:6379",
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2/x@127.0.0.1",
        "redis://localhost:12#hunter2@127.0.0.1",
        "redis://localhost:12?hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1?colour=red",
        "redis+sentinel://:hunter2@127.0.0.1:26379",
        "redis+sentinel://:hunter2@127.0.0.1:26379,/name",
        "redis+sentinel://127.0.0.1:port/name?sentinel_password=hunter2",
        "redis+sentinel://:hunter2@127.0.0.1/name/first",
    ],
)
async def test_a_malformed_url_is_refused_without_being_quoted(start_leases, url):
    with pytest.raises(HandrailError, match="must look like") as refusal:
        await start_leases(url)
    assert "hunter2" not in str(refusal.value)
