"""What is wrong with the stored ledger, kept by session so that the others stay within reach."""

from typing import NamedTuple

from handrail.audit import Fault
from handrail.core.entries import NO_HASH, Entry, content_digests, header_hash
from handrail.ledger.erasures import flaw_in, lacks_content

_NO_CONTENT = "the entry's content is gone, and no erasure follows it"
_KEPT = 10_000
_KEPT_WITH_NO_SESSION = 5


class ChainEnd(NamedTuple):
    """How far a session had got when the server last read it."""

    entries: int = 0
    hash: str = NO_HASH


class DamageLog:
    def __init__(self) -> None:
        self.sessions: dict[str, Fault] = {}
        """Each damaged session's earliest fault."""
        self.elsewhere: list[Fault] = []
        """Faults that name no session, such as a line that is not JSON."""

    def add(self, fault: Fault) -> None:
        if fault.session_id is None:
            if fault not in self.elsewhere and len(self.elsewhere) < _KEPT_WITH_NO_SESSION:
                self.elsewhere.append(fault)
            return
        known = self.sessions.get(fault.session_id)
        if _rank(fault) < _rank(known) if known else len(self.sessions) < _KEPT:
            self.sessions[fault.session_id] = fault

    def note_erasure(self, session_id: str) -> None:
        fault = self.sessions.get(session_id)
        if fault and fault.problem is _NO_CONTENT:
            del self.sessions[session_id]


def _rank(fault: Fault) -> tuple[bool, int, bool]:
    """A fault that an erasure may yet explain must not hide another."""
    return fault.problem is _NO_CONTENT, fault.seq or 0, fault.place is None


def fault_in(entry: Entry, end: ChainEnd | None) -> Fault | None:
    """The quick checks, made on every entry as it arrives. `audit.verify` makes them all."""
    header = entry.header
    seq, has_content = header.seq, not lacks_content(entry)
    if header_hash(header) != entry.hash:
        problem = "the header does not give the entry's hash"
    elif has_content and content_digests(entry.salt, seq, entry.content) != header.digests:
        problem = "the content does not give the header's digests"
    elif end and seq > end.entries:
        problem, seq = "the entry is missing", end.entries
    elif end and seq == end.entries and header.previous != end.hash:
        problem = "the entry does not follow the one before it"
    elif end and seq == end.entries - 1 and entry.hash != end.hash:
        problem = "a fork: the ledger already holds a different entry with this seq"
    elif entry.is_erasure and (flaw := flaw_in(entry)):
        problem = f"the erasure is not sound: {flaw}"
    elif not has_content and not (end and seq < end.entries):
        problem = _NO_CONTENT
    else:
        return None
    return Fault(problem, None, header.session_id, seq)


def lost(session_id: str, seen: ChainEnd, stored_entries: int) -> Fault:
    """For a session whose stored chain no longer has the entry that the server read last."""
    if stored_entries >= seen.entries:
        problem = "this entry, or one before it, was rewritten after the server read it"
        return Fault(problem, None, session_id, seen.entries - 1)
    problem = "entries that the server has read are gone from the ledger"
    return Fault(problem, None, session_id, stored_entries, str(seen.entries), str(stored_entries))
