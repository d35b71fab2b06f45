"""The pool, with real child processes."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager

import psutil
import pytest

from handrail.analysis import Analyser
from handrail.answerers.analysers import pool as pools
from handrail.answerers.analysers.pool import AnalyserPool
from handrail.answerers.analysers.protocol import AnalyserLimits
from handrail.core.analysis import AnalysisRequest, CheckHandoff
from handrail.core.documents import Context, Document, Kind
from handrail.errors import HandrailError

SOUND, DRIFTING = "The budget is $5,000.", "The budget is $50,000."


def request(session_id, text=SOUND, sources=("The budget is $5k.",)):
    documents = [Document(f"a{n}", Kind.SOURCE, "Budget", each) for n, each in enumerate(sources)]
    context = Context(parents=(len(sources) - 1,), evidence=2 ** len(sources) - 1)
    check = CheckHandoff(Document("b", Kind.HANDOFF, "writer", text), context)
    return AnalysisRequest(session_id, len(sources), "b", check, documents)


def large_request(session_id, sources=1):
    lines = "".join(f"Order {n} of the year came to ${n * 7:,}.\n" for n in range(12_000))
    return request(session_id, lines, [lines.replace("came to", "cost")] * sources)


@asynccontextmanager
async def running_pool(cpu_seconds=60, megabytes=1024):
    pool = AnalyserPool(2, AnalyserLimits(cpu_seconds, megabytes << 20))
    task = asyncio.create_task(pool.run())

    def ask(asked):
        answer = asyncio.get_running_loop().create_future()
        pool.submit(asked, lambda _, analysis: answer.set_result(analysis))
        return answer

    try:
        yield ask
    finally:
        task.cancel()
        await asyncio.wait([task])


def processes():
    children = psutil.Process().children()
    found = [each for each in children if "handrail.answerers.analysers" in each.cmdline()]
    return sorted(found, key=psutil.Process.create_time)


async def test_the_pool_gives_the_answers_of_a_plain_call_while_indexes_come_and_go(monkeypatch):
    monkeypatch.setattr(pools, "_INDEXED_CHARACTERS", 7_000)
    sources = ["The team has 7 members.", "The budget is $5k.", "The launch is on 3 May."]
    asked = [
        request(f"s{number}", text, sources[:count])
        for count in (1, 3, 2, 3)
        for number in range(5)
        for text in (SOUND, DRIFTING)
    ]
    async with running_pool() as ask:
        answers = await asyncio.gather(*map(ask, asked))
    assert answers == [Analyser()(each) for each in asked]
    assert {bool(each.findings) for each in answers} == {True, False}


async def test_a_process_that_is_killed_costs_the_event_that_it_was_on_and_no_other():
    async with running_pool() as ask:
        await ask(request("s"))
        (process,) = processes()
        process.suspend()
        first, second = ask(request("t")), ask(request("s", DRIFTING))
        await asyncio.sleep(0.05)
        process.kill()
        assert "its analyser died" in (await first).failure
        assert await second == Analyser()(request("s", DRIFTING))


async def test_a_process_that_dies_while_idle_or_is_told_to_stop_costs_nothing():
    async with running_pool() as ask:
        await ask(request("s"))
        (process,) = processes()
        for number in (signal.SIGINT, signal.SIGTERM):
            process.send_signal(number)
        assert (await ask(request("s"))).failure is None
        process.kill()
        while process.is_running() or not processes():
            await asyncio.sleep(0.02)
        assert (await ask(request("s"))).failure is None


async def test_a_small_session_does_not_wait_behind_a_large_one():
    async with running_pool() as ask:
        await ask(request("warm"))
        await ask(request("large", sources=["x " * 60_000]))
        processes()[-1].suspend()
        large = ask(large_request("larger"))
        assert (await ask(request("small", DRIFTING))).findings
        assert not large.done()


async def test_an_event_past_the_time_limit_fails_alone():
    async with running_pool(cpu_seconds=0.02) as ask:
        assert "--analyser-seconds" in (await ask(large_request("large", 4))).failure


async def test_a_process_that_hangs_without_working_is_replaced(monkeypatch):
    monkeypatch.setattr(pools, "_PATIENCE", 0)
    async with running_pool() as ask:
        while (await ask(request("s"))).failure:
            pass
        processes()[0].suspend()
        assert "--analyser-seconds" in (await ask(request("s"))).failure


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_an_event_past_the_memory_limit_fails_alone():
    async with running_pool(megabytes=64) as ask:
        too_large = request("large", sources=["😀" + f"{n} " * 2_000_000 for n in range(5)])
        failed, after = ask(too_large), ask(request("next", sources=["x " * 60_000]))
        assert "--analyser-megabytes" in (await failed).failure
        assert (await after).failure is None


async def test_a_pool_that_can_start_no_process_says_so(monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(HandrailError, match="cannot be started"):
        await AnalyserPool(2, AnalyserLimits(1, 2**30)).run()
