import asyncio
import functools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail.analysis.judges import JudgeError, JudgeRunner
from handrail.core.envelopes import Judged, JudgeFailed
from tests.analysis.judges.cases import request

PATIENCE = 60


def objects(case):
    return [{"message": f"no, {case.agent_id}"}]


async def objects_later(case):
    await asyncio.sleep(0)
    return objects(case)


class Objector:
    async def __call__(self, case):
        return objects(case)


CALLABLES = [
    objects,
    objects_later,
    Objector(),
    functools.partial(objects_later),
    lambda case: objects_later(case),
]


@pytest.mark.parametrize("judge", CALLABLES)
async def test_any_callable_is_a_judge_with_or_without_await(judge):
    runner = JudgeRunner(judge)
    outcome = await runner.run(request(), PATIENCE)
    assert [finding.message for finding in outcome.findings] == ["no, writer"]
    assert runner.run_sync(request(), PATIENCE) == outcome


@pytest.mark.parametrize(
    "error", [ValueError("x"), SystemExit(3), asyncio.CancelledError(), StopIteration()]
)
@pytest.mark.parametrize("is_async", [False, True])
async def test_whatever_a_judge_raises_is_a_failure_that_frees_its_slot(error, is_async):
    errors = [error]

    def judge(case):
        if errors:
            raise errors.pop()
        return []

    async def async_judge(case):
        return judge(case)

    runner = JudgeRunner(async_judge if is_async else judge, concurrency=1)
    failure = await runner.run(request(), PATIENCE)
    assert isinstance(failure, JudgeFailed)
    assert "timed out" not in failure.cause
    assert await runner.run(request(), PATIENCE) == Judged(())


async def test_a_cause_is_short_and_can_be_stored():
    def judge(case):
        raise ValueError("\ud800\n" + "x" * 100_000)

    failure = await JudgeRunner(judge).run(request(), PATIENCE)
    assert failure.cause.startswith("the judge raised ValueError: ? x")
    assert len(failure.cause.encode()) < 2_000


async def test_a_slow_judge_is_cancelled_at_the_time_out():
    cancelled = asyncio.Event()

    async def judge(case):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    outcome = await JudgeRunner(judge).run(request(), 0.05)
    assert outcome == JudgeFailed("the judge timed out after 0.05 s")
    await asyncio.wait_for(cancelled.wait(), PATIENCE)


async def test_a_judge_that_swallows_its_cancellation_still_times_out():
    release = asyncio.Event()

    async def judge(case):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await release.wait()
        return []

    assert isinstance(await JudgeRunner(judge).run(request(), 0.05), JudgeFailed)
    release.set()


async def test_cancelling_the_caller_cancels_the_judge():
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def judge(case):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    caller = asyncio.create_task(JudgeRunner(judge).run(request(), PATIENCE))
    await started.wait()
    caller.cancel()
    with pytest.raises(asyncio.CancelledError):
        await caller
    await asyncio.wait_for(cancelled.wait(), PATIENCE)


async def test_a_question_past_its_deadline_is_not_asked():
    asked = []
    assert isinstance(await JudgeRunner(asked.append).run(request(), -1), JudgeFailed)
    assert asked == []


async def test_a_hung_thread_keeps_its_slot_and_leaves_the_loop_free():
    release, asked = threading.Event(), []

    def judge(case):
        asked.append(case.text)
        release.wait(PATIENCE)
        return []

    runner = JudgeRunner(judge, concurrency=1)
    for text in ("first", "second", "third"):
        assert isinstance(await runner.run(request(text), 0.05), JudgeFailed)
    release.set()
    assert await runner.run(request("fourth"), PATIENCE) == Judged(())
    assert asked == ["first", "fourth"]


def test_the_bound_holds_across_threads_and_loops():
    together, inside, peaks = threading.Barrier(3), [], []

    def judge(case):
        inside.append(case)
        together.wait(PATIENCE)
        peaks.append(len(inside))
        together.wait(PATIENCE)
        inside.pop()
        return []

    runner = JudgeRunner(judge, concurrency=3)
    with ThreadPoolExecutor(12) as pool:
        outcomes = list(pool.map(lambda _: runner.run_sync(request(), PATIENCE), range(12)))
    assert outcomes == [Judged(())] * 12
    assert max(peaks) == 3


def test_a_blocking_caller_gets_its_time_out_from_an_async_judge_that_blocks():
    release = threading.Event()

    async def judge(case):
        release.wait(PATIENCE)
        return []

    assert isinstance(JudgeRunner(judge).run_sync(request(), 0.05), JudgeFailed)
    release.set()


@pytest.mark.parametrize(("judge", "concurrency"), [("local", 1), (sys.exit, 0)])
def test_a_runner_that_could_never_answer_is_refused(judge, concurrency):
    with pytest.raises(JudgeError):
        JudgeRunner(judge, concurrency)


async def test_the_log_says_where_a_judge_failed_and_quotes_no_agent(caplog):
    def careless(request):
        raise ValueError(request.text)

    failure = await JudgeRunner(careless).run(request(), PATIENCE)
    assert "$9k" in failure.cause
    assert "in careless" in caplog.text
    assert "$9k" not in caplog.text
