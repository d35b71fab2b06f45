"""What a rule concludes about an event, before it is written as an entry."""

from msgspec import Struct

from handrail.core.analysis import Analysis
from handrail.core.decisions import Recovery, WouldBe
from handrail.core.entries import Ending
from handrail.core.findings import Finding
from handrail.core.leases import Lease
from handrail.core.verdicts import Reason, Verdict


class Outcome(Struct, frozen=True, gc=False):
    verdict: Verdict
    reason: Reason
    message: str
    expires_at: int | None = None
    findings: tuple[Finding, ...] = ()
    recovery: Recovery | None = None
    would_be: WouldBe | None = None
    reviewers: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()
    side_effect: bool = False
    not_evidence: bool = False
    lease: Lease | None = None
    fence: int | None = None
    settled: str | None = None
    """The call that a reviewer has settled."""
    result: str | None = None
    """What a `reuse` hands back, or an ended call's output where the event has none."""
    analysis: Analysis | None = None
    """The answer that it rests on, if no earlier entry holds that."""
    rule: str | None = None
    """The key in the policy that holds or refuses a call."""
    trusted: bool = True
    ending: Ending | None = None
    """How this ends the call that the event names."""
    reserved: tuple[str, ...] = ()
    """The tokens that a call will spend if it gets its lease."""
    kept: str | None = None
    """What an erasure keeps of the session's leases."""


def allow(message: str) -> Outcome:
    return Outcome(Verdict.ALLOW, Reason.ACCEPTED, message)


def block(reason: Reason, message: str, rule: str | None = None) -> Outcome:
    return Outcome(Verdict.BLOCK, reason, message, rule=rule)


def unanalysed(failure: str) -> Outcome:
    return block(Reason.ANALYSIS_FAILED, f"it could not be checked: {failure}")


def hold(reason: Reason, message: str, deadline: int, lease: Lease | None = None) -> Outcome:
    return Outcome(Verdict.HOLD, reason, message, deadline, lease=lease)


def after(now: int, seconds: float) -> int:
    return now + round(seconds * 1000)
