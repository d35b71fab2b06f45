"""The rules for how a call starts and how it ends.

A call ends for good with a result or a reviewer's settlement. Three things end it only for now, and
still let one ordinary result follow:

- A result whose outcome is unknown. The key, lock and budgets stay taken, in doubt.
- A result too large to store. It says how the call ended, but not what it returned.
- A first start that a freeze or a close refuses. Nobody ran the tool, so all is given back.
"""

from msgspec.structs import replace

from handrail.core.decision_context import DecisionContext
from handrail.core.entries import Ending
from handrail.core.events import Invalid, ToolResult
from handrail.core.lineage import EventState
from handrail.core.outcomes import Outcome, allow, block
from handrail.core.session import SessionState
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted

UNSTORED_OUTPUT = "The tool ran, but its result was too large to store."

_RECORDED = allow("result recorded")
_UNKNOWN = allow("the call's outcome is unknown")
_GIVEN_UP = replace(allow("the call was given up"), ending=Ending.NOT_RUN)


def decide_start(context: DecisionContext, call_id: str) -> Outcome:
    call = allowed_call(context.session, call_id)
    if call is None:
        return not_a_call(call_id)
    name = quoted(call_id)
    if call.result is None and call.ending is Ending.NOT_RUN:
        return block(Reason.ALLOW_EXPIRED, f"the allow for {name} ended when its start was refused")
    if call.ending is not None:
        return already_ended(call_id)
    if call.started:
        return _already_started(call_id)
    if (call.last.header.expires_at or 0) <= context.now:
        return block(Reason.ALLOW_EXPIRED, f"the allow for {name} has expired")
    return allow(f"the call {name} is started")


def refuse_start(context: DecisionContext, call_id: str, refusal: Outcome) -> Outcome:
    """A start in a session that is frozen or closed."""
    call = allowed_call(context.session, call_id)
    if call is None:
        return refusal
    otherwise = decide_start(context, call_id)
    if otherwise.verdict is not Verdict.ALLOW:
        return otherwise
    run_by = call.first.run_by
    if run_by == "caller" or (run_by is not None and not call.last.header.reviewers):
        # Its caller needs no start, and may be running it now.
        return refusal
    return ended(refusal, call, Ending.NOT_RUN)


def give_up(context: DecisionContext, result: ToolResult) -> Outcome | None:
    """End a call that is still held, if this result says that nobody will run it."""
    held = context.session.holds.entries.get(result.call_id)
    if held is None or held.header.type != "tool_call":
        return None
    # A call that waits for a reviewer cannot have failed, so an error can only withdraw it.
    withdrawn = (
        result.is_error
        and not result.outcome_unknown
        and context.held is None
        and held.header.reason == Reason.AWAITING_APPROVAL
    )
    return _GIVEN_UP if result.not_run or withdrawn else None


def decide_result(session: SessionState, result: ToolResult) -> Outcome:
    call = allowed_call(session, result.call_id)
    if call is None:
        return not_a_call(result.call_id)
    ending = Ending.reported(result.is_error, result.outcome_unknown, result.not_run)
    if call.ending is not None and not _may_end_again(call, ending):
        return already_ended(result.call_id)
    if result.outcome_unknown:
        return ended(_UNKNOWN, call, ending)
    if result.not_run and call.started and call.started not in (result.parents or ()):
        return _already_started(result.call_id)
    return ended(_RECORDED, call, ending)


def decide_oversized(session: SessionState, result: Invalid, refusal: Outcome) -> Outcome:
    call = allowed_call(session, result.call_id or "")
    if call is None or call.ending is not None:
        return refusal
    ending = Ending(result.ending or Ending.UNKNOWN)
    if ending is Ending.NOT_RUN and call.started:
        return refusal
    output = UNSTORED_OUTPUT if ending is Ending.SUCCEEDED else None
    return replace(ended(refusal, call, ending), result=output)


def allowed_call(session: SessionState, call_id: str) -> EventState | None:
    call = session.lineage.nodes.get(call_id)
    return call if call and call.last.header.type == "tool_call" and call.accepted else None


def ended(outcome: Outcome, call: EventState, ending: Ending) -> Outcome:
    allowed = call.last
    return replace(
        outcome,
        ending=ending,
        lease=allowed.lease,
        not_evidence=allowed.header.not_evidence,
        trusted=allowed.trusted,
    )


def not_a_call(call_id: str) -> Outcome:
    return block(Reason.NOT_A_CALL, f"{quoted(call_id)} is not an allowed tool call")


def already_ended(call_id: str) -> Outcome:
    return block(Reason.RESULT_RECORDED, f"the call {quoted(call_id)} already has a result")


def _already_started(call_id: str) -> Outcome:
    return block(Reason.ALREADY_STARTED, f"the call {quoted(call_id)} has been started before")


def _may_end_again(call: EventState, ending: Ending) -> bool:
    if call.result is not None:
        return False
    if call.ending is Ending.SUCCEEDED:
        return ending is Ending.SUCCEEDED
    if call.ending is Ending.UNKNOWN:
        # It has been run, so a promise not to run it says nothing.
        return ending in (Ending.SUCCEEDED, Ending.FAILED)
    return ending is not Ending.UNKNOWN
