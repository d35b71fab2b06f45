"""A support agent that can refund an order, but only the amount paid, with approval, and once.

    python examples/support_agent.py

The agents are scripted, so that it needs no model. Put a model's tool calls in their place.
"""

from handrail import Guard, Policy, Refused

POLICY = """
[tools.find_order]
access = "allow"

[tools.refund]
side_effect = true
access = "allow"
approve_when = "input.amount > 50"
grounded = ["order_id", "amount"]
lock = "order:{order_id}"
"""

ORDERS = {"A-1042": "Order A-1042: one kettle, $84.20, delivered on 3 March."}
payments = []


def on_approval(call):
    # A real host would ask a person here, or leave the call to `handrail approve`.
    print(f"  approving {call.tool} {call.input}")
    return True


guard = Guard(Policy(POLICY), on_approval=on_approval)


@guard.tool
def find_order(order_id: str) -> str:
    return ORDERS[order_id]


@guard.tool(idempotency_key="refund:{order_id}")
def refund(order_id: str, amount: float) -> str:
    payments.append((order_id, amount))
    return f"Refunded ${amount:.2f} for order {order_id}."


def support(turn):
    turn.tools.call("find_order", {"order_id": "A-1042"})
    try:
        turn.tools.call("refund", {"order_id": "A-1042", "amount": 8420})
    except Refused as refusal:
        print(f"  {refusal}")
    return turn.tools.call("refund", {"order_id": "A-1042", "amount": 84.20})


def careful_writer(turn):
    return "We are sorry about the kettle. We have refunded $84.20 for order A-1042."


def careless_writer(turn):
    return "We are sorry about the kettle. We have refunded $842.00 for order A-1042."


def answer(ticket, writer):
    print(ticket)
    session = guard.session()
    session.source(ticket, label="Customer")
    run = session.run_sequence({"support": support, "writer": writer})
    if run.completed:
        print(f"  reply: {run.text}")
    else:
        print(f"  stopped at {run.stopped_by}: {run.decisions[-1].message}")


if __name__ == "__main__":
    answer("The kettle in order A-1042 leaks. Please refund it.", careful_writer)
    answer("Any news? I asked for a refund of order A-1042.", careless_writer)
    print(f"payments made: {payments}")
