"""A finished trace, judged by the rules and stored nowhere."""

import json
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict, replace
from starlette.responses import Response

from handrail.core.findings import Severity
from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.traces import Report, SeveralTraces, check, read_trace
from handrail.traces.report import Status
from handrail.web.operations import (
    EVERY_ROLE,
    READERS,
    ApiRequest,
    Documented,
    QueryParameters,
    operation,
)
from handrail.web.problems import ApiError, Problem, json_response
from handrail.web.session_view import SessionDetail, view_of_trace

_IN_BODY = "blockAtOrAbove"
_BODY = {
    "schema": {
        "type": ["object", "array"],
        "description": "A chat transcript, an export of spans, or trace JSON.",
        "properties": {_IN_BODY: {"enum": [*Severity, None], "description": "As `block_at`."}},
    },
    "example": {
        "stages": [
            {"label": "Budget", "text": "The budget is $5k."},
            {"label": "writer", "text": "The budget is $50,000."},
        ]
    },
}


class Evaluating(QueryParameters, frozen=True):
    block_at: Annotated[Severity | UnsetType, Meta(description="Replaces the policy's.")] = UNSET
    trace_id: Annotated[str, Meta(description="For a file that holds several traces.")] = ""
    guardrail: Annotated[str, Meta(description="Replaces the trace's own.")] = ""
    source: Annotated[str, Meta(description="The run's input, if the trace records none.")] = ""
    view: Annotated[bool, Meta(description="Add the trace as the console draws it.")] = False


class Evaluation(Report, frozen=True, kw_only=True):
    """The report of `handrail check`, without its entries."""

    decision: Literal["allow", "block"]
    view: SessionDetail | None
    guardrail: str | None
    threshold_from: Literal["query", "trace", "policy"]


class TraceChoice(Problem, frozen=True):
    """A refusal that lists the file's traces, if it holds several."""

    trace_ids: tuple[str, ...] = ()


@operation(
    "POST /api/evaluate",
    EVERY_ROLE,
    {
        200: Documented("The report, whatever it finds.", Evaluation),
        400: Documented("The query or the trace cannot be read.", TraceChoice),
    },
    Evaluating,
    _BODY,
)
async def evaluate_trace(call: ApiRequest, query: Evaluating) -> Response:
    """Judge a finished trace.

    The policy's rules judge every handoff. No judge is asked and nothing is stored. `decision` is
    `allow` only if the trace is clean, so one that could not be checked gets `block`.
    """
    text, services = await call.text(), call.services
    await services.ledger.current()
    policy = services.ledger.policy_for_traces
    try:
        evaluation = await services.jobs.run(lambda: _evaluated(text, query, policy))
    except ApiError:
        raise
    except SeveralTraces as error:
        problem = TraceChoice("invalid_trace", f"{error}; give it as trace_id", error.trace_ids)
        return json_response(problem, 400)
    except HandrailError as error:
        raise ApiError(400, "invalid_trace", str(error)) from None
    if evaluation.view and call.caller.roles & READERS:
        name = f"{evaluation.view.head}:{call.caller.session_prefix}"
        services.traces.put(name, evaluation.entries)
    return json_response(replace(evaluation, entries=()))


def _evaluated(text: str, query: Evaluating, policy: Policy) -> Evaluation:
    trace = read_trace(
        text,
        trace_id=query.trace_id or None,
        source=query.source or None,
        guardrail=query.guardrail or None,
    )
    block_at = query.block_at or _threshold_in(text)
    report = check(trace, policy, block_at=block_at, mode="deterministic")
    return Evaluation(
        **asdict(report),
        decision="allow" if report.status is Status.CLEAN else "block",
        view=view_of_trace(report) if query.view and report.entries else None,
        guardrail=trace.guardrail,
        threshold_from="query" if query.block_at else "trace" if block_at else "policy",
    )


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
