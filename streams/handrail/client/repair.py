"""Letting an agent correct a handoff that drifted, under the policy's `[handoffs] retries`."""

from handrail.core.decisions import Decision
from handrail.core.verdicts import Reason, Verdict

MOST_TRIES = 25
"""The policy normally ends the tries with a freeze. But an allowed handoff by the same agent, in a
parallel branch, clears its count, and a model must not be asked for ever."""


def may_retry(decision: Decision) -> bool:
    return decision.verdict is Verdict.BLOCK and decision.reason == Reason.DRIFT


def feedback_for(decision: Decision) -> str:
    """What the model is told."""
    findings = [found.message for found in decision.findings] or [decision.message]
    lines = [
        "Handrail did not pass on your last message, because it departs from the evidence:",
        *(f"- {message}" for message in dict.fromkeys(findings)),
        "Write it again, corrected. State only what the sources and the tools' results show. Do "
        "not repeat a tool call that has already returned a result.",
    ]
    if decision.recovery and decision.recovery.guardrail:
        lines.append(f"This still holds: {decision.recovery.guardrail}")
    return "\n".join(lines)
