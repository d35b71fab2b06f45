"""A handoff with all that came before it, as a run that `handrail eval` can decide again."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.json import decode, encode

from handrail.audit import NotFound
from handrail.audit.lineage import Graph, Node
from handrail.core.entries import Ending, Entry
from handrail.core.findings import Finding
from handrail.core.verdicts import ACCEPTING, Verdict
from handrail.core.wording import clipped, quoted
from handrail.ledger.projections import OpenWork
from handrail.web.labels import HandoffLabel

_OUTAGES = frozenset({"judge_failed", "analysis_failed"})
"""Findings that say nothing of the text, so that confirming one would teach nothing."""
_OPENING_CHARACTERS = 160


class LabelledRun(NamedTuple):
    label: HandoffLabel
    run: bytes


def labelled_run(entries: Sequence[Entry], event_id: str, tenant: str | None) -> LabelledRun:
    """`tenant` is given for a trace, which is known by its content and not by a session."""
    whole = Graph(entries).nodes.get(event_id)
    if whole is None or whole.type != "handoff" or whole.first.text is None:
        raise NotFound(f"the session has no handoff {quoted(event_id)}")
    entries = entries[: whole.last.header.seq + 1]
    header, findings = whole.first.header, whole.last.findings
    events = _events_up_to(Graph(entries), event_id)
    name = [header.session_id if tenant is None else None, tenant, events]
    label = HandoffLabel(
        id=sha256(encode(name)).hexdigest(),
        session_id=header.session_id if tenant is None else None,
        event_id=event_id,
        agent_id=header.agent_id or "",
        opening=clipped(whole.first.text, _OPENING_CHARACTERS),
        findings=list(map(_subject_of, findings)),
        rules=[finding.rule for finding in findings],
    )
    return LabelledRun(label, encode({"policy": OpenWork(entries).policy.text, "events": events}))


def line_of(label: HandoffLabel, run: bytes) -> bytes:
    name = f"{label.session_id or f'trace-{label.id[:12]}'}/{label.event_id}"
    said = {"id": name, "label": label.label} | ({"kind": label.kind} if label.kind else {})
    return encode(said | decode(run, type=dict[str, Raw])) + b"\n"


def _subject_of(finding: Finding) -> str | None:
    """The same finding has the same name when its trace is checked again."""
    if finding.rule in _OUTAGES:
        return None
    claim = finding.claim
    return f"{finding.rule}:{claim.start}-{claim.end}" if claim else finding.rule


def _events_up_to(graph: Graph, handoff_id: str) -> list[dict[str, Any]]:
    """The accepted work, and last the handoff. Starts and reviewers' orders are left out."""
    events: list[dict[str, Any]] = []
    stands_for: dict[str, tuple[str, ...]] = {}
    for node in sorted(graph.nodes.values(), key=lambda node: node.last.header.seq):
        if node.id != handoff_id and node.last.header.verdict not in ACCEPTING:
            continue
        links = node.last.header.parents
        parents = tuple({p: None for link in links for p in stands_for.get(link.id, ())})
        if fields := _fields_of(node):
            events.append({"id": node.id, "parents": parents} | fields)
        stands_for[node.id] = (node.id,) if fields else parents
        if node.last.header.verdict is Verdict.REUSE:
            result = {"type": "tool_result", "call_id": node.id, "output": node.output or ""}
            result_id = f"reused-{node.last.hash[:24]}"
            events.append({"id": result_id, "parents": (node.id,)} | result)
            stands_for[node.id] = (result_id,)
    return events


def _fields_of(node: Node) -> dict[str, Any]:
    first, header = node.first, node.last.header
    fields: dict[str, Any]
    match node.type:
        case "source":
            fields = {"text": first.text, "label": first.label, "guardrail": first.guardrail}
            fields["trusted"] = None if first.trusted else False
        case "handoff":
            fields = {"agent_id": header.agent_id, "text": first.text, "claims": first.claims}
        case "tool_call":
            fields = {"agent_id": header.agent_id, "tool": header.tool, "server": header.server}
            fields["input"] = Raw((first.input or "{}").encode())
            # What the policy and the reviewers made of it, since no rule for tools is run again.
            fields["recorded"] = {
                "side_effect": header.side_effect,
                "evidence": not header.not_evidence,
                "trusted": node.last.trusted,
                "approved": bool(header.reviewers),
            }
        case "tool_result" | "settle":
            fields = {"type": "tool_result", "call_id": header.call_id, "output": node.output or ""}
            fields["is_error"] = header.is_error or None
            fields["outcome_unknown"] = node.last.ending is Ending.UNKNOWN or None
        case _:
            return {}
    return {"type": node.type} | {
        name: value for name, value in fields.items() if value is not None
    }
