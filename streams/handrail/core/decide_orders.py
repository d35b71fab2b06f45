"""The rules for reviewers' signed events: approvals, resets, freezes, settlements and erasures."""

from msgspec.structs import replace

from handrail.core import recovery
from handrail.core.approvals import scope_of_token
from handrail.core.decide_results import allowed_call, already_ended, ended, not_a_call
from handrail.core.decision_context import DecisionContext
from handrail.core.entries import Ending, Entry
from handrail.core.erased_leases import kept_after_erasure, outlives_archive
from handrail.core.events import Approval, Signed
from handrail.core.holds import WaitList
from handrail.core.outcomes import Outcome, allow, block
from handrail.core.tokens import InvalidToken, Order, Token, verify
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped, moment, quoted

_ROOM_BESIDE_KEPT_BYTES = 100_000
_WHAT_BECAME_OF_IT: dict[str, str] = {
    Reason.ACCEPTED: "was allowed by the policy",
    Reason.SHADOW: "was allowed by shadow mode",
    Reason.KEY_COMPLETED: "was given an earlier call's result",
    Reason.APPROVAL_TIMEOUT: "expired unapproved",
    Reason.ABANDONED: "was given up by its caller",
}
_EVENT_TYPES = {
    Order.APPROVE: "approval",
    Order.REJECT: "approval",
    Order.RESET: "reset",
    Order.FREEZE: "freeze",
    Order.SETTLE: "settle",
    Order.ERASE: "erase",
}


def decide_order(context: DecisionContext, event: Signed) -> Outcome:
    try:
        token = _valid_token(context, event)
    except InvalidToken as error:
        return block(Reason.INVALID_TOKEN, f"the token grants nothing: {error}")
    if token.id in context.session.approvals.seen:
        return block(Reason.TOKEN_SPENT, "the token has been presented before, and works only once")
    name = context.policy.reviewer_names[token.reviewer]
    note = f": {quoted(token.note, 600)}" if token.note else ""
    # Even a refused token is used up: one that arrives during a freeze must not outlive the reset.
    return replace(_obey(context, token, name, note), reviewers=(name,), tokens=(token.id,))


def decide_orphaned(context: DecisionContext, approval: Approval, unready: Outcome) -> Outcome:
    """An approval whose parents are not in order. Often the parent is its call, now refused."""
    if unready.verdict is Verdict.BLOCK:
        outcome = decide_order(context, approval)
        if outcome.reason is Reason.ALREADY_DECIDED:
            return outcome
    return unready


def _valid_token(context: DecisionContext, event: Signed) -> Token:
    token = verify(event.token, context.policy.reviewer_names)
    deployment = context.policy.tables.deployment
    if token.deployment != deployment:
        raise InvalidToken(
            f"it is for the deployment {quoted(token.deployment)}, and this is {quoted(deployment)}"
        )
    if token.session_id != event.session_id:
        raise InvalidToken(f"it is for the session {quoted(token.session_id)}")
    if _EVENT_TYPES[token.action] != event.type:
        raise InvalidToken(f'it is an order to {token.action}, in an event of type "{event.type}"')
    if token.expires * 1000 <= context.now:
        raise InvalidToken("it has expired")
    if event.type == "approval" and not (token.tool and token.input_digest):
        raise InvalidToken("it does not name a tool and its input")
    return token


def _obey(context: DecisionContext, token: Token, name: str, note: str) -> Outcome:
    session = context.session
    if name not in (entitled := context.policy.reviewers_for(token.action, token.tool)):
        return _not_authorized(token, name, entitled)
    match token.action:
        case Order.APPROVE | Order.REJECT:
            return _review(context, token, name, note)
        case Order.FREEZE:
            message = f"{name} froze the session{note}"
            packet = recovery.after_order(session)
            return Outcome(Verdict.FREEZE, Reason.FROZEN_BY_REVIEWER, message, recovery=packet)
        case Order.RESET:
            if session.freeze is None:
                return block(Reason.NOT_FROZEN, "the session is not frozen")
            if token.freeze_hash != session.freeze.hash:
                return block(Reason.INVALID_TOKEN, "the token is for another freeze than this one")
            return allow(f"{name} reset the session to its last verified state{note}")
        case Order.SETTLE:
            return _settle(context, token, name, note)
        case Order.ERASE:
            return _erase(context, name, note)


def _erase(context: DecisionContext, name: str, note: str) -> Outcome:
    session, policy = context.session, context.policy
    if session.id in policy.tables.retention.legal_holds:
        message = "the session is under a legal hold, and may not be erased"
        return block(Reason.LEGAL_HOLD, message, "retention.legal_holds")
    leases = [*filter(outlives_archive, session.lease_entries), *session.holds.entries.values()]
    kept = kept_after_erasure(leases, context.now)
    if len(kept or "") > policy.limits.message_bytes - _ROOM_BESIDE_KEPT_BYTES:
        message = "its keys and charges do not fit in one record; raise limits.text_characters"
        return block(Reason.TOO_MANY_LEASES, message)
    return replace(allow(f"{name} erased the session{note}"), kept=kept)


def _not_authorized(token: Token, name: str, entitled: frozenset[str]) -> Outcome:
    what = quoted(token.tool or "") if token.action in (Order.APPROVE, Order.REJECT) else None
    act = f"decide calls to {what}" if what else f"sign an order to {token.action}"
    others = clipped(", ".join(sorted(entitled)), 500) or "nobody"
    return block(Reason.NOT_AUTHORIZED, f"{name} may not {act}; the policy names {others}")


def _review(context: DecisionContext, token: Token, name: str, note: str) -> Outcome:
    session = context.session
    if session.freeze is not None:
        return block(Reason.SESSION_FROZEN, "the session is frozen; sign again after a reset")
    if decided := _decided_call(context, token):
        return _too_late(decided)
    call = f"one call to {quoted(token.tool or '')}"
    if token.action is Order.REJECT:
        return allow(f"{name} rejects {call}{note}")
    if session.approvals.predates_reset(token, call_is_held=token.call_id in session.holds.entries):
        message = (
            "the token grants nothing: its signing time (iat) is not after the session's last "
            "reset; sign it again"
        )
        return block(Reason.INVALID_TOKEN, message)
    return allow(f"{name} approves {call}{_towards_quorum(context, token)}{note}")


def _decided_call(context: DecisionContext, token: Token) -> Entry | None:
    """The final entry of the call that this token is meant for, if it has one."""
    session = context.session
    if token.call_id is not None:
        call = session.lineage.nodes.get(token.call_id)
        is_call = call is not None and call.last.header.type == "tool_call"
        return (
            call.last if call and is_call and call.last.header.verdict is not Verdict.HOLD else None
        )
    # An open refusal with no call to stop and no approval to cancel is meant for the last call.
    scope = scope_of_token(token)
    if token.action is Order.APPROVE or session.approvals.any_for(scope):
        return None
    if session.holds.first(WaitList.SCOPE, scope):
        return None
    return session.approvals.last_approved.get(scope)


def _too_late(decided: Entry) -> Outcome:
    header = decided.header
    if header.reviewers:
        verb = "approved" if header.verdict is Verdict.ALLOW else "rejected"
        fate = f"was {verb} by {clipped(' and '.join(header.reviewers), 500)}"
    else:
        fate = _WHAT_BECAME_OF_IT.get(header.reason, f"was blocked ({header.reason})")
    message = f"too late: the call {quoted(header.event_id)} {fate} at {moment(header.time)}"
    return block(Reason.ALREADY_DECIDED, message)


def _towards_quorum(context: DecisionContext, approval: Token) -> str:
    rule = context.policy.rule_for(approval.tool or "")
    if rule is None or rule.quorum == 1:
        return ""
    earlier = context.session.approvals.live(
        scope_of_token(approval), approval.call_id, context.policy, context.now
    )
    reviewers = {token.reviewer for token in (approval, *earlier) if token.action is Order.APPROVE}
    return f" ({len(reviewers)} of {rule.quorum} reviewers)"


def _settle(context: DecisionContext, token: Token, name: str, note: str) -> Outcome:
    call_id = token.call_id or ""
    call = allowed_call(context.session, call_id)
    if call is None:
        return not_a_call(call_id)
    if call.ending not in (None, Ending.UNKNOWN):
        return already_ended(call_id)
    if call.ending is None and context.now < (call.last.header.expires_at or 0):
        message = f"the lease of {quoted(call_id)} has not run out, so its tool may be running"
        return block(Reason.NOT_IN_DOUBT, message)
    ran = token.result is not None
    message = f"{name} settled that {quoted(call_id)} {'ran' if ran else 'did not run'}{note}"
    outcome = ended(allow(message), call, Ending.SUCCEEDED if ran else Ending.NOT_RUN)
    return replace(outcome, result=token.result, settled=call_id)
