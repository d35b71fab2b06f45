"""Reporting how a call ended. A tool that has run must be recorded, whatever it returned."""

from collections.abc import Iterator
from typing import Any

from handrail.client import values
from handrail.client.decision_future import DecisionFuture
from handrail.client.ids import new_id
from handrail.client.session_view import SessionView
from handrail.client.transport import Transport
from handrail.core.entries import Entry
from handrail.core.verdicts import Reason


def send_result(
    transport: Transport,
    view: SessionView,
    fields: dict[str, Any],
    output: str,
    result_id: str | None = None,
) -> DecisionFuture:
    """Send the result, and while it is refused for its size, ever less of its output."""
    outputs = values.shortenings(values.storable(output))
    if policy := transport.policy:
        most = max(policy.limits.text_characters, len(values.NOT_KEPT) + 1)
        outputs = (each for each in outputs if len(each) <= most)
    return _send(transport, view, fields, result_id or new_id("result"), next(outputs), outputs)


def stored_output(entries: list[Entry], call_id: str) -> str | None:
    """What a call returned, if it has ended well."""
    from handrail.audit.lineage import Graph

    call = Graph(entries).nodes.get(call_id)
    if call is None or call.ending is None or call.ending.last.header.is_error:
        return None
    return call.output


def _send(
    transport: Transport,
    view: SessionView,
    fields: dict[str, Any],
    result_id: str,
    output: str,
    shorter: Iterator[str],
) -> DecisionFuture:
    view.expect(result_id, "tool_result", (fields["call_id"],))
    sent = transport.send(fields | {"type": "tool_result", "id": result_id, "output": output})
    if sent.settled and not _too_large(sent):
        return sent
    outcome = DecisionFuture(sent.event)

    def pass_on_a_hold() -> None:
        if (decision := sent.decision) is not None and not decision.final:
            outcome.update(decision)

    def end() -> None:
        less = next(shorter, None) if _too_large(sent) else None
        if less is None:
            outcome.mirror(sent)
        else:
            outcome.mirror(_send(transport, view, fields, new_id("result"), less, shorter))

    sent.watch(pass_on_a_hold)
    sent.when_settled(end)
    return outcome


def _too_large(future: DecisionFuture) -> bool:
    if future.failure:
        # A full session has no room for the block, but takes a result that it can accept.
        return future.failure.cause in ("too_large", "session_full")
    return future.decision is not None and future.decision.reason == Reason.OVER_LIMIT
