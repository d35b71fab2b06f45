"""The rules for tool calls. `_decide` reads from top to bottom in their order of precedence."""

from msgspec.structs import replace

from handrail.core import call_arguments, decide_leases
from handrail.core.budget_estimates import estimated_refusal
from handrail.core.call_arguments import Arguments, RuleError
from handrail.core.call_conditions import first_met
from handrail.core.calls import scope_of_event
from handrail.core.canonical import load_exact
from handrail.core.decide_texts import NO_SOURCE
from handrail.core.decision_context import DecisionContext
from handrail.core.envelopes import Expired
from handrail.core.events import ToolCall
from handrail.core.holds import WaitList
from handrail.core.outcomes import Outcome, after, block, hold
from handrail.core.tokens import Order, Token
from handrail.core.tool_rules import Access, Otherwise, ToolRule
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped, quoted

ABANDONED = block(Reason.ABANDONED, "its caller gave it up")

_MOST_TOKENS = 100
_NOT_JUDGED_IN_TIME = block(Reason.JUDGE_FAILED, "an earlier handoff was not judged in time")
_TIME_OUTS: dict[str | None, Outcome] = {
    Reason.AWAITING_APPROVAL: block(Reason.APPROVAL_TIMEOUT, "it was not approved in time"),
    Reason.AWAITING_LOOKUP: decide_leases.NO_LEASE_IN_TIME,
    Reason.AWAITING_LEASE: decide_leases.NO_LEASE_IN_TIME,
    Reason.AWAITING_RESULT: decide_leases.NO_LEASE_IN_TIME,
}


def decide_tool_call(context: DecisionContext, call: ToolCall) -> Outcome:
    rule = context.policy.rule_for(call.tool)
    if rule is None:
        return block(Reason.TOOL_NOT_REGISTERED, f"the policy has no rule for {quoted(call.tool)}")
    try:
        outcome = _decide(context, call, rule)
    except RuleError as error:
        outcome = block(Reason.RULE_ERROR, str(error), error.rule)
    if rule.side_effect or not rule.evidence or not rule.trusted:
        return replace(
            outcome,
            side_effect=rule.side_effect,
            not_evidence=not rule.evidence,
            trusted=rule.trusted,
        )
    return outcome


def refuse_rejected(context: DecisionContext, call: ToolCall) -> Outcome | None:
    return _refuse_rejected(context, _tokens_for(context, call))


def _decide(context: DecisionContext, call: ToolCall, rule: ToolRule) -> Outcome:
    session = context.session
    if rule.access is Access.DENY:
        return block(Reason.TOOL_DENIED, f"the policy denies {quoted(call.tool)}", rule.access_key)
    if not session.lineage.evidence:
        return NO_SOURCE
    if session.drifts and rule.side_effect and (refusal := _refuse_drifted(context, call)):
        return refusal
    arguments: Arguments = load_exact(call.input) if rule.reads_input else {}
    if rule.paths:
        call_arguments.check_spelling(rule.paths, arguments)
    tokens = _tokens_for(context, call) if session.approvals.tokens else []
    if rule.denials and (met := first_met(context, call, rule.denials, arguments)):
        message = met.message or f"the policy denies this call to {quoted(call.tool)} ({met.key})"
        return block(Reason.TOOL_DENIED, message, met.key)
    if rule.grounded and (refusal := call_arguments.refuse_ungrounded(context, rule, arguments)):
        return refusal
    if tokens and (refusal := _refuse_rejected(context, tokens)):
        return refusal
    if call.idempotency_key and (earlier := decide_leases.decide_key(context, call)):
        return earlier
    if context.reply is not None and (ending := _ended_by_reply(context, call, rule)):
        return ending
    if rule.caps and (refusal := call_arguments.refuse_over_cap(context, rule, arguments)):
        return refusal
    if rule.side_effect and (wait := _wait_for_earlier_handoffs(context, call)):
        return wait
    lock = call_arguments.lock_of(call, rule, arguments) if rule.lock else None
    charges = call_arguments.charges_of(call, rule, arguments) if rule.budgets else ()
    # A dry run and shadow mode ask nothing of Redis, so that they take nothing.
    leased = not call.dry_run and not context.policy.tables.shadow
    if not leased and (estimate := estimated_refusal(context, rule.budgets, charges)):
        context = replace(context, reply=estimate)
        if refusal := decide_leases.read_reply(context, call, rule):
            return refusal

    grants: list[Token] = []
    if review := _review_needed(context, call, rule, arguments):
        if len(tokens) < rule.quorum:
            lookup = leased and decide_leases.look_up(context, call, rule, charges)
            return lookup or _wait_for_reviewers(context, call, rule, *review)
        grants = tokens[:_MOST_TOKENS]
        passable = {b.name for b in rule.budgets if b.otherwise is Otherwise.APPROVE}
        charges = tuple(replace(c, approved=c.budget in passable) for c in charges)
    allowed = _allow(context, call, rule, grants)
    if leased and (call.idempotency_key or lock or charges):
        wanted = decide_leases.lease_for(context, call, rule, lock, charges)
        return decide_leases.with_lease(context, wanted, allowed)
    return allowed


def _refuse_drifted(context: DecisionContext, call: ToolCall) -> Outcome | None:
    if call.agent_id not in context.session.drifts or context.policy.tables.handoffs.shadow:
        return None
    message = (
        f"the last handoff of {quoted(call.agent_id)} drifted; it must send a corrected one "
        "before it runs a tool with side effects"
    )
    return block(Reason.DRIFT_UNRESOLVED, message, "handoffs.retries")


def _tokens_for(context: DecisionContext, call: ToolCall) -> list[Token]:
    return context.session.approvals.live(
        scope_of_event(call), call.id, context.policy, context.now
    )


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
        tokens=tuple(token.id for token in tokens[:_MOST_TOKENS]),
    )


def _ended_by_reply(context: DecisionContext, call: ToolCall, rule: ToolRule) -> Outcome | None:
    if not isinstance(context.reply, Expired):
        return decide_leases.read_reply(context, call, rule)
    timed_out = _TIME_OUTS.get(context.waited_for)
    return timed_out and replace(timed_out, rule=context.held.rule if context.held else None)


def _wait_for_earlier_handoffs(context: DecisionContext, call: ToolCall) -> Outcome | None:
    session = context.session
    if not session.holds.entries or context.policy.tables.handoffs.shadow:
        return None
    arrived = session.lineage.nodes[call.id].first.header.seq if context.held else session.seq
    deadlines = [
        handoff.last.header.expires_at or 0
        for handoff in session.waiting_for(WaitList.JUDGE)
        if handoff.first.header.seq < arrived
    ]
    if not deadlines:
        return None
    if max(deadlines) <= context.now:
        return _NOT_JUDGED_IN_TIME
    message = "waiting for the judge's verdict on an earlier handoff"
    return hold(Reason.AWAITING_HANDOFF, message, max(deadlines))


def _review_needed(
    context: DecisionContext, call: ToolCall, rule: ToolRule, arguments: Arguments
) -> tuple[str, str | None] | None:
    """The key of the rule that sends this call to reviewers, and what that rule says."""
    if rule.reviews and (met := first_met(context, call, rule.reviews, arguments)):
        return met.key, met.message
    if rule.budgets and (passed := decide_leases.budgets_passed(context, call, rule)):
        return passed[0].key, decide_leases.over_budget(passed[0])
    return (rule.access_key, None) if rule.access is Access.APPROVE else None


def _wait_for_reviewers(
    context: DecisionContext, call: ToolCall, rule: ToolRule, key: str, cause: str | None
) -> Outcome:
    who = "a reviewer" if rule.quorum == 1 else f"{rule.quorum} reviewers"
    deadline = after(context.now, context.policy.tables.timeouts.approval_seconds)
    message = f"waiting for {who} to approve {quoted(call.tool)}" + (f": {cause}" if cause else "")
    return replace(hold(Reason.AWAITING_APPROVAL, message, deadline), rule=key)


def _allow(
    context: DecisionContext, call: ToolCall, rule: ToolRule, grants: list[Token]
) -> Outcome:
    expires_at = context.now + rule.lease_ms
    if not grants:
        return Outcome(Verdict.ALLOW, Reason.ACCEPTED, "the policy allows this call", expires_at)
    signed = sorted((context.policy.reviewer_names[token.reviewer], token.id) for token in grants)
    names, token_ids = zip(*signed, strict=True)
    message = clipped(f"{' and '.join(names)} approved {quoted(call.tool)}", 1_000)
    return Outcome(
        Verdict.ALLOW, Reason.APPROVED, message, expires_at, reviewers=names, tokens=token_ids
    )
