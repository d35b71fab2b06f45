import pytest
from msgspec.structs import replace

from handrail import HandrailError, Refused, Reviewer, Scope, Undecided
from handrail.core.tokens import read_unverified, sign
from tests.client.world import FINANCE, OPS, ORDER, Counting, first_held, unique, until


def test_the_input_that_runs_is_the_one_that_was_approved(guard, session, background):
    refund = guard.tool(Counting(), name="refund")
    arguments = {"lines": [{"amount": 84}]}
    running = background(session.tools("clerk").call, "refund", arguments)
    held = first_held(guard, session)
    arguments["lines"][0]["amount"] = 8400
    held.arguments["lines"].clear()
    session.entries()[-1].content["input"] = "{}"
    guard.present(OPS.approve(held))
    assert running.result() == "done"
    assert refund.inputs == [{"lines": [{"amount": 84}]}]
    assert [e.header.reviewers for e in session.entries() if e.header.reason == "approved"] == [
        ("ops",)
    ]


def test_an_approval_fits_only_the_same_input_in_any_key_order_and_only_once(guard, session):
    token = OPS.approve(Scope(session.id, "refund", {"order": 17, "amount": 84}))
    guard.present(token)
    guard.present(OPS.approve(Scope(session.id, "refund", {})))
    assert session.propose("clerk", "refund", {"order": 17, "amount": 8400}).held
    same = {"amount": 84.0, "order": 17}
    assert session.propose("clerk", "refund", same).decision.reason == "approved"
    assert guard.present(token).reason == "token_spent"
    assert session.propose("clerk", "refund", same).held
    assert session.propose("clerk", "refund", {}).decision.reason == "approved"


def test_a_token_from_a_stranger_or_for_something_else_grants_nothing(guard, session):
    call = session.propose("clerk", "refund", {"amount": 84})
    held = first_held(guard, session)
    head, _, signature = OPS.reject(held).split(".")
    altered = ".".join([head, OPS.approve(held).split(".")[1], signature])
    expired = sign(replace(read_unverified(OPS.approve(held)), expires=1), OPS._key)
    elsewhere = OPS.approve(Scope("another", "refund", {"amount": 84}))
    for token in (
        Reviewer.generate().approve(held),
        altered,
        expired,
        Reviewer(OPS._key, "test").approve(held),
    ):
        assert guard.present(token).reason == "invalid_token"
    moved = {"type": "approval", "session_id": session.id, "id": "moved", "token": elsewhere}
    assert guard.submit(moved).reason == "invalid_token"
    guard.present(OPS.approve(Scope(session.id, "wire", {"amount": 84})))
    guard.present(OPS.approve(Scope(session.id, "refund", {"amount": 84}, server="other")))
    assert guard.pending(session.id).calls == [held] and call.held


def test_three_equal_held_calls_resolve_separately_in_any_order(guard, session):
    calls = [session.propose("clerk", "refund", {"amount": 84}) for _ in range(3)]
    held = guard.pending(session.id).calls
    guard.present(OPS.approve(held[2]))
    guard.present(OPS.reject(held[0], note="Paid already."))
    assert calls[2].wait().verdict == "allow" and calls[1].held
    with pytest.raises(Refused, match=r'ops rejected this call: "Paid already\."'):
        calls[0].start()


def test_a_quorum_counts_distinct_reviewers(guard, session):
    call = session.propose("clerk", "wire")
    held = first_held(guard, session)
    guard.present(OPS.approve(held))
    guard.present(OPS.approve(held))
    waiting = first_held(guard, session)
    assert (waiting.approved_by, waiting.quorum) == (("ops",), 2)
    guard.present(FINANCE.approve(held))
    assert call.wait().message == 'finance and ops approved "wire"'


def test_a_dry_run_spends_no_token_and_cannot_be_started(guard, session):
    refund = guard.tool(Counting(), name="refund")
    guard.present(OPS.approve(Scope(session.id, "refund", {})))
    check = session.tools("clerk").check("refund")
    assert (check.verdict, check.would_be.verdict) == ("block", "allow")
    with pytest.raises(Refused):
        session.propose("clerk", "refund", dry_run=True).run(refund)
    session.tools("clerk").call("refund")
    assert refund.inputs == [{}]


def test_a_time_out_fails_closed_and_a_late_approval_runs_and_blocks_nothing(guard, session):
    key = unique("key")
    refund = guard.tool(Counting(), name="refund", idempotency_key=key)
    with pytest.raises(Undecided) as caught:
        session.tools("clerk").call("refund", timeout_seconds=0.1)
    assert caught.value.cause == "timeout"
    until(lambda: any(entry.header.reason == "abandoned" for entry in session.entries()))
    assert guard.pending(session.id).calls == []
    guard.present(OPS.approve(Scope(session.id, "refund", {})))
    assert session.propose("clerk", "refund", idempotency_key=key).decision.accepted
    assert not refund.inputs


def test_a_held_proposal_outlasts_a_wait_and_can_be_abandoned(guard, session):
    call = session.propose("clerk", "refund", idempotency_key=unique("key"))
    held = first_held(guard, session)
    with pytest.raises(Undecided) as caught:
        call.wait(0.01)
    assert caught.value.decision.reason == "awaiting_approval"
    call.abandon()
    assert guard.pending(session.id).calls == []
    assert guard.present(OPS.approve(held)).reason == "already_decided"
    assert call.wait().reason == "abandoned"
    with pytest.raises(Refused):
        session.pick_up(call.id).run(pytest.fail)


def test_a_freeze_blocks_a_held_call(guard, session):
    call = session.propose("clerk", "refund")
    guard.present(OPS.freeze(session.id, note="Stop."))
    assert call.wait().reason == "session_frozen"
    pending = guard.pending(session.id)
    assert pending.calls == [] and [freeze.session_id for freeze in pending.freezes] == [session.id]


def test_the_callback_may_answer_with_tokens(new_guard):
    async def decide(call):
        if call.arguments["amount"] > 100:
            return Reviewer.generate().approve(call)
        return [OPS.approve(call), FINANCE.approve(call)]

    guard = new_guard(on_approval=decide)
    wire = guard.tool(Counting(), name="wire")
    session = guard.session()
    session.source(ORDER)
    assert session.tools("clerk").call("wire", {"amount": 84}) == "done"
    with pytest.raises(HandrailError, match="not among the policy's reviewers"):
        session.tools("clerk").call("wire", {"amount": 8400})
    assert wire.inputs == [{"amount": 84}]


def test_a_reviewer_is_shown_and_may_decide_only_their_own_calls(guard, session):
    deploy, refund = (session.propose("clerk", tool) for tool in ("deploy", "refund"))
    assert [call.call_id for call in guard.pending(session.id, reviewer=OPS).calls] == [refund.id]
    held, _ = guard.pending(session.id, reviewer="finance").calls
    assert not guard.present(OPS.approve(held)).accepted and deploy.held
    guard.present(FINANCE.approve(held))
    assert deploy.wait().verdict == "allow"


def test_an_approval_signed_before_a_freeze_is_void_after_the_reset(guard, session):
    scope = Scope(session.id, "refund", {})
    early = OPS.approve(scope)
    guard.present(OPS.reset(guard.present(OPS.freeze(session.id))))
    assert not guard.present(early).accepted
    call = session.propose("clerk", "refund")
    assert call.held and guard.present(OPS.approve(scope)).accepted
    assert call.wait().verdict == "allow"


def test_a_rejection_that_comes_after_the_call_has_run_is_refused(guard, session):
    call = session.propose("clerk", "refund")
    held = first_held(guard, session)
    guard.present(OPS.approve(held))
    call.run(Counting())
    late = guard.present(FINANCE.reject(held))
    assert late.reason == "already_decided" and "ops" in late.message
