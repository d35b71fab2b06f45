"""A trace as the events that a live run would have published."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from handrail.core.admission import admit
from handrail.core.events import Event, Invalid
from handrail.core.limits import GUARDRAIL_CHARACTERS, ID_CHARACTERS, NAME_CHARACTERS, PARENTS
from handrail.core.wording import clipped, quoted
from handrail.traces import limits
from handrail.traces.graph import NodeKind, Trace, TraceError, TraceNode, encodable

_AGENT = "trace"
GATHER = "handrail.gather"
"""A call that stands for many parents, where a node has more than an event may name."""


def events_of(trace: Trace, session_id: str) -> list[Event]:
    if len(trace.guardrail or "") > GUARDRAIL_CHARACTERS:
        raise TraceError(f"the guardrail is over the limit of {GUARDRAIL_CHARACTERS:,} characters")
    events: dict[str, Event] = {}
    # An event that names no parents follows whatever came before it, so these come before any
    # evidence: they must not borrow it.
    for fields in sorted(_fields(trace), key=lambda f: f["type"] == "source" or bool(f["parents"])):
        whole = {k: encodable(v) if isinstance(v, str) else v for k, v in fields.items()}
        event = admit(whole | {"session_id": session_id}, limits.SESSION)
        if isinstance(event, Invalid):
            raise TraceError(f"node {quoted(event.id)}: {event.message}")
        if events.setdefault(event.id, event) is not event:
            raise TraceError(f"node {quoted(event.id)}: this ID is needed for a tool's result")
    return list(events.values())


def _fields(trace: Trace) -> Iterator[dict[str, Any]]:
    last: dict[str, str] = {}
    guardrail = trace.guardrail
    for node in trace.nodes:
        claims = {last[parent]: encodable(part) for parent, part in node.claims.items()}
        parents = [last[parent] for parent in (*node.context, *node.parents)]
        if len(parents) > PARENTS:
            groups = list(_gathered(node, [parent for parent in parents if parent not in claims]))
            yield from groups
            parents = [*claims, *(group["id"] for group in groups)]
        fields = {"id": node.id, "parents": parents}
        label = clipped(node.label, NAME_CHARACTERS)
        last[node.id] = node.id
        match node.kind:
            case NodeKind.SOURCE:
                source = {"type": "source", "label": label, "guardrail": guardrail}
                yield fields | source | {"text": node.text}
                guardrail = None
            case NodeKind.HANDOFF:
                handoff = {"type": "handoff", "agent_id": label, "claims": claims or None}
                yield fields | handoff | {"text": node.text}
            case NodeKind.TOOL:
                yield fields | _call(label, node.input)
                if node.text is not None:
                    last[node.id] = _derived(node.id, "result")
                    result = {"type": "tool_result", "id": last[node.id], "parents": [node.id]}
                    yield result | {
                        "call_id": node.id,
                        "output": node.text,
                        "is_error": node.is_error,
                    }


def _gathered(node: TraceNode, parents: list[str]) -> Iterator[dict[str, Any]]:
    for start in range(0, len(parents), PARENTS):
        id = _derived(node.id, f"parents-{start // PARENTS + 1}")
        yield _call(GATHER, "{}") | {"id": id, "parents": parents[start : start + PARENTS]}


def _call(tool: str, input: str) -> dict[str, Any]:
    return {"type": "tool_call", "agent_id": _AGENT, "tool": tool, "input": input}


def _derived(id: str, suffix: str) -> str:
    fits = len(id) + len(suffix) < ID_CHARACTERS
    return f"{id if fits else sha256(encodable(id).encode()).hexdigest()}/{suffix}"
