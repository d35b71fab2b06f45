"""Who may sign what, and when it is too late."""

import pytest

from handrail.core.tokens import Order
from tests.core.story import Story

POLICY = """
[orders]
reset = ["ops"]
settle = []

[tools.wire]
side_effect = true
approvers = ["finance"]

[tools.pay]
side_effect = true
"""


@pytest.fixture
def story():
    story = Story(POLICY)
    story.source()
    return story


def test_only_a_tools_approvers_decide_its_calls(story):
    held = story.call("wire")
    assert (held.tool, held.rule) == ("wire", "tools.wire.side_effect")
    for sign in (story.approve, story.reject):
        refusal = sign("wire", {})
        assert (refusal.verdict, refusal.reason) == ("block", "not_authorized")
        assert "finance" in refusal.message
    assert not story[held.event_id].final
    story.approve("wire", {}, by="finance")
    assert story[held.event_id].reason == "approved"


def test_an_approval_lapses_when_its_signer_is_no_longer_an_approver(story):
    story.approve("pay", {})
    story.policy = story.policy.amended({"tools": {"pay": {"approvers": ["finance"]}}})
    assert story.call("pay").reason == "awaiting_approval"


def test_a_reviewer_must_be_among_the_approvers_of_every_matching_table():
    policy = Story(f'{POLICY}[tools."*"]\napprovers = ["ops", "finance"]').policy
    assert policy.reviewers_for(Order.APPROVE, "wire") == {"finance"}
    assert policy.reviewers_for(Order.REJECT, "pay") == {"ops", "finance"}


def test_orders_are_taken_only_from_those_listed(story):
    assert story.freeze(by="finance").verdict == "freeze"
    token = story.token("reset", by="finance", freeze_hash=story.session.freeze.hash)
    assert story.send("reset", token=token).reason == "not_authorized"
    assert story.reset().accepted
    assert story.send("settle", token=story.token("settle")).reason == "not_authorized"


@pytest.mark.parametrize("claims", [{}, {"issued": None}, {"call_id": "later"}])
@pytest.mark.parametrize("while_frozen", [False, True])
def test_an_approval_signed_before_a_reset_grants_nothing_after_it(story, claims, while_frozen):
    if while_frozen:
        story.freeze()
    stale = story.token("approve", tool="pay", input={}, **claims)
    story.freeze()
    story.reset()
    assert story.send("approval", token=stale).reason == "invalid_token"
    assert story.call("pay", id="later").reason == "awaiting_approval"
    story.approve("pay", {})
    assert story["later"].reason == "approved"


def test_a_reset_from_a_clock_far_ahead_does_not_void_approvals_for_long(story):
    story.freeze()
    ahead = story.now / 1000 + 86_400
    token = story.token("reset", freeze_hash=story.session.freeze.hash, issued=ahead)
    story.send("reset", token=token)
    story.now += 61_000
    assert story.approve("pay", {}).accepted


@pytest.mark.parametrize("bound", [True, False])
def test_rejecting_a_call_that_has_run_is_refused_with_who_decided_and_when(story, bound):
    call = story.call("pay", id="c")
    story.approve("pay", {})
    story.result(call)
    refusal = story.reject("pay", {}, by="finance", call_id="c" if bound else None)
    assert (refusal.verdict, refusal.reason) == ("block", "already_decided")
    assert refusal.message == 'too late: the call "c" was approved by ops at 2027-01-15T08:00:00Z'


def test_an_open_rejection_still_cancels_an_unspent_approval_after_an_equal_call_has_run(story):
    story.approve("pay", {})
    story.call("pay")
    story.approve("pay", {})
    assert story.reject("pay", {}).accepted
    assert story.call("pay").reason == "rejected"


@pytest.mark.parametrize("parents", [None, ["c"]])
@pytest.mark.parametrize(
    ("end", "fate"),
    [
        (Story.expire, "expired unapproved"),
        (lambda story, call: story.result(call, is_error=True, not_run=True), "given up"),
        (lambda story, call: story.reject("pay", {}, by="finance"), "rejected by finance"),
    ],
)
def test_approving_a_call_that_has_ended_is_refused(story, end, fate, parents):
    end(story, story.call("pay", id="c"))
    token = story.token("approve", tool="pay", input={}, call_id="c")
    refusal = story.send("approval", token=token, parents=parents)
    assert refusal.reason == "already_decided"
    assert fate in refusal.message
    story.assert_replays()
