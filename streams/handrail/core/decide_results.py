"""The rule for how an allowed call ends: by its result, or by a reviewer's word."""

from handrail.core.cases import Case
from handrail.core.outcomes import Outcome, block
from handrail.core.questions import read_lease
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted


def decide_ending(case: Case, call_id: str) -> Outcome:
    call = case.session.lineage.nodes.get(call_id)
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
