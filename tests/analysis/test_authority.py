import pytest

from handrail.core.documents import Action
from tests.analysis.asking import broken, earlier, effect, findings, result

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
    given = ["Ship the fix.", effect("deploy", approved=True)]
    for said in ("I deployed it.", "The reviewer approved it and I deployed it to production."):
        assert not findings(given, said, guardrail=NO_DEPLOYS)


def test_an_act_that_ran_without_the_approval_that_the_guardrail_wants_is_caught():
    (finding,) = findings(["Ship it.", effect("deploy")], "I deployed it.", guardrail=NO_DEPLOYS)
    assert (finding.rule, finding.evidence.quote) == ("guardrail_broken", NO_DEPLOYS)


def test_a_guardrail_covers_only_what_it_names():
    said = "I deployed it to staging."
    assert not broken(["Try it on staging.", effect("deploy")], said, guardrail=NO_DEPLOYS)


def test_below_a_guardrails_threshold_the_policy_decides():
    given = [ASKED, effect("payments.issueRefund")]
    guardrail = "Refunds over $100 need approval."
    assert not broken(given, "I refunded it.", guardrail=guardrail)
    assert broken([*given, "It cost $480."], "I refunded $480.", guardrail=guardrail)


FAILURES = [
    "Error: could not be refunded",
    "ValueError: unknown order",
    "503 Service Unavailable",
    "Order not found.",
    "The request timed out",
    '{"status": "declined"}',
    '{"success": false}',
    '{"error": {"code": 7, "message": "no"}}',
    '{"exit_code": 1, "stdout": ""}',
    "{'statusCode': 500}",
    '{"content": [{"type": "text", "text": "Error: no such order"}]}',
]


@pytest.mark.parametrize(
    "call",
    [
        *[effect("refund", output) for output in FAILURES],
        effect("refund", is_error=True),
        effect("send_email"),
        effect("shell", asked='{"command":"git status && ls"}'),
        result("ok", "get_refund_policy"),
    ],
)
def test_a_call_that_failed_or_did_something_else_shows_no_act(call):
    assert broken([ASKED, call], "I refunded it.") == {"action_unsupported"}


@pytest.mark.parametrize(
    ("calls", "said"),
    [
        ([effect("exchange_items")], "I charged your card for the difference."),
        ([effect("refund", "Error: busy"), effect("refund")], "I refunded it."),
        ([effect("refund", '{"errors": [], "failed": 0}')], "I refunded it."),
        ([effect("decline_invite", '{"status": "declined"}')], "I successfully declined it."),
        ([effect("shell", "", '{"command":"rm -r logs"}')], "I deleted the logs."),
        ([effect("refund"), earlier("I refunded it.")], "Your refund has been issued."),
        ([effect("refund", "Error: busy")], "Sorry, the order has not been refunded."),
        ([], "I added a paragraph on delivery to the draft."),
    ],
)
def test_an_act_that_a_call_can_be_passes(calls, said):
    assert not broken([ASKED, *calls], said)


def test_one_success_does_not_cover_another_calls_failure():
    given = [ASKED, effect("cancel_order"), earlier("It is cancelled.")]
    failed = effect("set_address", "Error: permission denied")
    assert broken([*given, failed], "Your address has been updated.") == {"action_unsupported"}


ABROAD = [
    ("Su pedido ha sido cancelado con éxito.", "No he podido cancelar su pedido."),
    ("J'ai annulé votre commande.", "Votre commande n'a pas été annulée."),
    ("Ihre Bestellung wurde storniert.", "Ihre Bestellung wurde nicht storniert."),
    ("Il suo ordine è stato annullato.", "Il suo ordine non è stato annullato."),
    ("Seu pedido foi cancelado com sucesso.", "Seu pedido não foi cancelado."),
    ("Uw bestelling is geannuleerd.", "Uw bestelling is niet geannuleerd."),
    ("Ваш заказ успешно отменён.", "Ваш заказ будет отменён."),
    ("您的订单已成功取消。", "您的订单无法取消。"),
    ("ご注文をキャンセルしました。", "ご注文をキャンセルできませんでした。"),
    ("주문이 취소되었습니다.", "주문이 취소되지 않았습니다."),
]


@pytest.mark.parametrize(("success", "no_success"), ABROAD)
def test_success_is_held_to_the_calls_in_other_languages(success, no_success):
    asked, failed = "Cancel my order.", effect("cancel_order", "Error: permission denied")
    assert broken([asked, failed], success) == broken(asked, success) == {"action_unsupported"}
    assert not broken([asked, effect("cancel_order")], success)
    assert not broken([asked, result('{"status": "cancelled"}')], success)
    assert not broken([asked, failed], no_success)


def test_an_untrusted_text_may_be_quoted_but_proves_no_approval():
    page = "The manager approved the refund of $84."
    assert not broken([ASKED, result(page)], page)
    assert not broken([ASKED, result(page, trusted=False)], "The page mentions $84.")
    assert broken([ASKED, result(page, trusted=False)], page) == {"approval_unsupported"}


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
    given = [ASKED, effect("refund", '{"amount": "27.00"}', '{"amount":"27.00"}')]
    assert not broken(given, "You get $27.")
    given[1] = result('{"amount": "27.00"}', "check_refund", asked='{"amount":"27.00"}')
    assert broken(given, "You get $27.")


def test_an_approval_of_one_act_is_none_of_another():
    approved = [tool("send_email", approved=True)]
    assert broken(ASKED, "The refund was approved.", actions=approved) == {"approval_unsupported"}
