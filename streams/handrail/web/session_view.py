"""One session as the console draws it: each event once, with its content and its standing.

The entries may be damaged, so nothing here takes their content on trust.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from handrail.audit import Fault
from handrail.audit.lineage import Graph, Node
from handrail.clock import now_ms
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Ending, Entry
from handrail.core.leases import Charge
from handrail.core.policy import Policy
from handrail.core.tokens import InvalidToken, Order, read_unverified
from handrail.core.verdicts import ACCEPTING, Verdict
from handrail.ledger.projections import CallStatus, OpenWork, State, ending_in
from handrail.traces import Report
from handrail.traces.report import CheckedNode
from handrail.traces.report import State as Traced
from handrail.web.standings import ORDERS, Standing, repairs_in, standings_in


class Quorum(Struct, frozen=True):
    """How far a held call has got."""

    needed: int
    approved_by: tuple[str, ...]
    approvers: list[str]


class OrderView(Struct, frozen=True, omit_defaults=True):
    """What a reviewer's token says. The event's decision says whether it was obeyed."""

    action: Order
    note: str | None = None
    result: str | None = None


class EventView(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One event, with its latest decision."""

    id: str
    type: str
    parents: list[str]
    time: int
    standing: Standing
    decision: Decision
    text: str | None = None
    context: tuple[str, ...] = ()
    label: str | None = None
    guardrail: str | None = None
    agent_id: str | None = None
    tool: str | None = None
    server: str | None = None
    idempotency_key: str | None = None
    side_effect: bool = False
    is_error: bool = False
    is_evidence: bool = False
    trusted: bool = True
    discarded: bool = False
    reviewers: tuple[str, ...] = ()
    quorum: Quorum | None = None
    status: CallStatus | None = None
    ending: Ending | None = None
    charges: tuple[Charge, ...] = ()
    order: OrderView | None = None
    repaired_by: str | None = None


class OpenFreeze(Struct, frozen=True):
    """A freeze that no reset has ended."""

    event_id: str
    hash: str


class SessionDetail(Struct, frozen=True, kw_only=True):
    """One session, or the part of it that was asked for."""

    session_id: str
    state: State
    entries: int
    head: str
    deployment: str
    mode: Literal["enforcing", "shadow"]
    reviewers: dict[str, str]
    orders: dict[str, list[str]]
    freeze: OpenFreeze | None
    freezes: list[OpenFreeze]
    damage: Fault | None = None
    damaged_event_id: str | None = None
    erased_by: str | None = None
    erased_at: int | None = None
    after: str | None = None
    events: list[EventView]


def view_of(
    entries: Sequence[Entry],
    policy: Policy | None = None,
    *,
    chain_of: str | None = None,
    after: str | None = None,
    damage: Fault | None = None,
) -> SessionDetail:
    """`policy` is the one in force, which may be newer than any that the session has seen."""
    now = now_ms()
    present = _Snapshot(entries, policy, now)
    graph, work, policy = present.graph, present.work, present.policy
    shown = list(graph.nodes.values()) if chain_of is None else graph.chain(chain_of)
    known = next((n + 1 for n, entry in enumerate(entries) if entry.hash == after), 0)
    erasure = next((entry.header for entry in entries if entry.is_erasure), None)
    # An erasure changes every event before it.
    if known and not damage and not (erasure and erasure.seq >= known):
        past = _Snapshot(entries[:known], policy, now)
        # Time alone can change an open call.
        shown = [n for n in shown if n.id in work.calls or past.of(n.id) != present.of(n.id)]
    freezes = [OpenFreeze(freeze.header.event_id, freeze.hash) for freeze in work.freezes]
    at_fault = (e.header.event_id for e in entries if damage and e.header.seq == damage.seq)
    return SessionDetail(
        session_id=entries[0].header.session_id,
        state=work.state,
        entries=entries[-1].header.seq + 1,
        head=entries[-1].hash,
        deployment=policy.tables.deployment,
        mode="shadow" if work.policy.tables.shadow else "enforcing",
        reviewers=policy.reviewer_names,
        orders={
            order.value: sorted(policy.reviewers_for(order))
            for order in (Order.FREEZE, Order.RESET, Order.SETTLE)
        },
        freeze=freezes[-1] if freezes else None,
        freezes=freezes,
        damage=damage,
        damaged_event_id=next(at_fault, None),
        erased_by=", ".join(erasure.reviewers) if erasure else None,
        erased_at=erasure.time if erasure else None,
        after=after if known and not damage else None,
        events=list(map(present.event_view, shown)),
    )


class _Snapshot:
    """A session as of its last entry."""

    def __init__(self, entries: Sequence[Entry], policy: Policy | None, now: int) -> None:
        self.graph, self.work = Graph(entries), OpenWork(entries)
        self.policy, self._now = policy or self.work.policy, now
        self._standings, self._repairs = standings_in(self.graph), repairs_in(self.graph)
        self._endings = {
            entry.header.call_id: ending for entry in entries if (ending := ending_in(entry))
        }

    def of(self, event_id: str) -> object:
        """All that a later entry can change in an event's view."""
        node = self.graph.nodes.get(event_id)
        return node and (
            node.last.hash,
            node.discarded,
            node.last.header.call_id in self.graph.nodes,
            self._standings[event_id],
            self._repairs.get(event_id),
            self._endings.get(event_id),
            event_id in self.work.calls,
        )

    def event_view(self, node: Node) -> EventView:
        first, header = node.first, node.last.header
        answered = self.graph.nodes.get(header.call_id or "")
        gives_evidence = header.type in ("source", "tool_result") or header.verdict is Verdict.REUSE
        call = self.work.calls.get(node.id)
        status, quorum = call.status(self._now) if call else None, None
        if call and status is CallStatus.AWAITING_APPROVAL:
            quorum = Quorum(
                self.work.quorum(call, self.policy),
                self.work.approved_by(call, self._now, self.policy),
                sorted(self.policy.reviewers_for(Order.APPROVE, header.tool)),
            )
        texts = () if node.type in ORDERS else (first.input, first.output, first.text)
        return EventView(
            id=node.id,
            type=header.type,
            parents=[link.id for link in header.parents],
            time=first.header.time,
            standing=self._standings[node.id],
            decision=node.decision or decision_of(Entry(header, node.last.hash, "", {})),
            text=next((text for text in texts if text is not None), None),
            label=first.label,
            guardrail=first.guardrail,
            agent_id=header.agent_id,
            tool=answered.first.header.tool if answered else header.tool,
            server=header.server,
            idempotency_key=first.idempotency_key,
            side_effect=header.side_effect,
            is_error=header.is_error,
            is_evidence=gives_evidence and header.verdict in ACCEPTING and not header.not_evidence,
            trusted=first.trusted and node.last.trusted,
            discarded=node.discarded,
            reviewers=header.reviewers,
            quorum=quorum,
            status=status,
            ending=self._endings.get(node.id),
            charges=_charges_of(node),
            order=_order_in(first),
            repaired_by=self._repairs.get(node.id),
        )


def _charges_of(node: Node) -> tuple[Charge, ...]:
    if node.type == "tool_call" and node.last.header.verdict is Verdict.ALLOW:
        with suppress(ValueError):
            return node.last.lease.charges if node.last.lease else ()
    return ()


def _order_in(entry: Entry) -> OrderView | None:
    if entry.token is not None:
        with suppress(InvalidToken):
            token = read_unverified(entry.token)
            return OrderView(token.action, token.note, token.result)
    return None


def view_of_trace(report: Report) -> SessionDetail:
    """A trace's entries, with the report's own word on what follows what and on what broke."""
    view = view_of(report.entries)
    nodes = {node.id: node for node in report.nodes}
    # A tool is one node of a trace, but two events: the call, and the result that others follow.
    results = {e.id: e.parents[0] for e in view.events if e.type == "tool_result"}

    def as_reported(event: EventView) -> EventView:
        node = nodes.get(results.get(event.id, event.id))
        if node is None:
            return event
        event = replace(event, standing=_traced_standing(node, event, report.first_break))
        if event.id in results:
            return event
        follows = set(node.parents)
        return replace(
            event,
            parents=[id for id in event.parents if results.get(id, id) in follows],
            context=tuple(id for id in event.parents if results.get(id, id) not in follows),
            decision=replace(event.decision, message=node.message),
        )

    return replace(view, reviewers={}, orders={}, events=list(map(as_reported, view.events)))


def _traced_standing(node: CheckedNode, event: EventView, first_break: str | None) -> Standing:
    match node.state:
        case Traced.BREAK:
            return Standing.FIRST_BREAK if node.id == first_break else Standing.BREAK
        case Traced.DOWNSTREAM:
            return Standing.CONTAMINATED
        case Traced.UNCHECKED:
            return Standing.UNCHECKED
    would = event.decision.would_be
    return Standing.REFUSED if would and would.verdict is Verdict.BLOCK else Standing.VERIFIED
