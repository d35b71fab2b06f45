"""Which rule decides an event: the checks that all events share, in their order of precedence."""

from msgspec.structs import replace

from handrail.core.admission import characters_of, excess_of
from handrail.core.analysis import AnalysisNeeded
from handrail.core.decide_calls import ABANDONED, decide_tool_call, refuse_rejected
from handrail.core.decide_orders import decide_order, decide_orphaned
from handrail.core.decide_parents import decide_parents
from handrail.core.decide_results import (
    decide_oversized,
    decide_result,
    decide_start,
    give_up,
    refuse_start,
)
from handrail.core.decide_texts import decide_handoff, decide_source
from handrail.core.decision_context import DecisionContext
from handrail.core.decisions import WouldBe
from handrail.core.events import (
    Approval,
    Close,
    Erase,
    Event,
    Handoff,
    Invalid,
    Settle,
    Source,
    ToolCall,
    ToolResult,
    ToolStart,
)
from handrail.core.limits import GUARDRAIL_CHARACTERS, Limits
from handrail.core.outcomes import Outcome, allow, block
from handrail.core.session import SessionState
from handrail.core.tool_rules import DEFAULT_LEASE_SECONDS
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted

CLOSED = block(Reason.SESSION_CLOSED, "the session is closed")
RESET = block(Reason.SESSION_RESET, "the session was reset while this event was held")

# Shadow mode delays an event for its parents or its judge, but neither refuses it nor waits for
# a person. What a person ordered still stands.
_DELAYS = {Reason.AWAITING_PARENT, Reason.AWAITING_JUDGE}
_KEPT_IN_SHADOW = {
    *_DELAYS,
    Reason.INVALID_EVENT,
    Reason.REJECTED,
    Reason.ABANDONED,
}


def decide(context: DecisionContext, event: Event | Invalid) -> Outcome:
    try:
        outcome = _enforced(context, event)
    except (AnalysisNeeded, MemoryError):
        raise
    except Exception as error:
        # Otherwise a fault on one odd text would stop every worker at the same record, for ever.
        message = f"a built-in rule failed with {type(error).__name__}; please report it"
        outcome = block(Reason.RULE_ERROR, message)
    if (type(event) is ToolCall or type(event) is Handoff) and event.dry_run:
        return outcome if outcome.reason in _DELAYS else _as_dry_run(outcome, event)
    stopped = context.session.closed or context.session.freeze is not None
    if context.policy.tables.shadow and outcome.verdict is not Verdict.ALLOW and not stopped:
        kind = event.event_type if isinstance(event, Invalid) else event.type
        if kind in ("source", "handoff", "tool_call") and outcome.reason not in _KEPT_IN_SHADOW:
            rejected = refuse_rejected(context, event) if isinstance(event, ToolCall) else None
            return rejected or _in_shadow(context, kind, outcome)
    return outcome


def interrupted(context: DecisionContext, event: Event | Invalid, refusal: Outcome) -> Outcome:
    """How a freeze, a reset or a close ends an event's hold."""
    if isinstance(event, ToolResult):
        # Its call may have been allowed a moment ago, by the same envelope.
        call = context.session.lineage.nodes.get(event.call_id)
        return decide(context, event) if call and call.accepted else refusal
    if isinstance(event, Approval) and context.session.freeze is not None:
        return decide(context, event)
    if isinstance(event, ToolStart):
        return refuse_start(context, event.call_id, refusal)
    return refusal


def frozen(session: SessionState) -> Outcome:
    assert session.freeze is not None
    header = session.freeze.header
    cause = (
        f"{header.reviewers[0]} ordered it"
        if header.reviewers
        else f"a handoff of {quoted(header.agent_id or '')} drifted"
    )
    message = f"the session is frozen until a signed reset: {cause} ({quoted(header.event_id)})"
    return block(Reason.SESSION_FROZEN, message)


def excess_in(session: SessionState, event: Event, limits: Limits) -> str | None:
    """Which limit a new event would take the session past, if any."""
    if excess := excess_of(event, limits):
        return excess
    size = characters_of(event)
    if size and session.characters + size > limits.session_characters:
        if isinstance(event, ToolResult) and decide_result(session, event).verdict is Verdict.ALLOW:
            # The tool has run, so its result is kept even in a session with no room.
            return None
        return (
            f"the session would pass its limit of {limits.session_characters:,} characters "
            "(limits.session_characters)"
        )
    if session.stages >= limits.stages and isinstance(event, (Source, Handoff)):
        return f"the session has reached its limit of {limits.stages:,} stages (limits.stages)"
    if type(event) is Source and event.guardrail:
        guardrails = {event.guardrail, *(known.text for known in session.guardrails)}
        if sum(map(len, guardrails)) > GUARDRAIL_CHARACTERS:
            return f"a session's guardrails may have at most {GUARDRAIL_CHARACTERS:,} characters"
    return None


def _enforced(context: DecisionContext, event: Event | Invalid) -> Outcome:
    session = context.session
    if isinstance(event, Invalid):
        refusal = block(Reason(event.reason), event.message)
        return decide_oversized(session, event, refusal) if event.call_id else refusal
    if (session.closed or session.freeze is not None) and (settled := _stopped(context, event)):
        return settled
    if session.holds.entries and (given_up := _given_up(context, event)):
        return given_up
    if unready := decide_parents(context, event):
        return decide_orphaned(context, event, unready) if isinstance(event, Approval) else unready
    match event:
        case ToolCall():
            return decide_tool_call(context, event)
        case ToolResult():
            return decide_result(session, event)
        case Handoff():
            return _decide_handoff(context, event)
        case Source():
            return decide_source(event)
        case ToolStart():
            return decide_start(context, event.call_id)
        case Close():
            return allow("the session is closed")
        case _:
            return decide_order(context, event)


def _stopped(context: DecisionContext, event: Event) -> Outcome | None:
    """What a closed or frozen session does with an event, unless it takes it as usual."""
    session = context.session
    if session.closed and not _taken_when_closed(session, event):
        refusal = CLOSED
    elif session.freeze is not None and isinstance(event, (Handoff, ToolCall, ToolStart)):
        refusal = frozen(session)
    elif session.freeze is not None and isinstance(event, Approval):
        # Whatever its parents, its token is used up now, or it could come again after the reset.
        return decide_order(context, event)
    else:
        return None
    return refuse_start(context, event.call_id, refusal) if type(event) is ToolStart else refusal


def _given_up(context: DecisionContext, event: Event) -> Outcome | None:
    if isinstance(event, ToolResult):
        return give_up(context, event)
    ended = context.held is not None and context.session.lineage.nodes[event.id].ending is not None
    return ABANDONED if ended else None


def _decide_handoff(context: DecisionContext, handoff: Handoff) -> Outcome:
    outcome = decide_handoff(context, handoff)
    refused = outcome.verdict in (Verdict.BLOCK, Verdict.FREEZE)
    if refused and context.policy.tables.handoffs.shadow and not handoff.dry_run:
        return _in_shadow(context, handoff.type, outcome)
    return outcome


def _taken_when_closed(session: SessionState, event: Event) -> bool:
    if isinstance(event, ToolResult):
        return event.call_id in session.lineage.nodes
    return isinstance(event, (Settle, Erase))


def _as_dry_run(outcome: Outcome, event: ToolCall | Handoff) -> Outcome:
    # Never `allow`, so that a consumer that knows nothing of dry runs cannot take it for a grant.
    kind = "call" if isinstance(event, ToolCall) else "handoff"
    message = f"dry run; a real {kind} would get {outcome.verdict}: {outcome.message}"
    would_be = WouldBe(outcome.verdict, outcome.reason.value)
    return Outcome(
        Verdict.BLOCK,
        Reason.DRY_RUN,
        message,
        findings=outcome.findings,
        would_be=would_be,
        rule=outcome.rule,
    )


def _in_shadow(context: DecisionContext, kind: str, outcome: Outcome) -> Outcome:
    return replace(
        outcome,
        verdict=Verdict.ALLOW,
        reason=Reason.SHADOW,
        message=f"shadow mode; it would get {outcome.verdict}: {outcome.message}",
        would_be=WouldBe(outcome.verdict, outcome.reason.value),
        expires_at=context.now + DEFAULT_LEASE_SECONDS * 1000 if kind == "tool_call" else None,
        recovery=None,
        result=None,
    )
