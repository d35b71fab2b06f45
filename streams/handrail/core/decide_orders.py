"""The rules for reviewers' signed events: approvals, resets, freezes and settlements."""

from msgspec.structs import replace

from handrail.core import recovery
from handrail.core.calls import scope_of
from handrail.core.decide_calls import live_tokens
from handrail.core.decide_results import decide_ending
from handrail.core.decision_context import DecisionContext
from handrail.core.events import Signed
from handrail.core.outcomes import Outcome, allow, block
from handrail.core.tokens import InvalidToken, Order, Token, verify
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted

_EVENT_TYPES = {
    Order.APPROVE: "approval",
    Order.REJECT: "approval",
    Order.RESET: "reset",
    Order.FREEZE: "freeze",
    Order.SETTLE: "settle",
}


def decide_order(context: DecisionContext, event: Signed) -> Outcome:
    try:
        token = _valid_token(context, event)
    except InvalidToken as error:
        return block(Reason.INVALID_TOKEN, f"the token grants nothing: {error}")
    if token.id in context.session.calls.seen_tokens:
        return block(Reason.TOKEN_SPENT, "the token has been presented before, and works only once")
    name = context.policy.reviewer_names[token.reviewer]
    note = f": {quoted(token.note, 600)}" if token.note else ""
    # Even a refused token is used up: one that arrives during a freeze must not outlive the reset.
    return replace(_obey(context, token, name, note), reviewers=(name,), tokens=(token.id,))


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
    match token.action:
        case Order.APPROVE | Order.REJECT:
            if session.freeze is not None:
                return block(
                    Reason.SESSION_FROZEN, "the session is frozen; sign again after a reset"
                )
            call = f"one call to {quoted(token.tool or '')}"
            if token.action is Order.REJECT:
                return allow(f"{name} rejects {call}{note}")
            return allow(f"{name} approves {call}{_towards_quorum(context, token)}{note}")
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


def _towards_quorum(context: DecisionContext, approval: Token) -> str:
    rule = context.policy.rule_for(approval.tool or "")
    if rule is None or rule.quorum == 1:
        return ""
    scope = scope_of(approval.server, approval.tool, approval.input_digest)
    tokens = [approval, *live_tokens(context, scope, approval.call_id)]
    reviewers = {token.reviewer for token in tokens if token.action is Order.APPROVE}
    return f" ({len(reviewers)} of {rule.quorum} reviewers)"


def _settle(context: DecisionContext, token: Token, name: str, note: str) -> Outcome:
    call_id = token.call_id or ""
    ending = decide_ending(context, call_id)
    if ending.verdict is not Verdict.ALLOW:
        return ending
    if context.now < (context.session.lineage.nodes[call_id].last.header.expires_at or 0):
        message = f"the lease of {quoted(call_id)} has not run out, so its tool may be running"
        return block(Reason.NOT_IN_DOUBT, message)
    finding = "did not run" if token.result is None else "ran"
    message = f"{name} settled that {quoted(call_id)} {finding}{note}"
    return replace(ending, message=message, result=token.result, settled=call_id)
