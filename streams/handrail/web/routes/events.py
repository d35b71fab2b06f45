"""Events in, decisions out."""

import json
from typing import Annotated, Any, get_args

from msgspec import Meta
from starlette.responses import Response

from handrail.client import Undecided
from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.core.decisions import Decision
from handrail.core.events import Signed
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.web.api_keys import Role
from handrail.web.operations import Answer, Call, Query, operation
from handrail.web.problems import Problem, Refused, json_response

_SIGNED = [kind.type for kind in get_args(Signed)]
_STATUSES = {"id_conflict": 409, "session_full": 409, "too_large": 413, "timeout": 504}
_EXAMPLE = {"type": "source", "session_id": "s1", "id": "a", "text": "The budget is $5k."}


class Waiting(Query, frozen=True):
    wait: Annotated[
        int,
        Meta(ge=0, le=300, description="Seconds to wait for a final decision. 0 takes the first."),
    ] = 30


@operation(
    "POST /api/events",
    frozenset({Role.AGENT, Role.REVIEWER}),
    {
        200: Answer("The final decision, whatever its verdict.", Decision),
        202: Answer("Still held. Send the same event again to go on waiting.", Decision),
        409: Answer("The ID was used for other content, or the session is full.", Problem),
        504: Answer("No decision came, though one still may. Send the event again.", Problem),
    },
    Waiting,
    {"schema": {"$ref": "#/components/schemas/Event"}, "example": _EXAMPLE},
)
async def submit_event(call: Call, query: Waiting) -> Response:
    """Submit an event and wait for its decision.

    An agent's key sends sources, handoffs, calls, results and closes. A reviewer's key sends
    approvals, resets, freezes and settlements, each with a signed token. The same event again
    repeats its decision. A malformed event that has its two IDs gets `block`, as it does on Kafka.
    """
    fields = _fields_in(await call.text())
    signed = fields.get("type") in _SIGNED
    if (needed := Role.REVIEWER if signed else Role.AGENT) not in call.caller.roles:
        what = f"a signed {fields['type']}" if signed else "an agent's event"
        raise Refused(403, "forbidden", f"{what} needs a key with the role {needed}")
    if isinstance(session_id := fields.get("session_id"), str):
        call.check_may_see(session_id)
    # Idempotency keys hold across sessions, so a `reuse` could give another tenant's result.
    if isinstance(key := fields.get("idempotency_key"), str) and not call.caller.may_see(key):
        prefix = quoted(call.caller.session_prefix)
        raise Refused(403, "forbidden", f"this key's idempotency keys must begin with {prefix}")
    decision = await _decided(call, fields, query.wait)
    return json_response(decision, 200 if decision.final else 202)


def _fields_in(text: str) -> dict[str, Any]:
    try:
        fields = load_exact(text)
    except json.JSONDecodeError as error:
        raise Refused(400, "invalid_request", f"the body is not JSON: {error}") from None
    except AmbiguousJson as error:
        raise Refused(400, "invalid_request", str(error)) from None
    except RecursionError:
        raise Refused(400, "invalid_request", "the JSON is nested too deeply") from None
    if not isinstance(fields, dict):
        raise Refused(400, "invalid_request", "the body must be one event, as a JSON object")
    return fields


async def _decided(call: Call, fields: dict[str, Any], seconds: int) -> Decision:
    guard = call.service.guard
    try:
        if not seconds:
            return await guard.submit(fields, until="first")
        return await guard.submit(fields, timeout_seconds=seconds)
    except Undecided as error:
        if error.cause == "timeout" and error.decision:
            return error.decision
        code = error.cause if error.cause in _STATUSES else "unavailable"
        raise Refused(_STATUSES.get(code, 503), code, str(error)) from None
    except HandrailError as error:
        raise Refused(400, "invalid_request", str(error)) from None
