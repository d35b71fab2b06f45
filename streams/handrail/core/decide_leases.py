"""The rules for what a call shares with others: its idempotency key, its lock and its budgets.

Within a session the ledger alone keeps a key from running twice, and calls with one key take turns.
Across sessions Redis decides, and the fold reads its answer.
"""

from hashlib import sha256

from msgspec.json import encode
from msgspec.structs import replace

from handrail.core.calls import scope_of_call, scope_of_event
from handrail.core.decision_context import DecisionContext
from handrail.core.entries import Ending
from handrail.core.envelopes import (
    Completed,
    Conflict,
    Free,
    Granted,
    InDoubt,
    OverBudget,
    ResultErased,
    Unavailable,
)
from handrail.core.events import ToolCall
from handrail.core.holds import WaitList
from handrail.core.leases import Charge, Lease
from handrail.core.lineage import EventState
from handrail.core.outcomes import Outcome, after, block, hold
from handrail.core.tool_rules import Budget, Otherwise, ToolRule
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped, duration, quoted

NO_LEASE_IN_TIME = block(
    Reason.LEASE_TIMEOUT, "its idempotency key, lock or budget was not granted in time"
)
_CONFLICT = block(
    Reason.KEY_CONFLICT, "its idempotency key was used for another tool or other input"
)


def decide_key(context: DecisionContext, call: ToolCall) -> Outcome | None:
    """What the session's other calls with this key mean for this one."""
    session = context.session
    earlier = session.calls.keys.get(call.idempotency_key or "")
    if earlier is None:
        asking = session.holds.first(WaitList.KEY_LEASE, call.idempotency_key)
        if asking is None or context.waited_for == Reason.AWAITING_LEASE:
            return None
        return _wait_in_line(context, call, session.lineage.nodes[asking])
    if scope_of_call(earlier.first) != scope_of_event(call):
        return _CONFLICT
    if earlier.ending is Ending.SUCCEEDED:
        return _reuse(earlier.output or "")
    header = earlier.last.header
    if earlier.ending is Ending.UNKNOWN or (header.expires_at or 0) <= context.now:
        return _in_doubt(call, header.session_id, header.event_id)
    return _wait_in_line(context, call, earlier)


def read_reply(context: DecisionContext, call: ToolCall, rule: ToolRule) -> Outcome | None:
    """The outcome that Redis's answer settles, if it does."""
    match context.reply:
        case Completed(result):
            return _reuse(result)
        case Conflict():
            return _CONFLICT
        case InDoubt(session_id, call_id):
            return _in_doubt(call, session_id, call_id)
        case ResultErased():
            message = "its idempotency key was used in a session that has been erased"
            return block(Reason.RESULT_ERASED, message)
        case Unavailable(cause):
            message = f"its idempotency key, lock or budget needs Redis: {clipped(cause, 300)}"
            return block(Reason.LEASES_UNAVAILABLE, message)
        case OverBudget(name, used):
            budget = next((budget for budget in rule.budgets if budget.name == name), None)
            if budget and budget.otherwise is Otherwise.DENY:
                # A total that tenants share would show one of them what the others spent.
                shown = None if call.lock_scope and not budget.per else used
                return block(Reason.OVER_BUDGET, over_budget(budget, shown), budget.key)
    return None


def budgets_passed(context: DecisionContext, call: ToolCall, rule: ToolRule) -> list[Budget]:
    """Those that Redis has said this call would pass, and that reviewers may let it pass."""
    names = context.session.lineage.nodes[call.id].budgets_passed if context.held else ()
    if isinstance(context.reply, OverBudget):
        names = (*names, context.reply.budget)
    return [b for b in rule.budgets if b.name in names and b.otherwise is Otherwise.APPROVE]


def over_budget(budget: Budget, used: str | None = None) -> str:
    what = f"of {quoted(budget.sum)}" if budget.sum else "calls"
    spent = "" if used is None else f", of which {clipped(used, 50)} is used"
    return (
        f"this call would pass the budget {quoted(budget.name)}: at most "
        f"{clipped(budget.limit, 50)} {what} in {duration(budget.window_ms)}{spent}"
    )


def look_up(
    context: DecisionContext, call: ToolCall, rule: ToolRule, charges: tuple[Charge, ...]
) -> Outcome | None:
    """Looking first spares reviewers a call that has run elsewhere, or that a budget refuses."""
    if isinstance(context.reply, Free | OverBudget):
        return None
    if context.waited_for == Reason.AWAITING_APPROVAL:
        return None
    strict = {budget.name for budget in rule.budgets if budget.otherwise is Otherwise.DENY}
    charges = tuple(charge for charge in charges if charge.budget in strict)
    if not call.idempotency_key and not charges:
        return None
    return _ask(context, Reason.AWAITING_LOOKUP, lease_for(context, call, rule, None, charges))


def with_lease(context: DecisionContext, wanted: Lease, allowed: Outcome) -> Outcome:
    """`allowed` under the lease that Redis has granted, or else a hold that asks for one."""
    reply = context.reply
    asked = context.held and context.waited_for == Reason.AWAITING_LEASE and context.held.lease
    # The policy may have changed since, and name another lock or budget.
    if isinstance(reply, Granted) and asked and _covers(asked, wanted):
        if reply.expires_at <= context.now:
            return block(Reason.LEASE_TIMEOUT, "its lease ran out before it could be used")
        return replace(allowed, expires_at=reply.expires_at, lease=asked, fence=reply.fence)
    return replace(_ask(context, Reason.AWAITING_LEASE, wanted), reserved=allowed.tokens)


def lease_for(
    context: DecisionContext,
    call: ToolCall,
    rule: ToolRule,
    lock: str | None,
    charges: tuple[Charge, ...],
) -> Lease:
    return Lease(
        deployment=context.policy.tables.deployment,
        session_id=call.session_id,
        seq=context.session.seq,
        call_id=call.id,
        binding=sha256(encode(tuple(scope_of_event(call)))).hexdigest(),
        duration_ms=rule.lease_ms,
        key=call.idempotency_key,
        lock=lock,
        charges=charges,
    )


def _covers(taken: Lease, wanted: Lease) -> bool:
    return replace(taken, seq=wanted.seq, duration_ms=wanted.duration_ms) == wanted


def _ask(context: DecisionContext, reason: Reason, lease: Lease) -> Outcome:
    wanted = [f"the lock {quoted(lease.lock)}"] if lease.lock else []
    wanted += ["its idempotency key"] if lease.key else []
    wanted += ["its budgets"] if lease.charges else []
    deadline = after(context.now, context.policy.tables.timeouts.lease_wait_seconds)
    return hold(reason, f"waiting for {' and '.join(wanted)}", deadline, lease)


def _wait_in_line(context: DecisionContext, call: ToolCall, ahead: EventState) -> Outcome:
    session = context.session
    since = context.now
    if context.waited_for == Reason.AWAITING_RESULT:
        since = session.lineage.nodes[call.id].held_since
    deadline = after(since, context.policy.tables.timeouts.lease_wait_seconds)
    if deadline <= context.now:
        return NO_LEASE_IN_TIME
    header = ahead.last.header
    # Only the first in line watches the lease run out. Its refusal wakes the rest.
    first = session.holds.first(WaitList.KEY_QUEUE, call.idempotency_key)
    if ahead.accepted and first in (None, call.id):
        deadline = min(deadline, header.expires_at or 0)
    message = f"waiting for the result of {quoted(header.event_id)}, which has the same key"
    return hold(Reason.AWAITING_RESULT, message, deadline)


def _reuse(result: str) -> Outcome:
    message = "this idempotency key has completed; use its result and do not run the tool"
    return Outcome(Verdict.REUSE, Reason.KEY_COMPLETED, message, result=result)


def _in_doubt(call: ToolCall, session_id: str, call_id: str) -> Outcome:
    holder = f"the call {quoted(call_id)} of session {quoted(session_id)}"
    if call.lock_scope and session_id != call.session_id:
        holder = "a call of another session"
    return block(
        Reason.IN_DOUBT,
        f"{holder} holds its key or lock, and nobody knows whether it acted; "
        "a reviewer must settle it (handrail settle)",
    )
