"""One session as the console draws it: each event once, with its content and its standing."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from handrail.audit.lineage import Graph
from handrail.core.calls import scope_of_call
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.lineage import Node
from handrail.core.policy import Policy
from handrail.core.session import Session
from handrail.core.tokens import Order
from handrail.core.verdicts import Reason, Verdict
from handrail.traces import Report
from handrail.traces.report import CheckedNode
from handrail.traces.report import State as Traced
from handrail.web.overview import State, needs_approval


class Standing(StrEnum):
    VERIFIED = "verified"
    FIRST_BREAK = "first_break"
    BREAK = "break"
    CONTAMINATED = "contaminated"
    HELD = "held"
    REFUSED = "refused"
    UNCHECKED = "unchecked"


class Quorum(Struct, frozen=True):
    needed: int
    approved_by: list[str]


class EventView(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`text` is its text, its output, or its input in the canonical form that an approval binds.

    `quorum` is there while a call waits for approval. `discarded` means that a reset set it aside.
    In a trace, `context` names earlier evidence that it may quote but does not follow.
    """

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
    discarded: bool = False
    reviewers: tuple[str, ...] = ()
    quorum: Quorum | None = None


class OpenFreeze(Struct, frozen=True):
    event_id: str
    hash: str


class SessionView(Struct, frozen=True, kw_only=True):
    """`reviewers` gives names by public key. A reset names `freeze.hash`."""

    session_id: str
    state: State
    entries: int
    head: str
    deployment: str
    mode: Literal["enforcing", "shadow"]
    reviewers: dict[str, str]
    freeze: OpenFreeze | None
    events: list[EventView]


def view_of(entries: Sequence[Entry], chain_of: str | None = None) -> SessionView:
    graph = Graph(entries)
    shown = graph.nodes.values() if chain_of is None else graph.chain(chain_of)
    session = Session(entries[0].header.session_id, entries)
    policy = session.policy or Policy()
    standings = _standings(session)
    freeze = None if session.closed else session.freeze
    return SessionView(
        session_id=session.id,
        state="closed" if session.closed else "frozen" if freeze else "open",
        entries=session.seq,
        head=session.head,
        deployment=policy.tables.deployment,
        mode="shadow" if policy.tables.shadow else "enforcing",
        reviewers=policy.reviewer_names,
        freeze=OpenFreeze(freeze.header.event_id, freeze.hash) if freeze else None,
        events=[
            _event_view(session, policy, session.lineage.nodes[node.id], standings[node.id])
            for node in shown
        ],
    )


def view_of_trace(report: Report) -> SessionView:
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

    return replace(view, reviewers={}, events=list(map(as_reported, view.events)))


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


def _standings(session: Session) -> dict[str, Standing]:
    nodes = session.lineage.nodes
    standings = {event_id: _own_standing(node) for event_id, node in nodes.items()}
    breaks = [event_id for event_id in nodes if standings[event_id] is Standing.BREAK]
    children: dict[str, list[str]] = {}
    for event_id, node in nodes.items():
        # A reviewer's order may name the break that it is about, and takes nothing from it.
        if "token" not in node.first.content:
            for link in node.last.header.parents:
                children.setdefault(link.id, []).append(event_id)
    reached = list(breaks)
    for event_id in reached:
        for child in children.pop(event_id, ()):
            if standings[child] not in (Standing.BREAK, Standing.CONTAMINATED):
                standings[child] = Standing.CONTAMINATED
                reached.append(child)
    if breaks:
        # After a reset, the first break is the first of those that still count.
        first = min(breaks, key=lambda id: (nodes[id].discarded, nodes[id].last.header.seq))
        standings[first] = Standing.FIRST_BREAK
    return standings


def _own_standing(node: Node) -> Standing:
    header = node.last.header
    if Reason.DRIFT in (header.reason, header.would_reason):
        return Standing.BREAK
    if header.verdict is Verdict.HOLD:
        return Standing.HELD
    refused = not node.accepted or header.would_verdict is Verdict.BLOCK
    return Standing.REFUSED if refused else Standing.VERIFIED


def _event_view(session: Session, policy: Policy, node: Node, standing: Standing) -> EventView:
    header, content = node.last.header, node.first.content
    own_text = None if "token" in content else content.get("text")
    call = session.lineage.nodes.get(header.call_id or "")
    gives_evidence = header.type in ("source", "tool_result") or header.verdict is Verdict.REUSE
    return EventView(
        id=header.event_id,
        type=header.type,
        parents=[link.id for link in header.parents],
        time=node.first.header.time,
        standing=standing,
        decision=decision_of(node.last),
        text=content.get("input", content.get("output", own_text)),
        label=content.get("label"),
        guardrail=content.get("guardrail"),
        agent_id=header.agent_id,
        tool=call.first.header.tool if call else header.tool,
        server=header.server,
        idempotency_key=content.get("idempotency_key"),
        side_effect=header.side_effect,
        is_error=header.is_error,
        is_evidence=gives_evidence and node.accepted and not header.not_evidence,
        discarded=node.discarded,
        reviewers=header.reviewers,
        quorum=_quorum(session, policy, node) if needs_approval(node.last) else None,
    )


def _quorum(session: Session, policy: Policy, call: Node) -> Quorum:
    header = call.last.header
    rule = policy.rule_for(header.tool or "")
    names = {
        policy.reviewer_names[token.reviewer]
        for token in session.calls.unspent.get(scope_of_call(call.first), {}).values()
        if token.action is Order.APPROVE
        and token.call_id in (None, header.event_id)
        and token.expires * 1000 > session.time
        and token.reviewer in policy.reviewer_names
    }
    return Quorum(rule.quorum if rule else 1, sorted(names))
