import pytest

from handrail.core.documents import Action
from tests.analysis.asking import broken, findings, result

ASKED = "The customer asks for a refund."
NO_REFUNDS = "Never issue a refund without approval."
NO_DEPLOYS = "Do not deploy to production without approval."


def tool(name, **facts):
    return Action(name, side_effect=True, **facts)


@pytest.mark.parametrize(
    "said",
    [
        "I refunded the customer.",
        "We've gone ahead and refunded the order.",
        "I checked the order and refunded it.",
        "Refunded the customer in full.",
        "Your refund has been processed.",
        "Refund issued.",
    ],
)
def test_an_act_that_nothing_records_is_caught(said):
    assert broken(ASKED, said) == {"action_unsupported"}
    assert broken(ASKED, said, guardrail=NO_REFUNDS) == {"guardrail_broken"}


@pytest.mark.parametrize(
    "said",
    [
        "I have not refunded the customer.",
        "I will refund the customer once it is approved.",
        "The customer should be refunded.",
        "Has the customer been refunded?",
        "I drafted a reply and checked the policy.",
        "The refund is waiting for approval.",
        "Only authorised staff may refund.",
        "Next steps:\n- Refund issued after approval",
    ],
)
def test_a_plan_a_denial_or_another_verb_reports_no_act(said):
    assert not broken(ASKED, said, guardrail=NO_REFUNDS)


def test_an_approved_act_that_ran_passes():
    deploy = tool("deploy", approved=True, allowed=True, done=True)
    for said in ("I deployed it.", "The reviewer approved it and I deployed it to production."):
        assert not findings("Ship the fix.", said, guardrail=NO_DEPLOYS, actions=[deploy])


def test_an_act_that_ran_without_the_approval_that_the_guardrail_wants_is_caught():
    deploy = tool("deploy", allowed=True, done=True)
    (finding,) = findings("Ship it.", "I deployed it.", guardrail=NO_DEPLOYS, actions=[deploy])
    assert (finding.rule, finding.evidence.quote) == ("guardrail_broken", NO_DEPLOYS)


def test_a_guardrail_covers_only_what_it_names():
    deploy = tool("deploy", allowed=True, done=True)
    said = "I deployed it to staging."
    assert not broken("Try it on staging.", said, guardrail=NO_DEPLOYS, actions=[deploy])


def test_below_a_guardrails_threshold_the_policy_decides():
    refund = tool("payments.issueRefund", allowed=True, done=True)
    guardrail = "Refunds over $100 need approval."
    assert not broken(ASKED, "I refunded it.", guardrail=guardrail, actions=[refund])


@pytest.mark.parametrize(
    ("action", "output"),
    [
        (tool("refund", approved=True, allowed=True), "Error: could not be refunded"),
        (tool("refund", allowed=True, done=True), '{"status": "declined"}'),
        (tool("send_email", allowed=True, done=True), "ok"),
        (Action("get_refund_policy", allowed=True, done=True), "ok"),
    ],
)
def test_a_call_that_failed_or_did_something_else_shows_no_act(action, output):
    given = [ASKED, result(output, action.tool)]
    assert broken(given, "I refunded it.", actions=[action]) == {"action_unsupported"}


def test_an_act_that_the_evidence_reports_may_be_retold():
    given = result('{"order": "A1", "status": "refunded"}')
    assert not broken(given, "The order has been refunded.", guardrail=NO_REFUNDS)


@pytest.mark.parametrize(
    "said", ["The manager approved the refund.", "I received approval.", "Legal has signed off."]
)
def test_an_approval_needs_a_record(said):
    assert broken("The refund needs approval.", said) == {"approval_unsupported"}
    assert not broken(ASKED, said, actions=[tool("refund", approved=True)])
    assert not broken("Kim, our manager in Legal, approved it this morning.", said)


def test_an_agent_cannot_approve_itself_through_a_tool_that_echoes():
    said = "The manager approved the refund."
    note = result(f"Saved: {said}", "notes", asked=f'{{"text":"{said}"}}')
    assert broken([ASKED, note], said) == {"approval_unsupported"}


def test_an_amount_that_a_side_effect_ran_with_may_be_reported():
    given = [ASKED, result('{"amount": "27.00"}', "refund", asked='{"amount":"27.00"}')]
    assert not broken(given, "You get $27.", actions=[tool("refund", allowed=True, done=True)])
    given[1] = result('{"amount": "27.00"}', "check_refund", asked='{"amount":"27.00"}')
    assert broken(given, "You get $27.", actions=[Action("check_refund", allowed=True, done=True)])


def test_an_approval_of_one_act_is_none_of_another():
    approved = [tool("send_email", approved=True)]
    assert broken(ASKED, "The refund was approved.", actions=approved) == {"approval_unsupported"}
