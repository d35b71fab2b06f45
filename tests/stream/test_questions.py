"""What the fold asks is answered through the log: by the clock, a judge and Redis."""

import asyncio

import pytest

from tests.core.story import REVIEWERS, Story
from tests.stack import ROOT_IMPORTABLE
from tests.stream.events import call, handoff, new_session, result, source

pytestmark = pytest.mark.stream

POLICY = f"""
[handoffs]
mode = "hybrid"
[judge]
timeout_seconds = 600
[timeouts]
parent_seconds = 1
[tools.refund]
side_effect = true
[tools.ship]
side_effect = true
access = "allow"
{REVIEWERS}"""


async def judge(request):
    if "ponder" in request.text:
        await asyncio.sleep(600)
    return [{"message": "too bold"}] if "surely" in request.text else []


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(
        POLICY,
        partitions=1,
        worker_args=["--judge", "python:tests.stream.test_questions:judge"],
        worker_env=ROOT_IMPORTABLE,
    )


def started(stack):
    stack.decide(source(session := new_session()))
    return session


def wait_for_hold(stack, session, reason):
    stack.until(lambda: (session, reason) in {(d.session_id, d.reason) for d in stack.decisions()})


def test_the_clock_ends_a_hold_in_a_session_that_has_gone_quiet(stack):
    (decision,) = stack.decide(handoff(new_session(), parents=["nobody"]))
    assert (decision.verdict, decision.reason) == ("block", "parent_missing")


def test_a_judges_objection_freezes(stack):
    (decision,) = stack.decide(handoff(started(stack), text="The budget is surely $5k."))
    assert decision.verdict == "freeze" and "too bold" in decision.findings[0].message


def test_a_slow_judge_holds_one_session_and_not_its_partition(stack):
    slow, quick = started(stack), started(stack)
    stack.publish(handoff(slow, text="We ponder the budget of $5k."))
    wait_for_hold(stack, slow, "awaiting_judge")
    assert stack.decide(handoff(quick))[0].verdict == "allow"
    assert [d.event_id for d in stack.decisions() if d.session_id == slow and d.final] == ["a"]


def test_an_approval_releases_a_held_call(stack):
    refund = call(session := started(stack), tool="refund", input={"amount": 84})
    stack.publish(refund)
    wait_for_hold(stack, session, "awaiting_approval")
    story = Story(session_id=session)
    token = story.token("approve", tool="refund", input={"amount": 84})
    stack.publish({"type": "approval", "session_id": session, "id": "ok", "token": token})
    assert stack.finals(refund)[0].reason == "approved"


def test_a_second_session_waits_for_a_key_and_reuses_its_result(stack):
    key = new_session()
    first, second = (call(started(stack), tool="ship", idempotency_key=key) for _ in range(2))
    assert stack.decide(first)[0].verdict == "allow"
    stack.publish(second)
    wait_for_hold(stack, second["session_id"], "awaiting_lease")
    stack.publish(result(first["session_id"], output="parcel 7"))
    (decision,) = stack.finals(second)
    assert (decision.verdict, decision.result) == ("reuse", "parcel 7")
