"""What the fold cannot know and so asks: projections of entries, like decisions."""

from enum import StrEnum

from msgspec import Struct

from handrail.core.documents import Document
from handrail.core.entries import Entry
from handrail.core.leases import Lease, read_lease
from handrail.core.verdicts import Reason, Verdict

JUDGE_RULES = ("judge_contradiction", "judge_unsupported", "judge_objection")
"""The names of judges' findings whose severity a policy may change."""


class Ask(StrEnum):
    DEADLINE = "deadline"
    """Answer `Expired` once the deadline has passed."""
    JUDGE = "judge"
    """Answer `Judged` or `JudgeFailed`."""
    LOOKUP = "lookup"
    """Say what has become of the key, taking nothing. Wait while another call holds it."""
    ACQUIRE = "acquire"
    """Take the key and the lock together. Wait while another call holds either."""
    COMPLETE = "complete"
    """Store the key's result and free the lock. Needs no answer."""
    RELEASE = "release"
    """Free both, and refuse this lease from now on, since its acquire may still be on its way."""


class Question(Struct, frozen=True, kw_only=True):
    ask: Ask
    session_id: str
    seq: int
    event_id: str
    deadline: int | None = None
    """Unix milliseconds; None where no answer is needed."""
    lease: Lease | None = None
    result: str | None = None


class JudgeRequest(Struct, frozen=True, kw_only=True):
    """A handoff, and all that it may rest on."""

    session_id: str
    event_id: str
    agent_id: str
    text: str
    guardrail: str | None = None
    parents: tuple[Document, ...] = ()
    evidence: tuple[Document, ...] = ()


_ASKED_BY_HOLD: dict[str, Ask] = {
    Reason.AWAITING_JUDGE: Ask.JUDGE,
    Reason.AWAITING_LOOKUP: Ask.LOOKUP,
    Reason.AWAITING_LEASE: Ask.ACQUIRE,
}


def questions_of(entry: Entry) -> list[Question]:
    header, content = entry.header, entry.content
    questions = []
    if "release" in content:
        questions.append(_question(entry, Ask.RELEASE, content["release"]))
    if "complete" in content:
        questions.append(_question(entry, Ask.COMPLETE, content["complete"]))
    if header.verdict is Verdict.HOLD:
        questions.append(_question(entry, Ask.DEADLINE, None))
        if ask := _ASKED_BY_HOLD.get(header.reason):
            questions.append(_question(entry, ask, content.get("lease")))
    return questions


def _question(entry: Entry, ask: Ask, lease_json: str | None) -> Question:
    header = entry.header
    lease = None if lease_json is None else read_lease(lease_json)
    keeps_result = ask is Ask.COMPLETE and lease is not None and lease.key is not None
    return Question(
        ask=ask,
        session_id=header.session_id,
        seq=header.seq,
        event_id=header.event_id,
        deadline=None if ask in (Ask.COMPLETE, Ask.RELEASE) else header.expires_at,
        lease=lease,
        result=entry.content["output"] if keeps_result else None,
    )
