"""The end of a session's content: erasure and archiving.

An erasure's entry is never encrypted or stripped, so it holds none of the session's content, and
its salt opens no other entry. After it the fold works from headers alone, since a worker that
rebuilds the session has nothing more. After an archive's entry it works from that entry alone.
"""

from hashlib import sha256

from msgspec.json import encode

from handrail.core.decision_context import DecisionContext
from handrail.core.entries import (
    ENGINE,
    FORMAT,
    Ending,
    Entry,
    Header,
    content_digests,
    header_hash,
)
from handrail.core.events import Erase, event_digest
from handrail.core.outcomes import Outcome, allow, block
from handrail.core.policy import Policy
from handrail.core.session import SessionState
from handrail.core.verdicts import Reason
from handrail.errors import HandrailError

ERASED = block(Reason.SESSION_CLOSED, "the session was erased")

_ARCHIVED = allow("the session is archived")
_REFUSED_ERASURES_KEPT = 50


class ContentMissing(HandrailError):
    """A session whose content cannot be read, though it was not erased. Nothing may be decided."""


def erasure_entry(
    context: DecisionContext, event: Erase, outcome: Outcome, salt: str, offset: int
) -> Entry:
    content = {"event_digest": event_digest(event), "token": event.token}
    content["policy"] = context.policy.text
    if outcome.kept is not None:
        content["kept"] = outcome.kept
    own_salt = sha256(f"{salt}:erasure".encode()).hexdigest()
    stamp = (context.now, own_salt, offset)
    return _entry(context.session, context.policy, stamp, event.id, event.type, outcome, content)


def erased_entry(
    session: SessionState, event_id: str, event_type: str, now: int, offset: int
) -> Entry:
    """The refusal of an event in an erased session, of which only the ID and type are known."""
    assert session.erasure is not None
    assert session.policy is not None
    stamp = (now, session.erasure.salt, offset)
    return _entry(session, session.policy, stamp, event_id, event_type, ERASED, {})


def may_archive(session: SessionState) -> bool:
    if not session.closed or session.holds.entries or session.archival is not None:
        return False
    # An erasure has already said what becomes of each lease.
    return session.erasure is not None or not any(
        call.last.header.fence is not None and call.ending in (None, Ending.UNKNOWN)
        for call in session.calls.allowed
    )


def archive_entry(session: SessionState, policy: Policy, now: int, offset: int) -> Entry:
    content = {"policy": policy.text}
    signed = [
        event_id
        for event_id, node in session.lineage.nodes.items()
        if node.last.header.type == "erase" and node.last.header.tokens
    ]
    if signed and session.erasure is None:
        # Otherwise one that was delivered again would get a second final entry.
        content["refused_erasures"] = encode(signed[-_REFUSED_ERASURES_KEPT:]).decode()
    # No earlier event can have an ID that holds the hash of them all. Nothing here is secret, so
    # the same hash will do for a salt, and the envelope's own is not given away.
    event_id, stamp = f"archive-{session.head}", (now, session.head, offset)
    return _entry(session, policy, stamp, event_id, "archive", _ARCHIVED, content)


def _entry(
    session: SessionState,
    policy: Policy,
    stamp: tuple[int, str, int],
    event_id: str,
    event_type: str,
    outcome: Outcome,
    pieces: dict[str, str],
) -> Entry:
    time, salt, offset = stamp
    content = {"message": outcome.message, "event_digest": ""} | pieces
    header = Header(
        format=FORMAT,
        engine=ENGINE,
        session_id=session.id,
        seq=session.seq,
        previous=session.head,
        offset=offset,
        time=time,
        policy=policy.digest,
        event_id=event_id,
        type=event_type,
        verdict=outcome.verdict,
        reason=str(outcome.reason),
        frozen=session.freeze is not None,
        parents=(),
        digests=content_digests(salt, session.seq, content),
        reviewers=outcome.reviewers,
        tokens=outcome.tokens,
    )
    return Entry(header, header_hash(header), salt, content)
