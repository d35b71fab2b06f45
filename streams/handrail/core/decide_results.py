"""The rules for how an allowed call starts, and how it ends: by a result or a reviewer's word."""

from handrail.core.decision_context import DecisionContext
from handrail.core.leases import read_lease
from handrail.core.outcomes import Outcome, allow, block
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted


def decide_start(context: DecisionContext, call_id: str) -> Outcome:
    ending = decide_ending(context, call_id)
    if ending.verdict is not Verdict.ALLOW:
        return ending
    call = context.session.lineage.nodes[call_id]
    if call.started:
        return block(Reason.ALREADY_STARTED, f"the call {quoted(call_id)} has been started before")
    if (call.last.header.expires_at or 0) <= context.now:
        return block(Reason.ALLOW_EXPIRED, f"the allow for {quoted(call_id)} has expired")
    return allow(f"the call {quoted(call_id)} is started")


def decide_ending(context: DecisionContext, call_id: str) -> Outcome:
    call = context.session.lineage.nodes.get(call_id)
    if call is None or call.last.header.type != "tool_call" or not call.accepted:
        return block(Reason.NOT_A_CALL, f"{quoted(call_id)} is not an allowed tool call")
    if call.result is not None:
        return block(Reason.RESULT_RECORDED, f"the call {quoted(call_id)} already has a result")
    lease = call.last.content.get("lease")
    return Outcome(
        Verdict.ALLOW,
        Reason.ACCEPTED,
        "result recorded",
        not_evidence=call.last.header.not_evidence,
        lease=None if lease is None else read_lease(lease),
    )
