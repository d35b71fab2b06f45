import pytest

from handrail.core.envelopes import Free, OverBudget, Unavailable
from handrail.core.leases import Charge
from tests.core.story import Story

POLICY = """
[tools.look]
[tools.refund]
side_effect = true
access = "allow"

[budgets.daily]
tools = ["refund"]
per = "{customer}"
sum = "amount"
limit = 200.10
window_seconds = 86400
"""
REFUND = {"customer": "c-7", "amount": 84.2}


def started(policy=POLICY):
    story = Story(policy)
    story.source()
    return story


def test_a_call_takes_its_exact_charge_with_its_lease():
    story = started()
    held = story.call("refund", REFUND)
    assert story.lease_of(held).charges == (
        Charge(budget="daily", per="c-7", amount="84.2", limit="200.1", window_ms=86_400_000),
    )
    assert story.grant(held).verdict == "allow"
    story.assert_replays()


def test_a_call_over_budget_is_told_the_limit_and_the_rule():
    story = started()
    refusal = story.answer(story.call("refund", REFUND), OverBudget("daily", "150"))
    assert (refusal.verdict, refusal.reason) == ("block", "over_budget")
    assert (refusal.tool, refusal.rule) == ("refund", "budgets.daily")
    assert 'at most 200.1 of "amount" in 24 hours, of which 150 is used' in refusal.message


@pytest.mark.parametrize(
    ("fields", "told"),
    [({}, "complete"), ({"is_error": True}, "release"), ({"outcome_unknown": True}, "doubt")],
)
def test_a_charge_is_returned_only_if_the_call_is_known_not_to_have_acted(fields, told):
    story = started()
    story.result(story.grant(story.call("refund", REFUND)), **fields)
    assert story.told == [told]


@pytest.mark.parametrize(
    "change",
    [{"amount": -1}, {"amount": "84"}, {"amount": True}, {"customer": None}, {"Amount": 1}],
)
def test_an_argument_that_a_budget_cannot_count_blocks_the_call(change):
    assert started().call("refund", REFUND | change).reason == "rule_error"


def test_each_spelling_of_a_customer_shares_one_budget_but_each_tenant_has_its_own():
    story = started()

    def per(customer, **fields):
        held = story.call("refund", REFUND | {"customer": customer}, **fields)
        return story.lease_of(held).charges[0].per

    assert per("c-7") == per(" C-7\u200b") != per("c-7", lock_scope="a-")
    assert per(7) == per(7.0) == per("7")


def test_with_redis_down_only_the_calls_that_need_it_are_blocked():
    story = started()
    refusal = story.answer(story.call("refund", REFUND), Unavailable("down"))
    assert (refusal.reason, story.call("look").reason) == ("leases_unavailable", "accepted")


def test_reviewers_may_let_a_call_pass_a_budget_that_says_so():
    story = started(f'{POLICY}otherwise = "approve"')
    held = story.answer(story.call("refund", REFUND), OverBudget("daily", "150"))
    assert (held.reason, held.rule) == ("awaiting_approval", "budgets.daily")
    story.approve("refund", REFUND)
    assert story.lease_of(held).charges[0].approved
    assert story.grant(story[held.event_id]).reason == "approved"
    assert not story.lease_of(story.call("refund", REFUND)).charges[0].approved
    story.assert_replays()


def test_an_approval_does_not_open_a_budget_that_denies_and_no_reviewer_is_asked_in_vain():
    story = started(POLICY.replace('access = "allow"', ""))
    assert story.answer(story.call("refund", REFUND), OverBudget("daily", "200")).final
    held = story.answer(story.call("refund", REFUND), Free())
    story.approve("refund", REFUND)
    assert not story.lease_of(held).charges[0].approved
    assert story.answer(story[held.event_id], OverBudget("daily", "200")).reason == "over_budget"


def test_a_lease_granted_under_a_higher_limit_is_asked_for_again():
    story = started()
    held = story.call("refund", REFUND)
    story.policy = story.policy.amended({"revision": 2, "budgets": {"daily": {"limit": 10}}})
    assert story.grant(held).reason == "awaiting_lease"
    assert story.told == ["release"]


def test_a_tenant_is_not_shown_what_others_spent_of_a_shared_budget():
    story = started(POLICY.replace('per = "{customer}"', ""))
    held = story.call("refund", REFUND, lock_scope="a-")
    assert "173" not in story.answer(held, OverBudget("daily", "173")).message


@pytest.mark.parametrize(("otherwise", "would"), [("deny", "block"), ("approve", "hold")])
def test_shadow_mode_holds_a_budget_against_the_sessions_own_calls(otherwise, would):
    story = started(f'shadow = true\n{POLICY}otherwise = "{otherwise}"')
    story.result(story.call("refund", REFUND), is_error=True)
    story.call("refund", REFUND | {"customer": "other"})
    calls = [story.call("refund", REFUND) for _ in range(3)]
    assert [call.would_be and call.would_be.verdict for call in calls] == [None, None, would]
    story.now += 86_400_000
    assert story.call("refund", REFUND).would_be is None
    story.assert_replays()


def test_a_dry_run_knows_a_call_that_no_budget_could_hold():
    dry = started().call("refund", REFUND | {"amount": 201}, dry_run=True)
    assert (dry.would_be.reason, dry.rule) == ("over_budget", "budgets.daily")
