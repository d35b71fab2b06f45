"""Events in, decisions out."""

import asyncio
import json
from typing import Annotated, Any, get_args

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict
from starlette.responses import Response

from handrail.client import Refused, Undecided
from handrail.client.erasure import Erasure, completed
from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.core.decisions import Decision
from handrail.core.events import Signed
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.stores import LedgerFileError
from handrail.web.api_keys import Caller, KeyRole
from handrail.web.ledger_view import READ_ONLY
from handrail.web.operations import ApiRequest, Documented, QueryParameters, operation
from handrail.web.problems import ApiError, Problem, json_response

_SIGNED = [kind.type for kind in get_args(Signed)]
_STATUSES = dict.fromkeys(
    ("id_conflict", "session_full", "session_erased", "session_archived"), 409
) | {"too_large": 413, "timeout": 504}
_EXAMPLES: dict[str, dict[str, Any]] = {
    "A source": {"type": "source", "id": "a", "text": "The budget is $5k."},
    "A handoff that changes its figure, and so gets freeze": {
        "type": "handoff",
        "id": "b",
        "parents": ["a"],
        "agent_id": "writer",
        "text": "The budget is $50,000.",
    },
}
_BODY = {
    "schema": {"$ref": "#/components/schemas/Event"},
    "examples": {
        event["type"]: {"summary": summary, "value": {"session_id": "s1"} | event}
        for summary, event in _EXAMPLES.items()
    },
}


class WaitQuery(QueryParameters, frozen=True):
    wait: Annotated[
        int,
        Meta(ge=0, le=300, description="Seconds to wait for a final decision. 0 takes the first."),
    ] = 30


class EventAnswer(Decision, frozen=True, kw_only=True):
    """A decision. An order to erase is answered with more."""

    erasure: Erasure | UnsetType = UNSET


@operation(
    "POST /api/events",
    frozenset({KeyRole.AGENT, KeyRole.REVIEWER}),
    {
        200: Documented("The final decision, whatever its verdict.", EventAnswer),
        202: Documented("Still held. Send the same event again to go on waiting.", Decision),
        404: Documented("The session to erase had no event.", Problem),
        409: Documented(
            "The ID was used for other content, or the session is full, erased or archived.",
            Problem,
        ),
        504: Documented("No decision came, though one still may. Send the event again.", Problem),
    },
    WaitQuery,
    _BODY,
)
async def submit_event(call: ApiRequest, query: WaitQuery) -> Response:
    """Submit an event and wait for its decision.

    An agent's key sends sources, handoffs, calls, results and closes. A reviewer's key sends
    approvals, resets, freezes, settlements and erasures, each with a signed token. The same event
    again repeats its decision. A malformed event that has its two IDs gets `block`, as on Kafka.
    """
    fields = _fields_in(await call.text())
    signed = fields.get("type") in _SIGNED
    if (needed := KeyRole.REVIEWER if signed else KeyRole.AGENT) not in call.caller.roles:
        what = f"a signed {fields['type']}" if signed else "an agent's event"
        raise ApiError(403, "forbidden", f"{what} needs a key with the role {needed}")
    if isinstance(session_id := fields.get("session_id"), str):
        call.check_may_see(session_id)
    if fields.get("type") == "tool_call" and call.caller.session_prefix:
        _keep_to_its_tenant(call.caller, fields)
    decision = await _decided(call, fields, query.wait)
    if fields.get("type") == "erase":
        decision = await _with_erasure(call, decision)
    return json_response(decision, 200 if decision.final else 202)


def _keep_to_its_tenant(caller: Caller, fields: dict[str, Any]) -> None:
    """Keys, locks and budgets hold across sessions, and so would hold across tenants."""
    if isinstance(key := fields.get("idempotency_key"), str) and not caller.may_see(key):
        prefix = quoted(caller.session_prefix)
        raise ApiError(403, "forbidden", f"this key's idempotency keys must begin with {prefix}")
    fields["lock_scope"] = caller.session_prefix


def _fields_in(text: str) -> dict[str, Any]:
    try:
        fields = load_exact(text)
    except json.JSONDecodeError as error:
        raise ApiError(400, "invalid_request", f"the body is not JSON: {error}") from None
    except AmbiguousJson as error:
        raise ApiError(400, "invalid_request", str(error)) from None
    except RecursionError:
        raise ApiError(400, "invalid_request", "the JSON is nested too deeply") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "invalid_request", "the body must be one event, as a JSON object")
    return fields


async def _decided(call: ApiRequest, fields: dict[str, Any], seconds: int) -> Decision:
    guard = call.services.ledger.stored.guard
    if guard is None:
        raise ApiError(503, "read_only", READ_ONLY)
    try:
        if not seconds:
            return await guard.submit(fields, until="first")
        return await guard.submit(fields, timeout_seconds=seconds)
    except Undecided as error:
        if error.cause == "timeout" and error.decision:
            return error.decision
        code = error.cause if error.cause in _STATUSES else "unavailable"
        raise ApiError(_STATUSES.get(code, 503), code, str(error)) from None
    except LedgerFileError as error:
        raise ApiError(503, "unavailable", str(error)) from None
    except HandrailError as error:
        raise ApiError(400, "invalid_request", str(error)) from None


async def _with_erasure(call: ApiRequest, decision: Decision) -> Decision:
    """The workers do not reach the archive, so the sender of the order must finish the erasure."""
    stored = call.services.ledger.stored
    try:
        entries = await stored.entries(decision.session_id)
        report = await asyncio.to_thread(completed, decision, entries, stored.connection)
    except Refused:
        return decision
    except HandrailError as error:
        if decision.seq == 0:
            raise ApiError(404, "not_found", str(error)) from None
        message = f"the erasure is not finished: {error}; send the order again under a new ID"
        raise ApiError(503, "unavailable", message) from None
    return EventAnswer(**asdict(decision), erasure=report)
