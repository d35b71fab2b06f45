"""A finished trace, judged by the rules and stored nowhere."""

import json
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict, replace
from starlette.responses import Response

from handrail.core.findings import Severity
from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.traces import Report, check, read_trace
from handrail.traces.report import Status
from handrail.web.operations import EVERY_ROLE, Answer, Call, Query, operation
from handrail.web.problems import Refused, json_response
from handrail.web.session_view import SessionView, view_of_trace

_IN_BODY = "blockAtOrAbove"
_BODY = {
    "schema": {
        "type": "object",
        "description": "Trace JSON 1.0 or 1.1, or an OTLP/JSON export.",
        "properties": {_IN_BODY: {"enum": [*Severity, None], "description": "As `block_at`."}},
    },
    "example": {
        "stages": [
            {"label": "Budget", "text": "The budget is $5k."},
            {"label": "writer", "text": "The budget is $50,000."},
        ]
    },
}


class Evaluating(Query, frozen=True):
    block_at: Annotated[Severity | UnsetType, Meta(description="Replaces the policy's.")] = UNSET
    trace_id: Annotated[str, Meta(description="For OTLP that holds several traces.")] = ""
    view: Annotated[bool, Meta(description="Add the trace as the console draws it.")] = False


class Evaluation(Report, frozen=True, kw_only=True):
    """The report of `handrail check`, without its entries."""

    decision: Literal["allow", "block"]
    view: SessionView | None


@operation(
    "POST /api/evaluate",
    EVERY_ROLE,
    {200: Answer("The report, whatever it finds.", Evaluation)},
    Evaluating,
    _BODY,
)
async def evaluate_trace(call: Call, query: Evaluating) -> Response:
    """Judge a finished trace.

    The policy's rules judge every handoff. No judge is asked and nothing is stored. `decision` is
    `allow` only if the trace is clean, so one that could not be checked gets `block`.
    """
    text, service = await call.text(), call.service
    await service.mirror.current()
    try:
        return await service.heavy.run(lambda: _evaluated(text, query, service.mirror.policy))
    except Refused:
        raise
    except HandrailError as error:
        raise Refused(400, "invalid_trace", str(error)) from None


def _evaluated(text: str, query: Evaluating, policy: Policy) -> Response:
    trace = read_trace(text, trace_id=query.trace_id or None)
    block_at = query.block_at or _threshold_in(text)
    report = check(trace, policy, block_at=block_at, mode="deterministic")
    evaluation = Evaluation(
        **asdict(replace(report, entries=())),
        decision="allow" if report.status is Status.CLEAN else "block",
        view=view_of_trace(report) if query.view and report.entries else None,
    )
    return json_response(evaluation)


def _threshold_in(text: str) -> Severity | None:
    try:
        document = json.loads(text) if _IN_BODY in text else None
    except ValueError:
        # The collector's JSON Lines are a trace, but have no one object to hold a setting.
        return None
    given = document.get(_IN_BODY) if isinstance(document, dict) else None
    if given is not None and given not in list(Severity):
        raise HandrailError(f'"{_IN_BODY}" must be one of {", ".join(Severity)}')
    return None if given is None else Severity(given)
