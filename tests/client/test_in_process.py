"""What only a guard in process has: its own policy, judge and ledger file."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from handrail import AsyncGuard, Guard, HandrailError, Policy, Refused, Reviewer, Undecided, audit
from handrail.answerers.leases.memory import MemoryLeases
from handrail.client.story import play, policy_text
from tests.client.world import DEMO_VERDICTS, ORDER, POLICY, Counting, Gate

ROOT = Path(__file__).parents[2]
NEEDS_APPROVAL = Policy("[tools.refund]\nside_effect = true")


def opened(guard):
    session = guard.session()
    session.source(ORDER)
    return session


def test_the_designs_example_runs_and_loads_no_broker_client_or_model():
    script = """
import sys
from handrail import Guard

session = Guard().session()
session.source("The budget is $5k.", label="Budget", guardrail=None)
decision = session.handoff("writer", "The budget is $50,000.")
assert decision.verdict == "freeze" and session.frozen
assert not {"faust", "confluent_kafka", "torch", "redis"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_support_agent_pays_once():
    example = ROOT / "examples" / "support_agent.py"
    output = subprocess.check_output([sys.executable, example], text=True)
    assert "reply: We are sorry" in output and "stopped at writer" in output
    assert "payments made: [('A-1042', 84.2)]" in output


@pytest.mark.parametrize("answer", [False, None, 1, "yes", [True]])
def test_only_a_literal_true_from_the_callback_approves(answer):
    answers = iter([answer, True])
    guard = Guard(NEEDS_APPROVAL, on_approval=lambda call: next(answers))
    refund = guard.tool(Counting(), name="refund")
    tools = opened(guard).tools("clerk")
    with pytest.raises(HandrailError):
        tools.call("refund", {"amount": 1})
    tools.call("refund", {"amount": 2})
    assert refund.inputs == [{"amount": 2}]


def test_a_freeze_while_the_callback_thinks_voids_its_answer():
    def approve_too_late(call):
        session.handoff("writer", "Order 17 cost $842.00.")
        return True

    guard = Guard(NEEDS_APPROVAL, on_approval=approve_too_late)
    guard.tool(pytest.fail, name="refund")
    session = opened(guard)
    with pytest.raises(Refused, match="frozen"):
        session.tools("clerk").call("refund")


def test_a_call_that_nobody_could_approve_is_refused_at_once():
    guard = Guard(NEEDS_APPROVAL)
    guard.tool(pytest.fail, name="refund")
    with pytest.raises(Refused, match="names no reviewer"):
        opened(guard).tools("clerk").call("refund")


def test_a_held_call_times_out_with_nobody_asking():
    guard = Guard(POLICY.amended({"timeouts": {"approval_seconds": 0.05}}))
    assert opened(guard).propose("clerk", "refund").wait().reason == "approval_timeout"


def test_a_judge_makes_the_mode_hybrid_and_its_failure_blocks():
    def judge(request):
        if "gift" in request.text:
            return [{"severity": "high", "message": "no gift was promised"}]
        raise OSError("it is down")

    guard, heard = Guard(judge=judge), []
    guard.listen(heard.append)
    session = opened(guard)
    assert guard.policy.tables.handoffs.mode == "hybrid"
    assert session.handoff("writer", ORDER).reason == "judge_failed"
    assert "judge_failed" in [notice.kind for notice in heard]
    assert session.handoff("writer", "The order came with a gift.").verdict == "freeze"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy": "[tools.a]\n"}, r"Policy\(text\)"),
        ({"policy": "missing.toml"}, r"missing\.toml"),
        ({"mode": "strict"}, "mode"),
        ({"mode": "deterministic", "judge": list}, "never asks"),
        ({"timeout_seconds": 0}, "more than 0"),
        ({"prefix": "shop"}, "needs `brokers`"),
        ({"brokers": "kafka.invalid:9092", "policy": POLICY}, "the workers decide"),
        ({"brokers": ""}, "HOST:PORT"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_its_cause(options, cause):
    with pytest.raises(HandrailError, match=cause):
        Guard(**options)


def test_fifty_threads_share_one_key_and_never_a_lock():
    guard, inside, overlaps = Guard(POLICY), threading.Lock(), []
    send = guard.tool(Counting("sent"), name="send", idempotency_key="one")

    @guard.tool
    def ship(order):
        overlaps.append(not inside.acquire(blocking=False))
        threading.Event().wait(0.001)
        inside.release()

    def work():
        tools = opened(guard).tools("clerk")
        tools.call("ship", {"order": 17})
        results.append(tools.call("send"))

    results, threads = [], [threading.Thread(target=work) for _ in range(50)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert results == ["sent"] * 50 and len(send.inputs) == 1
    assert overlaps == [False] * 50
    assert audit.verify(guard.entries()).ok


async def test_a_cancelled_caller_leaves_the_key_taken_until_its_thread_ends():
    guard = AsyncGuard(POLICY)
    send = guard.tool(Gate("sent"), name="send", idempotency_key="one")
    session = guard.session()
    await session.source(ORDER)
    first = asyncio.create_task(session.tools("clerk").call("send"))
    assert await asyncio.to_thread(send.entered.wait, 120)
    first.cancel()
    send.entered.clear()
    retry = asyncio.create_task(session.tools("clerk").call("send"))
    await asyncio.wait([first])
    send.opened.set()
    assert await retry == "sent" and not send.entered.is_set()


async def test_a_tool_cancelled_in_mid_flight_may_have_acted_so_its_key_is_not_freed():
    guard, entered = AsyncGuard(POLICY), asyncio.Event()

    @guard.tool(idempotency_key="one")
    async def send():
        entered.set()
        await asyncio.Event().wait()

    session = guard.session()
    await session.source(ORDER)
    first = asyncio.create_task(session.tools("clerk").call("send"))
    await entered.wait()
    first.cancel()
    await asyncio.wait([first])
    check = await session.tools("clerk").check("send")
    assert check.would_be.reason == "in_doubt"


async def test_a_sync_guard_works_inside_a_loop_and_has_an_async_twin():
    guard = Guard(POLICY)
    guard.tool(Counting(), name="lookup")
    session = opened(guard)
    twin = guard.as_async().session(session.id)
    assert await twin.tools("clerk").call("lookup") == "done"
    await twin.handoff("writer", "Order 17 cost $842.00.")
    assert session.frozen


def test_the_demos_story_plays_in_process_and_can_leave_work_for_a_reviewer():
    reviewer, verdicts = Reviewer.generate(), []
    guard = Guard(Policy(policy_text(reviewer.public_key)))
    assert (
        play(guard, reviewer, lambda _, d: d and verdicts.append(d.verdict), leave_open=True) == 1
    )
    assert " ".join(verdicts) == DEMO_VERDICTS
    pending = guard.pending()
    assert (len(pending.calls), len(pending.freezes)) == (1, 1)


async def never_answer(call):
    await asyncio.Event().wait()


def answer_late(call):
    threading.Event().wait(0.1)
    return True


@pytest.mark.parametrize("callback", [never_answer, answer_late])
async def test_a_slow_callback_is_bound_by_the_callers_time_out_and_the_holds(callback):
    for seconds, error, policy in (
        (0.02, Undecided, NEEDS_APPROVAL),
        (None, Refused, NEEDS_APPROVAL.amended({"timeouts": {"approval_seconds": 0.02}})),
    ):
        guard = Guard(policy, on_approval=callback)
        guard.tool(pytest.fail, name="refund")
        session = opened(guard)
        twin = guard.as_async().session(session.id)
        with pytest.raises(error, match=r"still held|not approved in time"):
            session.tools("clerk").call("refund", timeout_seconds=seconds)
        with pytest.raises(error, match=r"still held|not approved in time"):
            await twin.tools("clerk").call("refund", timeout_seconds=seconds)
        assert not guard.pending().calls


def test_a_long_result_in_a_full_session_still_frees_its_lock():
    guard = Guard(POLICY.amended({"limits": {"entries": 3}}))
    guard.tool(Counting("word " * 20_000), name="ship")
    opened(guard).tools("clerk").call("ship", {"order": 17})
    assert guard.entries()[-1].header.type == "tool_result"
    assert opened(guard).propose("clerk", "ship", {"order": 17}).decision.verdict == "allow"


async def test_a_freed_lock_is_offered_to_its_next_caller_and_not_to_all(monkeypatch):
    asked, answer = [], MemoryLeases.answer
    monkeypatch.setattr(MemoryLeases, "answer", lambda *given: asked.append(1) or answer(*given))
    guard, served = AsyncGuard(POLICY), []

    @guard.tool
    async def ship(order, place):
        await asyncio.sleep(0)
        served.append(place)

    async def work(place):
        session = guard.session()
        await session.source(ORDER)
        await session.tools("clerk").call("ship", {"order": 17, "place": place})

    await asyncio.gather(*map(work, range(40)))
    assert served == list(range(40)) and len(asked) <= 5 * 40


def test_the_callback_does_not_answer_for_a_tools_own_approvers():
    guard = Guard(POLICY, on_approval=lambda call: True)
    session = opened(guard)
    assert session.propose("clerk", "deploy").held
    assert session.propose("clerk", "refund").decision.reason == "approved"


def test_a_guard_whose_ledger_file_was_replaced_runs_no_tool(tmp_path):
    path = tmp_path / "ledger"
    with Guard(POLICY, ledger=path) as guard:
        guard.tool(pytest.fail, name="send")
        session = opened(guard)
        path.rename(tmp_path / "rotated")
        with pytest.raises(HandrailError, match="ledger"):
            session.tools("clerk").call("send")
