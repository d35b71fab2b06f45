"""The rules for tool calls. `_decide` reads from top to bottom in their order of precedence."""

from hashlib import sha256

from msgspec.json import encode
from msgspec.structs import replace

from handrail.core import call_arguments
from handrail.core.call_arguments import Arguments
from handrail.core.calls import scope_of, scope_of_call
from handrail.core.canonical import load_exact
from handrail.core.conditions import ConditionError
from handrail.core.decide_texts import NO_SOURCE
from handrail.core.decision_context import DecisionContext
from handrail.core.envelopes import (
    Completed,
    Conflict,
    Expired,
    Free,
    Granted,
    InDoubt,
    Unavailable,
)
from handrail.core.events import ToolCall
from handrail.core.holds import Cause
from handrail.core.leases import Lease, read_lease
from handrail.core.outcomes import Outcome, after, block, hold
from handrail.core.session import JUDGING
from handrail.core.tokens import Order, Token, input_digest
from handrail.core.tool_rules import Access, ToolRule
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped, quoted

_CONFLICT = block(
    Reason.KEY_CONFLICT, "its idempotency key was used for another tool or other input"
)
_NO_LEASE_IN_TIME = block(
    Reason.LEASE_TIMEOUT, "its idempotency key or lock did not come free in time"
)
_TIME_OUTS: dict[str | None, Outcome] = {
    Reason.AWAITING_HANDOFF: block(
        Reason.JUDGE_FAILED, "an earlier handoff was not judged in time"
    ),
    Reason.AWAITING_APPROVAL: block(Reason.APPROVAL_TIMEOUT, "it was not approved in time"),
    Reason.AWAITING_LOOKUP: _NO_LEASE_IN_TIME,
    Reason.AWAITING_LEASE: _NO_LEASE_IN_TIME,
    Reason.AWAITING_RESULT: _NO_LEASE_IN_TIME,
}


def decide_tool_call(context: DecisionContext, call: ToolCall) -> Outcome:
    rule = context.policy.rule_for(call.tool)
    if rule is None:
        return block(Reason.TOOL_NOT_REGISTERED, f"the policy has no rule for {quoted(call.tool)}")
    try:
        outcome = _decide(context, call, rule)
    except ConditionError as error:
        outcome = block(Reason.RULE_ERROR, str(error))
    if rule.side_effect or not rule.evidence:
        return replace(outcome, side_effect=rule.side_effect, not_evidence=not rule.evidence)
    return outcome


def refuse_rejected(context: DecisionContext, call: ToolCall) -> Outcome | None:
    return _refuse_rejected(context, _tokens_for(context, call))


def _decide(context: DecisionContext, call: ToolCall, rule: ToolRule) -> Outcome:
    if rule.access is Access.DENY:
        return block(Reason.TOOL_DENIED, f"the policy denies {quoted(call.tool)}")
    if not context.session.lineage.evidence:
        return NO_SOURCE
    arguments: Arguments = load_exact(call.input) if rule.reads_input else {}
    if rule.paths:
        call_arguments.check_spelling(rule.paths, arguments)
    if denial := call_arguments.first_true(rule.deny_when, call, arguments):
        return block(Reason.TOOL_DENIED, f"the policy denies {quoted(call.tool)} when `{denial}`")
    if rule.grounded and (refusal := call_arguments.refuse_ungrounded(context, rule, arguments)):
        return refusal
    tokens = _tokens_for(context, call)
    if tokens and (refusal := _refuse_rejected(context, tokens)):
        return refusal
    if call.idempotency_key and (earlier := _earlier_call(context, call)):
        return earlier
    if context.reply is not None and (ending := _ended_by_reply(context)):
        return ending
    if rule.caps and (refusal := call_arguments.refuse_over_cap(context, rule, arguments)):
        return refusal
    if rule.side_effect and (wait := _wait_for_earlier_handoffs(context, call)):
        return wait
    lock = call_arguments.lock_name(rule.lock, arguments) if rule.lock else None
    # A preflight and shadow mode ask nothing of Redis, so that they take nothing.
    leased = not call.dry_run and not context.policy.tables.shadow

    grants: list[Token] = []
    if rule.access is Access.APPROVE or call_arguments.first_true(
        rule.approve_when, call, arguments
    ):
        grants = list({token.reviewer: token for token in reversed(tokens)}.values())
        if len(grants) < rule.quorum:
            if leased and call.idempotency_key and not _key_was_free(context):
                return _ask_redis(
                    context, Reason.AWAITING_LOOKUP, _lease(context, call, rule, None)
                )
            return _wait_for_reviewers(context, call, rule)
    if leased and (call.idempotency_key or lock):
        return _with_lease(context, call, rule, lock, grants)
    return _grant(context, call, grants, context.now + rule.lease_ms)


def _scope(call: ToolCall) -> Cause:
    return scope_of(call.server, call.tool, input_digest(call.input))


def _tokens_for(context: DecisionContext, call: ToolCall) -> list[Token]:
    return live_tokens(context, _scope(call), call.id) if context.session.calls.unspent else []


def live_tokens(context: DecisionContext, scope: Cause, call_id: str | None) -> list[Token]:
    """The unspent tokens for exactly this call that are still good under today's policy."""
    return [
        token
        for token in context.session.calls.unspent.get(scope, {}).values()
        if token.call_id in (None, call_id)
        and token.expires * 1000 > context.now
        and token.reviewer in context.policy.reviewer_names
        and token.deployment == context.policy.tables.deployment
    ]


def _refuse_rejected(context: DecisionContext, tokens: list[Token]) -> Outcome | None:
    refusal = next((token for token in tokens if token.action is Order.REJECT), None)
    if refusal is None:
        return None
    name = context.policy.reviewer_names[refusal.reviewer]
    note = f": {quoted(refusal.note, 600)}" if refusal.note else ""
    # The approvals go with it, or a retry would run on them.
    return Outcome(
        Verdict.BLOCK,
        Reason.REJECTED,
        f"{name} rejected this call{note}",
        reviewers=(name,),
        tokens=tuple(token.id for token in tokens),
    )


def _earlier_call(context: DecisionContext, call: ToolCall) -> Outcome | None:
    """Within a session, the ledger alone keeps a key from running twice."""
    earlier = context.session.calls.keys.get(call.idempotency_key or "")
    if earlier is None:
        return None
    if scope_of_call(earlier.first) != _scope(call):
        return _CONFLICT
    if ending := earlier.result:
        content = ending.first.content | ending.last.content
        return _reuse(content["result"] if ending is earlier else content["output"])
    header = earlier.last.header
    if (header.expires_at or 0) <= context.now:
        return _in_doubt(header.session_id, header.event_id)
    if isinstance(context.reply, Expired) and context.waited_for == Reason.AWAITING_RESULT:
        return _NO_LEASE_IN_TIME
    deadline = after(context.now, context.policy.tables.timeouts.lease_wait_seconds)
    message = f"waiting for the result of {quoted(header.event_id)}, which has the same key"
    return hold(Reason.AWAITING_RESULT, message, min(deadline, header.expires_at or 0))


def _ended_by_reply(context: DecisionContext) -> Outcome | None:
    match context.reply:
        case Expired() if context.waited_for != Reason.AWAITING_HANDOFF:
            return _TIME_OUTS.get(context.waited_for)
        case Completed(result):
            return _reuse(result)
        case Conflict():
            return _CONFLICT
        case InDoubt(session_id, call_id):
            return _in_doubt(session_id, call_id)
        case Unavailable(cause):
            message = f"its idempotency key or lock needs Redis: {clipped(cause, 300)}"
            return block(Reason.LEASES_UNAVAILABLE, message)
    return None


def _reuse(result: str) -> Outcome:
    message = "this idempotency key has completed; use its result and do not run the tool"
    return Outcome(Verdict.REUSE, Reason.KEY_COMPLETED, message, result=result)


def _in_doubt(session_id: str, call_id: str) -> Outcome:
    return block(
        Reason.IN_DOUBT,
        f"the call {quoted(call_id)} of session {quoted(session_id)} holds its key or lock and "
        "never reported a result; a reviewer must settle it (handrail settle)",
    )


def _wait_for_earlier_handoffs(context: DecisionContext, call: ToolCall) -> Outcome | None:
    session = context.session
    nodes = session.lineage.nodes
    arrived = nodes[call.id].first.header.seq if context.held else session.seq
    deadlines = [
        handoff.last.header.expires_at or 0
        for handoff in session.waiting_for(JUDGING)
        if handoff.first.header.seq < arrived
    ]
    if not deadlines:
        return None
    if max(deadlines) <= context.now:
        return _TIME_OUTS[Reason.AWAITING_HANDOFF]
    message = "waiting for the judge's verdict on an earlier handoff"
    return hold(Reason.AWAITING_HANDOFF, message, max(deadlines))


def _key_was_free(context: DecisionContext) -> bool:
    # Looking first spares reviewers a call that has already run in another session.
    return isinstance(context.reply, Free) or context.waited_for == Reason.AWAITING_APPROVAL


def _wait_for_reviewers(context: DecisionContext, call: ToolCall, rule: ToolRule) -> Outcome:
    who = "a reviewer" if rule.quorum == 1 else f"{rule.quorum} reviewers"
    deadline = after(context.now, context.policy.tables.timeouts.approval_seconds)
    message = f"waiting for {who} to approve {quoted(call.tool)}"
    return hold(Reason.AWAITING_APPROVAL, message, deadline)


def _lease(context: DecisionContext, call: ToolCall, rule: ToolRule, lock: str | None) -> Lease:
    return Lease(
        deployment=context.policy.tables.deployment,
        session_id=call.session_id,
        seq=context.session.seq,
        call_id=call.id,
        binding=sha256(encode(_scope(call)[1:])).hexdigest(),
        duration_ms=rule.lease_ms,
        key=call.idempotency_key,
        lock=lock,
    )


def _ask_redis(context: DecisionContext, reason: Reason, lease: Lease) -> Outcome:
    wanted = [f"the lock {quoted(lease.lock)}"] if lease.lock else []
    wanted += ["its idempotency key"] if lease.key else []
    deadline = after(context.now, context.policy.tables.timeouts.lease_wait_seconds)
    return hold(reason, f"waiting for {' and '.join(wanted)}", deadline, lease)


def _with_lease(
    context: DecisionContext, call: ToolCall, rule: ToolRule, lock: str | None, grants: list[Token]
) -> Outcome:
    wanted = _lease(context, call, rule, lock)
    if (
        isinstance(context.reply, Granted)
        and context.held
        and context.waited_for == Reason.AWAITING_LEASE
    ):
        taken = read_lease(context.held.content["lease"])
        # The policy may have changed since, and name another lock.
        if (taken.deployment, taken.lock) == (wanted.deployment, lock):
            if context.reply.expires_at <= context.now:
                return block(Reason.LEASE_TIMEOUT, "its lease ran out before it could be used")
            granted = _grant(context, call, grants, context.reply.expires_at)
            return replace(granted, lease=taken, fence=context.reply.fence)
    return _ask_redis(context, Reason.AWAITING_LEASE, wanted)


def _grant(
    context: DecisionContext, call: ToolCall, grants: list[Token], expires_at: int
) -> Outcome:
    if not grants:
        return Outcome(Verdict.ALLOW, Reason.ACCEPTED, "the policy allows this call", expires_at)
    signed = sorted((context.policy.reviewer_names[token.reviewer], token.id) for token in grants)
    names, token_ids = zip(*signed, strict=True)
    message = clipped(f"{' and '.join(names)} approved {quoted(call.tool)}", 1_000)
    return Outcome(
        Verdict.ALLOW, Reason.APPROVED, message, expires_at, reviewers=names, tokens=token_ids
    )
