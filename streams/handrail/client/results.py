"""Reporting how a call ended. A tool that has run must be recorded, whatever it returned."""

from collections.abc import Iterator
from typing import Any

from handrail.client import ids, values
from handrail.client.decision_future import DecisionFuture
from handrail.client.session_view import SessionView
from handrail.client.transport import Transport
from handrail.core.entries import Entry
from handrail.core.verdicts import Reason, Verdict


def send_result(
    transport: Transport, view: SessionView, fields: dict[str, Any], output: str
) -> DecisionFuture:
    """Send the result, and while it is refused for its size, ever less of its output."""
    outputs = values.shortenings(values.storable(output))
    return _send(transport, view, fields, next(outputs), outputs)


def stored_output(entries: list[Entry], call_id: str) -> str | None:
    """What a call returned, if it has ended well."""
    outputs: dict[str, str] = {}
    for entry in entries:
        header = entry.header
        if header.call_id == call_id and header.type != "tool_start":
            if "output" in entry.content:
                outputs[header.event_id] = entry.content["output"]
            if header.verdict is Verdict.ALLOW:
                return None if header.is_error else outputs[header.event_id]
    return None


def _send(
    transport: Transport,
    view: SessionView,
    fields: dict[str, Any],
    output: str,
    less: Iterator[str],
) -> DecisionFuture:
    result_id = ids.mint("result")
    view.expect(result_id, "tool_result", (fields["call_id"],))
    sent = transport.send(fields | {"type": "tool_result", "id": result_id, "output": output})
    if sent.settled and not _too_large(sent):
        return sent
    outcome = DecisionFuture(sent.event)

    def pass_on_a_hold() -> None:
        if (decision := sent.decision) is not None and not decision.final:
            outcome.update(decision)

    def end() -> None:
        shorter = next(less, None) if _too_large(sent) else None
        outcome.mirror(sent if shorter is None else _send(transport, view, fields, shorter, less))

    sent.watch(pass_on_a_hold)
    sent.when_settled(end)
    return outcome


def _too_large(future: DecisionFuture) -> bool:
    if future.failure:
        # A full session has no room for the block, but takes a result that it can accept.
        return future.failure.cause in ("too_large", "session_full")
    return future.decision is not None and future.decision.reason == Reason.OVER_LIMIT
