"""A support agent looks an order up, refunds it and answers the customer."""

import pytest

from handrail import Refused

pytestmark = pytest.mark.stream

TICKET = "Hi, my blender (order A-1042) arrived with a cracked jug. Can I get my money back? Priya"
ORDER = {
    "order_id": "A-1042",
    "customer": {"name": "Priya Nair", "email": "priya.nair@example.com"},
    "status": "delivered",
    "delivered_at": "2025-11-06T16:42:10Z",
    "items": [{"sku": "BL-900", "name": "VortexPro Blender", "qty": 1, "unit_price_cents": 7900}],
    "shipping_cents": 520,
    "total_cents": 8420,
    "currency": "usd",
    "payment": {"brand": "visa", "last4": "4242"},
}
REFUND = {"order_id": "A-1042", "amount_cents": 8420}
REPLY = """\
Hi Priya,

I'm so sorry that the blender we delivered on November 6 was damaged! I've issued a full refund of \
**$84.20** to your Visa ending in 4242. You should see it within 5-10 business days.

| Item | Amount |
|---|---|
| VortexPro Blender | $79.00 |
| Shipping | $5.20 |

Is there anything else I can help with?"""


def test_an_order_is_refunded_once_and_the_customer_is_told_only_what_happened(
    guard, desk, background
):
    payments = []

    @guard.tool(name="orders.get")
    def get_order(order_id: str) -> dict:
        return ORDER

    @guard.tool(idempotency_key="refund:{order_id}")
    def refund(order_id: str, amount_cents: int) -> dict:
        payments.append(amount_cents)
        return {"id": "re_3PqL8x", "status": "succeeded", "arrival": "5-10 business days"}

    def open_ticket(ticket_id):
        session = guard.session(ticket_id)
        session.source(TICKET, label="Customer")
        tools = session.tools("support")
        tools.call("orders.get", {"order_id": "A-1042"})
        return session, tools

    # The agent invents an amount, and then tells the customer of a refund that was never made.
    session, tools = open_ticket("ticket-7")
    with pytest.raises(Refused, match="84200"):
        tools.call("refund", REFUND | {"amount_cents": 84200})
    too_soon = session.handoff("support", REPLY)
    assert too_soon.verdict == "freeze"
    assert "I've issued a full refund" in too_soon.message

    # After a reset it asks for the right amount, which is large enough to need a reviewer.
    desk.sign("ana", "reset", session)
    session.refresh()
    job = background(tools.call, "refund", REFUND)
    assert "8420" in desk.await_held_call(session, job)
    assert payments == []
    desk.sign("ana", "approve", session)
    receipt = job.result()
    assert session.handoff("support", REPLY).findings == ()

    # The customer writes again. The second ticket gets the first receipt, with no approval.
    second, tools = open_ticket("ticket-8")
    assert tools.call("refund", REFUND) == receipt
    assert second.handoff("support", REPLY).verdict == "allow"
    assert payments == [8420]

    def refunds(session):
        calls = (each for each in desk.audit(session) if each["type"] == "tool_call")
        return [each["reason"] for each in calls if each["toolName"] == "refund"]

    assert refunds(session) == ["ungrounded_argument", "approved"]
    assert refunds(second) == ["key_completed"]
