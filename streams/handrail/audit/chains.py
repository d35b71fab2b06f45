"""The checks that need only the entries: no fold, no policy and no key."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import Decoder, Encoder

from handrail.audit.faults import Fault, Faults
from handrail.core.entries import FORMAT, NO_HASH, Entry, Header, content_digests, header_hash
from handrail.core.verdicts import Verdict
from handrail.core.wording import clipped, quoted
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.erasures import flaw_in, lacks_content
from handrail.ledger.reader import LedgerReader


class _Mismatch(NamedTuple):
    problem: str
    expected: object = None
    actual: object = None


class ChainHead(Struct, frozen=True, array_like=True, gc=False):
    """Where a session's chain has got to."""

    scope: str
    """Begins its events' keys. It counts sessions, so that new keys go near the map's end."""
    length: int = 0
    hash: str = NO_HASH
    time: int = 0
    frozen: bool = False
    policy: str = ""
    unexplained: tuple[int, str] | None = None
    """The `seq` and place of its first entry with no content, until an erasure explains it."""


_pack, _unpack = Encoder().encode, Decoder(ChainHead).decode
_HELD, _DECIDED = b"h", b"d"
_POLICY_DIGITS = 32
_READINGS_FOR_ERASURES = 3


class ChainChecker:
    """Every session's chain, checked an entry at a time as a `LedgerReader` gives them."""

    def __init__(self, faults: Faults) -> None:
        self.entries = self.sessions = 0
        self.erased = self.erased_under_a_new_policy = 0
        self.unexplained = 0
        """How many sessions lack content, with no erasure so far."""
        self._faults = faults
        self._heads = DiskBackedMap()
        self._events = DiskBackedMap()
        """Each event's state, and the hash of its latest entry."""

    def head(self, session_id: str) -> ChainHead | None:
        packed = self._heads.get(session_id)
        return None if packed is None else _unpack(packed)

    def add(
        self, entry: Entry, reader: LedgerReader, digests: dict[str, str] | None = None
    ) -> None:
        """`digests` is what the content hashes to, for an exported entry that has no salt."""
        header = entry.header
        session_id = header.session_id
        head = self.head(session_id) or ChainHead(f"{self.sessions:010x}")
        self.entries += 1
        self.sessions += not head.length
        bare, unexplained = lacks_content(entry), head.unexplained
        mismatch = (
            _header_mismatch(entry)
            or (None if bare else _content_mismatch(entry, digests) or _erasure_mismatch(entry))
            or _sequence_mismatch(header, head)
            or self._lineage_mismatch(header, head.scope)
        )
        if mismatch:
            problem, *values = mismatch
            shown = [None if value is None else clipped(str(value), 200) for value in values]
            self._faults.add(Fault(problem, reader.place, session_id, header.seq, *shown))
        if bare and digests is None:
            unexplained = unexplained or (header.seq, reader.place)
        elif entry.is_erasure and not bare:
            unexplained = None
            self.erased += 1
            self.erased_under_a_new_policy += head.policy not in (
                "",
                header.policy[:_POLICY_DIGITS],
            )
        self.unexplained += bool(unexplained) - bool(head.unexplained)
        state = _HELD if header.verdict is Verdict.HOLD else _DECIDED
        self._events.put(head.scope + header.event_id, state + entry.hash.encode())
        now = ChainHead(
            head.scope,
            head.length + 1,
            entry.hash,
            header.time,
            header.frozen,
            header.policy[:_POLICY_DIGITS],
            unexplained,
        )
        self._heads.put(session_id, _pack(now))

    def read(
        self, reader: LedgerReader, progress: Callable[[float], None] | None, growing: bool = False
    ) -> Iterator[Entry]:
        """The reader's entries up to its end, for the caller to `add`."""
        yield from reader.read(progress, growing=growing)
        # A session can be erased during the reading, and then its erasure lies past that end.
        for _ in range(_READINGS_FOR_ERASURES):
            if self.unexplained:
                yield from reader.read(growing=growing)
        for session_id, packed in self._heads.items() if self.unexplained else ():
            if unexplained := _unpack(packed).unexplained:
                seq, place = unexplained
                problem = "its content has been removed, and no erasure is on record"
                self._faults.add(Fault(problem, place, session_id, seq))

    def _lineage_mismatch(self, header: Header, scope: str) -> _Mismatch | None:
        for link in header.parents:
            known = self._events.get(scope + link.id)
            expected = None if known is None else known[1:].decode()
            if link.hash != expected:
                problem = f"the link to the parent {quoted(link.id)} is not to its latest entry"
                return _Mismatch(problem, expected or "no hash", link.hash or "no hash")
        own = self._events.get(scope + header.event_id)
        if own is not None and own.startswith(_DECIDED):
            return _Mismatch(f"the event {quoted(header.event_id)} already has a final decision")
        return None


def _header_mismatch(entry: Entry) -> _Mismatch | None:
    if entry.header.format != FORMAT:
        return _Mismatch(
            "this release cannot check the entry's format", FORMAT, entry.header.format
        )
    if (computed := header_hash(entry.header)) != entry.hash:
        return _Mismatch("the header does not give the entry's hash", entry.hash, computed)
    return None


def _content_mismatch(entry: Entry, computed: dict[str, str] | None) -> _Mismatch | None:
    promised = entry.header.digests
    if computed is None:
        computed = content_digests(entry.salt, entry.header.seq, entry.content)
    if computed == promised:
        return None
    names = sorted(n for n in promised.keys() | computed if promised.get(n) != computed.get(n))
    name = names[0]
    if name not in computed:
        return _Mismatch(f"the content {quoted(name)} has been removed")
    if name not in promised:
        return _Mismatch(f"the content {quoted(name)} has been added")
    what = "the salt" if len(names) == len(promised) else f"the content {quoted(name)}"
    return _Mismatch(f"{what} does not give the header's digest", promised[name], computed[name])


def _erasure_mismatch(entry: Entry) -> _Mismatch | None:
    flaw = flaw_in(entry) if entry.is_erasure else None
    return None if flaw is None else _Mismatch(f"the erasure is not valid: {clipped(flaw, 200)}")


def _sequence_mismatch(header: Header, head: ChainHead) -> _Mismatch | None:
    if header.previous != head.hash:
        return _Mismatch("the entry does not follow the one before it", head.hash, header.previous)
    if header.time < head.time:
        return _Mismatch("the session's time goes back", f"{head.time} or later", header.time)
    reset = header.type == "reset" and header.verdict is Verdict.ALLOW
    frozen = header.verdict is Verdict.FREEZE or (head.frozen and not reset)
    if header.frozen != frozen:
        return _Mismatch("the frozen flag contradicts the decisions so far", frozen, header.frozen)
    return None
