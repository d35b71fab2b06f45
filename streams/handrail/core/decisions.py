"""The decision that users read: a projection of one entry."""

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from handrail.core.entries import Entry
from handrail.core.findings import Finding
from handrail.core.verdicts import ACCEPTING, Verdict


class Recovery(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How to go on after drift: reset if it froze, then have the agent retry from the parents."""

    last_verified_id: str | None = None
    last_verified_text: str | None = None
    rejected_id: str | None = None
    rejected_text: str | None = None
    guardrail: str | None = None
    contaminated: tuple[str, ...] = ()
    retry_agent_id: str | None = None
    retry_parents: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()


class WouldBe(Struct, frozen=True):
    """What a dry run, or an event in shadow mode, would have been given."""

    verdict: Verdict
    reason: str


class Decision(Struct, frozen=True, kw_only=True):
    session_id: str
    event_id: str
    event_digest: str
    seq: int
    verdict: Verdict
    reason: str
    message: str
    findings: tuple[Finding, ...] = ()
    frozen: bool
    entry_hash: str
    expires_at: int | None = None
    """Unix milliseconds: a hold's deadline, or the last moment to start an allowed call."""
    recovery: Recovery | None = None
    result: str | None = None
    fence: int | None = None
    would_be: WouldBe | None = None
    tool: str | None = None
    rule: str | None = None
    """The part of the policy that held or refused a call."""
    event_type: str | None = None

    @property
    def final(self) -> bool:
        return self.verdict is not Verdict.HOLD

    @property
    def accepted(self) -> bool:
        """Whether the run may go on: the verdict is `allow` or `reuse`."""
        return self.verdict in ACCEPTING


_recovery = Decoder(Recovery).decode


def decision_of(entry: Entry) -> Decision:
    header = entry.header
    would = header.would_verdict
    decision = Decision(
        session_id=header.session_id,
        event_id=header.event_id,
        event_digest=entry.event_digest,
        seq=header.seq,
        verdict=header.verdict,
        reason=header.reason,
        message=entry.message,
        frozen=header.frozen,
        entry_hash=entry.hash,
        expires_at=header.expires_at,
        fence=header.fence,
        would_be=None if would is None else WouldBe(would, header.would_reason or ""),
        tool=header.tool,
        event_type=header.type,
    )
    if entry.is_plain:
        return decision
    return replace(
        decision,
        findings=entry.findings,
        recovery=_recovery_of(entry),
        result=entry.result,
        rule=entry.rule,
    )


def _recovery_of(entry: Entry) -> Recovery | None:
    if (stored := entry.recovery_json) is None:
        return None
    return replace(
        _recovery(stored), last_verified_text=entry.verified_text, rejected_text=entry.text
    )
