"""What the fold cannot know and so asks: projections of entries, like decisions."""

from enum import StrEnum

from msgspec import Struct

from handrail.core.documents import Document
from handrail.core.entries import Entry
from handrail.core.leases import Lease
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
    """Take the key, the lock and the charges together. Wait while another call is in the way."""
    COMPLETE = "complete"
    """Store the key's result and free the lock. Needs no answer."""
    RELEASE = "release"
    """Give all back, and refuse this lease from now on, since its acquire may be on its way."""
    ERASE = "erase"
    """Drop the results and leases of an erased session, keeping its keys. Needs no answer."""
    DOUBT = "doubt"
    """Keep all that the lease holds, and answer `InDoubt` from now on. Needs no answer."""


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
    header = entry.header
    questions = []
    if lease := entry.released_lease:
        questions.append(_question(entry, Ask.RELEASE, lease))
    if header.call_id is not None:
        if lease := entry.completed_lease:
            result = entry.output if lease.key is not None else None
            questions.append(_question(entry, Ask.COMPLETE, lease, result=result))
        if lease := entry.doubted_lease:
            questions.append(_question(entry, Ask.DOUBT, lease))
    elif header.type == "erase" and (kept := entry.kept):
        questions.append(_question(entry, Ask.ERASE, None, result=kept))
    if header.verdict is Verdict.HOLD:
        questions.append(_question(entry, Ask.DEADLINE, None, header.expires_at))
        if entry.content and (ask := _ASKED_BY_HOLD.get(header.reason)):
            questions.append(_question(entry, ask, entry.lease, header.expires_at))
    return questions


def _question(
    entry: Entry,
    ask: Ask,
    lease: Lease | None,
    deadline: int | None = None,
    result: str | None = None,
) -> Question:
    header = entry.header
    return Question(
        ask=ask,
        session_id=header.session_id,
        seq=header.seq,
        event_id=header.event_id,
        deadline=deadline,
        lease=lease,
        result=result,
    )
