"""The short story that `handrail demo` tells, and that `handrail dev` loads as sample sessions."""

from collections.abc import Callable

from handrail.client.blocking import Guard, Session
from handrail.client.reviewer import Reviewer
from handrail.core.decisions import Decision
from handrail.errors import HandrailError

Tell = Callable[[str, Decision | None], object]
"""Takes a step and its decision, or a heading and None."""

COMPLAINT = "My order A-1042 arrived broken. Please refund the $184.20."
ORDER = "Order A-1042: one espresso machine, $184.20, delivered with a cracked tank."
REFUND = {"order_id": "A-1042", "amount": 184.20}

_TOOLS = """\
[tools."orders.*"]
access = "allow"

[tools.publish]
side_effect = true
access = "allow"

[tools.refund]
side_effect = true
access = "allow"
approve_when = "input.amount > 100"
grounded = ["order_id", "amount"]
lock = "order:{order_id}"

[[tools.refund.require]]
that = 'history.exists(c, c.tool == "orders.lookup" && c.ok && c.input.order_id == input.order_id)'
message = "Look the order up before you refund it."
"""


def policy_text(reviewer_key: str) -> str:
    return f'[reviewers]\nops = "{reviewer_key}"\n\n{_TOOLS}'


def play(
    guard: Guard, reviewer: Reviewer, tell: Tell | None = None, leave_open: bool = False
) -> int:
    """Play it under `policy_text`, and say how often the refund ran.

    With `leave_open`, one more session is left frozen, and one with a refund held for approval.
    """
    story = _Story(guard, reviewer, tell or (lambda step, decision: None))
    budget = story.drift(guard.session("budget"))
    story.refund(guard.session("ticket-7"))
    story.retry(guard.session("ticket-7-retry"))
    story.reset(budget)
    if leave_open:
        _leave_open(guard)
    return story.refunds


class _Story:
    def __init__(self, guard: Guard, reviewer: Reviewer, tell: Tell) -> None:
        self.guard, self.reviewer, self.tell = guard, reviewer, tell
        self.refunds = 0

    def drift(self, session: Session) -> Session:
        self.tell("A figure changes between two agents", None)
        source = "The budget is $5k."
        self.tell(f'A person writes "{source}"', session.source(source, label="Budget"))
        self._hand_on(session, "planner", "The budget is $5,000.")
        self._hand_on(session, "writer", "The budget is $50,000.")
        call = session.propose("writer", "publish", {"title": "Budget"})
        self.tell("writer asks to publish it", call.decision)
        return session

    def refund(self, session: Session) -> None:
        self.tell("A refund needs a look-up, evidence, and a reviewer", None)
        session.source(COMPLAINT, label="Customer")
        hasty = session.propose("support", "refund", REFUND)
        self.tell("support asks to refund 184.20 on the customer's word", hasty.decision)
        self.tell("support reads the refusal, and looks the order up", self._look_up(session))
        slip = session.propose("support", "refund", REFUND | {"amount": 18420})
        self.tell("support slips, and asks to refund 18420", slip.decision)
        call = session.propose("support", "refund", REFUND, idempotency_key="refund:A-1042")
        self.tell("support asks again to refund 184.20", call.decision)
        held = self.guard.pending(session.id).calls
        if not held:
            raise HandrailError(f"the refund was not held for approval: {call.decision.message}")
        self.guard.present(self.reviewer.approve(held[0]))
        self.tell("ops signs an approval of exactly that call", call.wait())
        call.run(self._pay)

    def retry(self, session: Session) -> None:
        self.tell("A retry in another session pays nothing twice", None)
        session.source(COMPLAINT, label="Customer")
        self._look_up(session)
        call = session.propose("support", "refund", REFUND, idempotency_key="refund:A-1042")
        self.tell("support asks for the same refund again", call.wait())
        call.run(self._pay)

    def reset(self, session: Session) -> None:
        self.tell("A signed reset goes back to the last verified text", None)
        if session.freeze is None:
            raise HandrailError("the changed figure did not freeze the session")
        reset = self.guard.present(self.reviewer.reset(session.freeze))
        self.tell("ops resets the frozen session", reset)
        self._hand_on(session, "writer", "Our budget is $5,000.")

    def _hand_on(self, session: Session, agent_id: str, text: str) -> None:
        self.tell(f'{agent_id} hands on "{text}"', session.handoff(agent_id, text))

    def _look_up(self, session: Session) -> Decision:
        lookup = session.propose("support", "orders.lookup", {"order_id": "A-1042"})
        lookup.run(lambda order_id: ORDER)
        return lookup.decision

    def _pay(self, order_id: str, amount: float) -> str:
        self.refunds += 1
        return f"Refunded ${amount:.2f} for order {order_id}."


def _leave_open(guard: Guard) -> None:
    report = guard.session("quarterly-report")
    report.source("Revenue rose 4% to $2.1 million in the third quarter.", label="Accounts")
    report.handoff("analyst", "Third-quarter revenue rose 4% to $2.1 million.")
    report.handoff("editor", "Third-quarter revenue rose 40% to $2.1 million.")
    ticket = guard.session("ticket-8")
    ticket.source("Order B-2077 never came. I paid $249.00 and want it back.", label="Customer")
    lookup = ticket.propose("support", "orders.lookup", {"order_id": "B-2077"})
    lookup.run(lambda order_id: "Order B-2077: one grinder, $249.00, lost in transit.")
    refund = {"order_id": "B-2077", "amount": 249}
    ticket.propose("support", "refund", refund, idempotency_key="refund:B-2077")
