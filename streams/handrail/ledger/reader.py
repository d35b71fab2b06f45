"""The ledger as its readers want it: each entry once, and each session in order.

After a fault a worker writes entries again. Equal repeats are dropped, and an unequal one is a
fork. Telling them apart takes a fingerprint of every entry, which spills to disk.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from io import BufferedIOBase
from os import PathLike
from typing import Self

from msgspec.json import Encoder

from handrail.core.entries import Entry
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record
from handrail.ledger.archives import ArchiveStore, is_archive
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.erasures import lacks_content
from handrail.ledger.index.offsets import Selection
from handrail.ledger.records import EntryArchive, EntryFile, EntryList, Stored
from handrail.ledger.retained import ArchiveNote
from handrail.ledger.topic_entries import EntryTopic

Source = Connection | str | PathLike[str] | BufferedIOBase | Iterable[Entry]

_encode = Encoder(order="deterministic").encode
_HALF_BYTES = 12
_FINGERPRINT_BYTES = 2 * _HALF_BYTES
_NO_CONTENT = bytes(_HALF_BYTES)
_PAGE_ENTRIES = 32
_MISSING = bytes(_FINGERPRINT_BYTES)


class LedgerDamage(HandrailError):
    """A record that is no entry, a gap in a session, or a fork."""

    def __init__(
        self, place: str, problem: str, session_id: str | None = None, seq: int | None = None
    ) -> None:
        super().__init__(f"{place}: {problem}")
        self.place, self.problem, self.session_id, self.seq = place, problem, session_id, seq


def _fingerprint_of(entry: Entry) -> bytes:
    """One half for the entry's hash, and one for all of it unless its content is gone."""
    whole = _NO_CONTENT if lacks_content(entry) else sha256(_encode(entry)).digest()
    return sha256(entry.hash.encode()).digest()[:_HALF_BYTES] + whole[:_HALF_BYTES]


def _is_repeat(known: bytes, new: bytes) -> bool:
    """An erasure may come between the readings of an entry and of its repeat."""
    either_is_erased = known.endswith(_NO_CONTENT) or new.endswith(_NO_CONTENT)
    return known == new or (either_is_erased and known[:_HALF_BYTES] == new[:_HALF_BYTES])


class _Fingerprints:
    """Every entry's fingerprint. They are kept by the page, since a row on disk costs the most."""

    def __init__(self) -> None:
        self._open_pages, self._full_pages = DiskBackedMap(), DiskBackedMap()

    def note(self, session_id: str, seq: int, fingerprint: bytes) -> tuple[int, bytes]:
        """The session's length before this, and the fingerprint that it had at `seq`, if any."""
        digits, _, page = (self._open_pages.get(session_id) or b"0").partition(b" ")
        length = int(digits)
        number, slot = divmod(seq, _PAGE_ENTRIES)
        open_number, start = (length - 1) // _PAGE_ENTRIES, slot * _FINGERPRINT_BYTES
        if seq < length:
            if number != open_number:
                page = self._full_pages.get(f"{session_id}:{number}") or b""
            return length, page[start : start + _FINGERPRINT_BYTES]
        if page and number != open_number:
            self._full_pages.put(f"{session_id}:{open_number}", page)
            page = b""
        self._open_pages.put(
            session_id, b"%d %b%b" % (seq + 1, page.ljust(start, b"\0"), fingerprint)
        )
        return length, b""

    def close(self) -> None:
        self._open_pages.close()
        self._full_pages.close()


class LedgerReader:
    """Reads the topic, an archive, a file or entries in memory. Hashes are not checked here.

    Damage is raised, or else passed to `on_damage`, and then reading goes on. On the topic, the
    index finds one session, unless `indexed` is false. It also finds `only` several.
    """

    def __init__(
        self,
        source: Source,
        session_id: str | None = None,
        on_damage: Callable[[LedgerDamage], None] | None = None,
        *,
        indexed: bool = True,
        only: Selection | None = None,
    ) -> None:
        self.repeats = 0
        self._only = only
        self._selection = Selection([session_id]) if indexed and session_id is not None else only
        self._source, self._session_id, self._on_damage = source, session_id, on_damage
        self._seen = _Fingerprints()

    def __enter__(self) -> Self:
        source = self._source
        self._store: EntryTopic | EntryArchive | EntryFile | EntryList
        if isinstance(source, Connection):
            self._store = EntryTopic(
                source, self._session_id, selection=self._selection, only=bool(self._only)
            )
        elif isinstance(source, str | PathLike) and is_archive(source):
            self._store = EntryArchive(ArchiveStore(source), self._session_id)
        elif isinstance(source, str | PathLike | BufferedIOBase):
            self._store = EntryFile(source)
        else:
            self._store = EntryList(source)
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()
        self._seen.close()

    @property
    def place(self) -> str:
        """Where the entry that `read` last gave lies, for a person."""
        return self._store.place

    @property
    def record(self) -> Record | None:
        """That entry's record, if the source is the topic."""
        return self._store.record

    def archived(self, session_id: str) -> ArchiveNote | None:
        """Where a session went, if it has left the topic that is being read."""
        return self._store.archived(session_id) if isinstance(self._store, EntryTopic) else None

    def all_archived(self) -> Iterator[tuple[str, ArchiveNote]]:
        retained = self._store.retained if isinstance(self._store, EntryTopic) else None
        notes = retained.notes() if retained else ()
        return ((session_id, note) for session_id, note in notes if note.seq is not None)

    def read(
        self, progress: Callable[[float], None] | None = None, *, growing: bool = False
    ) -> Iterator[Entry]:
        """The unread entries up to the present end. `progress` is told the fraction done.

        In a file that is `growing`, a last line with no end is left for later, and is not damage.
        """
        store = self._store
        stored = store.read(growing=growing) if isinstance(store, EntryFile) else store.read()
        return self._distinct(self._reporting(stored, progress) if progress else stored)

    def poll(self, seconds: float) -> list[Entry]:
        """The next entries, waiting at most this long for some. A half-written line is left."""
        return list(self._distinct(self._store.poll(seconds)))

    def _reporting(
        self, stored: Iterator[Stored], progress: Callable[[float], None]
    ) -> Iterator[Stored]:
        fraction = self._store.fraction_read()
        for number, item in enumerate(stored):
            if number % 1_000 == 0:
                progress(fraction())
            yield item

    def _distinct(self, stored: Iterator[Stored]) -> Iterator[Entry]:
        for entry in stored:
            if not isinstance(entry, Entry):
                if self._session_id is None or entry.session_id in (None, self._session_id):
                    self._report(LedgerDamage(self.place, *entry))
            elif self._session_id in (None, entry.header.session_id) and self._is_new(entry):
                yield entry

    def _is_new(self, entry: Entry) -> bool:
        session_id, seq = entry.header.session_id, entry.header.seq
        fingerprint = _fingerprint_of(entry)
        length, known = self._seen.note(session_id, seq, fingerprint)
        if seq >= length:
            if seq > length:
                problem = f"entries are missing or out of order: expected seq {length}, found {seq}"
                self._report(LedgerDamage(self.place, problem, session_id, length))
            return True
        if _is_repeat(known, fingerprint):
            self.repeats += 1
            return False
        problem = "a fork: the ledger already holds a different entry with this seq"
        if known in (b"", _MISSING):
            problem = f"the entry is out of order: expected seq {length}, found {seq}"
        self._report(LedgerDamage(self.place, problem, session_id, seq))
        return False

    def _report(self, damage: LedgerDamage) -> None:
        if self._on_damage is None:
            raise damage
        self._on_damage(damage)
