import json

import pytest

from handrail import Refused, audit
from handrail.client import SnapshotError
from tests.client.world import OPS, ORDER, Counting, Gate, first_held, unique


def test_a_resumed_run_goes_on_and_repeats_no_finished_tool(new_guard, guard, session):
    send, key = Counting("sent"), unique("key")
    session.source("Be brief.", guardrail="Never promise a date.")
    session.handoff("clerk", "It cost $84.20.")
    session.propose("clerk", "send", idempotency_key=key).run(send)
    snapshot = session.snapshot()
    guard.close()

    guard = new_guard()
    resumed, turns = guard.resume(snapshot), []
    assert resumed.run_agent("writer", lambda turn: turns.append(turn) or turn.text).accepted
    assert (turns[0].text, turns[0].guardrail) == ("It cost $84.20.", "Never promise a date.")
    another = guard.session()
    another.source(ORDER)
    for retrying in (resumed, another):
        assert retrying.propose("clerk", "send", idempotency_key=key).run(send) == "sent"
    assert len(send.inputs) == 1 and audit.verify(resumed.entries()).ok


def test_one_approval_runs_once_across_two_restores(new_guard, guard, session):
    refund = Counting()
    call_id = session.propose("clerk", "refund", {"amount": 84.2}).id
    snapshot = session.snapshot()
    guard.close()

    first = new_guard()
    call = first.resume(snapshot).pick_up(call_id)
    assert call.held
    token = OPS.approve(first_held(first, session))
    first.present(token)
    call.start()
    refund(**call.input)
    first.close()

    second = new_guard()
    restored = second.resume(snapshot)
    with pytest.raises(Refused):
        restored.pick_up(call_id).run(refund)
    assert second.present(token).reason == "token_spent"
    restored.pick_up(call_id).report("refunded")
    assert restored.pick_up(call_id).run(refund) == "refunded"
    assert refund.inputs == [{"amount": 84.2}]


def test_neither_an_old_snapshot_nor_an_edited_one_unfreezes(guard, session):
    before = session.snapshot()
    session.handoff("writer", "Order 17 cost $842.00.")
    assert guard.resume(before).frozen
    fields = json.loads(session.snapshot())
    for edit in ({"frozen": False}, {"seq": 0}, {"seq": 9}, {"session_id": "other"}):
        with pytest.raises(SnapshotError):
            guard.resume(json.dumps(fields | edit))


def test_a_snapshot_refuses_while_a_tool_is_running(guard, session, background):
    lookup = guard.tool(Gate(), name="lookup")
    running = background(session.tools("clerk").call, "lookup")
    assert lookup.entered.wait(120)
    with pytest.raises(SnapshotError, match="a tool is running"):
        session.snapshot()
    lookup.opened.set()
    running.result()
    assert json.loads(session.snapshot())["seq"] == 2


def test_a_freeze_voids_an_allow_even_for_a_guard_that_saw_neither_it_nor_the_reset(
    new_guard, guard, session
):
    assert session.propose("clerk", "send", id="once").decision.verdict == "allow"
    guard.present(OPS.reset(guard.present(OPS.freeze(session.id))))
    guard.close()
    call = new_guard().session(session.id).propose("clerk", "send", id="once")
    with pytest.raises(Refused, match="frozen or closed after"):
        call.start()
