"""Reads a report off the entries that the fold wrote for a trace."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from handrail.core.decisions import Recovery, decision_of
from handrail.core.entries import Entry
from handrail.core.findings import Finding, Severity
from handrail.core.policy import Policy
from handrail.core.session import SessionState
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted
from handrail.traces.gaps import Gaps
from handrail.traces.graph import NodeKind, Trace, TraceNode, encodable
from handrail.traces.report import CheckedNode, Edge, Report, State, Status

_CONTAMINATED = (State.BREAK, State.DOWNSTREAM)


def report_of(
    trace: Trace, fingerprint: str, policy: Policy, session: SessionState, entries: list[Entry]
) -> Report:
    nodes: dict[str, CheckedNode] = {}
    edges: dict[str, list[Edge]] = {}
    gaps = Gaps(trace, policy.tables.handoffs.block_at)
    for node in trace.nodes:
        nodes[node.id] = _checked(node, session, nodes, gaps)
        edges[node.id] = _edges(node, nodes[node.id].findings, session)
    breaks = [node for node in nodes.values() if node.state is State.BREAK]
    first = breaks[0] if breaks else None
    into_first = edges[first.id] if first else []
    worst_edge = max(into_first, key=lambda edge: _rank(edge.severity), default=None)
    contaminated = tuple(id for id, node in nodes.items() if node.state in _CONTAMINATED)
    status, message = _conclusion(list(nodes.values()), breaks, len(contaminated))
    is_chain = all(later.parents == (earlier.id,) for earlier, later in pairwise(trace.nodes))
    guardrail = session.guardrail
    return Report(
        id=session.id,
        fingerprint=fingerprint,
        name=trace.name and encodable(trace.name),
        status=status,
        message=message,
        topology="chain" if is_chain else "graph",
        threshold=policy.tables.handoffs.block_at,
        mode=policy.tables.handoffs.mode,
        severity=_worst(finding for node in nodes.values() for finding in node.findings),
        first_break=first.id if first else None,
        first_break_edge=worst_edge.id if worst_edge else None,
        breaks=tuple(node.id for node in breaks),
        contaminated=contaminated,
        recovery=_recovery(first, nodes, contaminated, guardrail) if first else None,
        notes=trace.notes,
        roots=tuple(node.id for node in trace.nodes if not node.parents),
        nodes=tuple(nodes.values()),
        edges=tuple(edge for into in edges.values() for edge in into),
        entries=tuple(entries),
    )


def _checked(
    node: TraceNode, session: SessionState, earlier: Mapping[str, CheckedNode], gaps: Gaps
) -> CheckedNode:
    decision = decision_of(session.lineage.nodes[node.id].last)
    would = decision.would_be
    verdict, reason = (
        (would.verdict, would.reason) if would else (decision.verdict, decision.reason)
    )
    message = decision.message.partition(": ")[2] if would else decision.message
    if any(earlier[parent].state in _CONTAMINATED for parent in node.parents):
        state = State.DOWNSTREAM
    elif verdict is Verdict.ALLOW or node.kind is NodeKind.TOOL:
        state = State.VERIFIED if node.kind is NodeKind.HANDOFF else State.EVIDENCE
    elif reason == Reason.NO_SOURCE:
        state = State.UNCHECKED
        message = "no prompt, document or tool result lies behind it; record its input"
    elif missing := gaps.explaining(node, decision.findings):
        state, message = State.UNCHECKED, f"it may rest on {missing}"
    else:
        state = State.BREAK
    return CheckedNode(
        id=node.id,
        kind=node.kind,
        label=encodable(node.label),
        text=node.text and encodable(node.text),
        parents=node.parents,
        state=state,
        verdict=verdict,
        reason=reason,
        message=message,
        findings=decision.findings,
    )


def _edges(node: TraceNode, findings: tuple[Finding, ...], session: SessionState) -> list[Edge]:
    """Each finding lies on the edges that its evidence came by, or on all if it quotes none."""
    blamed: dict[str, list[Finding]] = {parent: [] for parent in node.parents}
    for finding in findings:
        for parent in _carriers(node, finding, session) or node.parents:
            blamed[parent].append(finding)
    return [
        Edge(
            id=f"{parent}->{node.id}",
            parent=parent,
            child=node.id,
            claim=encodable(node.claims[parent]) if parent in node.claims else None,
            severity=_worst(found),
            rules=tuple(dict.fromkeys(finding.rule for finding in found)),
        )
        for parent, found in blamed.items()
    ]


def _carriers(node: TraceNode, finding: Finding, session: SessionState) -> list[str]:
    lineage = session.lineage
    cited = finding.evidence and lineage.nodes.get(finding.evidence.event_id)
    if not cited or not cited.texts:
        return []
    number = cited.texts[0]
    behind = {parent: lineage.behind((parent,)) for parent in node.parents}
    direct = [parent for parent, (_, texts) in behind.items() if number in texts]
    return direct or [parent for parent, (bits, _) in behind.items() if bits >> number & 1]


def _conclusion(
    nodes: list[CheckedNode], breaks: list[CheckedNode], contaminated: int
) -> tuple[Status, str]:
    handoffs = [node for node in nodes if node.kind is NodeKind.HANDOFF]
    if breaks:
        return Status.BLOCKED, (
            f"the first break is at {quoted(breaks[0].label)}: {breaks[0].message} "
            f"({contaminated:,} of {len(nodes):,} nodes contaminated)"
        )
    if not handoffs:
        return Status.UNCHECKED, (
            "the trace holds no agent's output; if it is an export of spans, "
            "record and export it with message content turned on"
        )
    for node in handoffs:
        if node.state is State.UNCHECKED:
            which = f"{quoted(node.label)} ({quoted(node.id)})"
            return Status.UNCHECKED, f"{which} cannot be checked: {node.message}"
    count = "1 handoff" if len(handoffs) == 1 else f"{len(handoffs):,} handoffs"
    return Status.CLEAN, f"{count} checked, and none would have been refused"


def _recovery(
    first: CheckedNode,
    nodes: Mapping[str, CheckedNode],
    contaminated: tuple[str, ...],
    guardrail: str | None,
) -> Recovery:
    behind = set(first.parents)
    verified = None
    for node in reversed(list(nodes.values())):
        if node.id in behind and node.kind is not NodeKind.TOOL:
            verified = node
            break
        if node.id in behind:
            behind.update(node.parents)
    steps = [
        "Stop using the contaminated outputs, and look at what their tool calls did.",
        f"Go back to the text of {quoted(verified.id)}." if verified else None,
        guardrail and "Give the agents the guardrail again.",
        f"Have {quoted(first.label)} try again, and then all that follows it.",
        "Have a reviewer read the new output before it is used.",
    ]
    return Recovery(
        last_verified_id=verified.id if verified else None,
        last_verified_text=verified.text if verified else None,
        rejected_id=first.id,
        rejected_text=first.text,
        guardrail=guardrail,
        contaminated=contaminated,
        retry_agent_id=first.label,
        retry_parents=first.parents,
        steps=tuple(filter(None, steps)),
    )


def _rank(severity: Severity | None) -> int:
    return -1 if severity is None else list(Severity).index(severity)


def _worst(findings: Iterable[Finding]) -> Severity | None:
    return max((finding.severity for finding in findings), key=_rank, default=None)
