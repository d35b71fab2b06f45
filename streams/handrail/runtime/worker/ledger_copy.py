"""The worker's copy of the ledger, and the rules by which the topic's records enter it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, Protocol

from msgspec.json import encode

from handrail.core.entries import ENGINE
from handrail.core.verdicts import Verdict
from handrail.errors import HandrailError
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import StoredEntry, decode_stored_entry
from handrail.ledger.engine_markers import MARKER_KEY, encode_marker, entry_engine, marked_engine
from handrail.ledger.retained import (
    TRIM_KEY,
    ArchiveNote,
    Retained,
    note_key,
    read_archive_note,
    read_trim_note,
)

Row = tuple[bytes, bytes]

_START_KEY = b"\xffstart"
_ROWS_AT_ONCE = 500


class NewerEngine(HandrailError):
    def __init__(self, place: str, engine: int) -> None:
        super().__init__(
            f"{place} has a record of engine {engine}, and this worker has engine {ENGINE}; "
            "run the newer release in its place"
        )


class ErasureNote(NamedTuple):
    """What the table notes of an erased session, so that it can be told without its entries."""

    offset: int
    """That of the order, on the log."""
    key_id: bytes
    """The key that sealed the session's entries."""


def erasure_row(stored: StoredEntry) -> Row:
    return _erasure_key(stored.header.session_id), stored.header.offset.to_bytes(8) + stored.key_id


def _erasure_key(session_id: str) -> bytes:
    # No entry's key begins with this byte, which is not UTF-8.
    return b"\xfferasure:" + session_id.encode()


def _erasure_rows(value: bytes) -> list[Row]:
    # Avro keeps a string's bytes as they are, so almost no entry needs decoding.
    if b"\x0aerase" in value:
        with suppress(Undecodable):
            stored = decode_stored_entry(value)
            if (stored.header.type, stored.header.verdict) == ("erase", Verdict.ALLOW):
                return [erasure_row(stored)]
    return []


class ChangelogRecord(Protocol):
    @property
    def key(self) -> bytes | None: ...

    @property
    def value(self) -> bytes: ...


def _rows_of(record: ChangelogRecord) -> list[Row]:
    return [(record.key or b"", record.value), *_erasure_rows(record.value)]


class LedgerCopy(ABC):
    """RocksDB in a worker, and a dictionary in the simulator."""

    @abstractmethod
    def read(self, partition: int, key: bytes) -> bytes | None: ...

    @abstractmethod
    def write(self, partition: int, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def entries_held(self, partition: int) -> int:
        """How many of the topic's records, from the first, the table is sure to hold."""

    @abstractmethod
    def set_entries_held(self, partition: int, count: int) -> None: ...

    @abstractmethod
    def wipe(self, partition: int) -> None:
        """Remove the partition's rows, from the disk too."""

    def trimmed_at(self, partition: int) -> int:
        """Where the topic's partition began when this copy of it was begun."""
        return int(self.read(partition, _START_KEY) or 0)

    def log_trimmed_at(self, partition: int) -> int:
        note = self.read(partition, TRIM_KEY)
        return read_trim_note(note).log if note else 0

    def archived(self, partition: int, session_id: str) -> ArchiveNote | None:
        note = self.read(partition, note_key(session_id))
        return read_archive_note(note) if note else None

    def begin_again(self, partition: int, retained: Retained, start: int) -> Iterator[None]:
        """Begin anew from what outlives a trim at `start`. It yields now and then."""
        trimmed = retained.trim_of(partition)
        if start > trimmed.ledger:
            raise HandrailError(
                f"the ledger's partition {partition} has no offset {start - 1}: only "
                "`handrail archive` may delete from it"
            )
        self.wipe(partition)
        entries = retained.entries()
        while records := list(islice(entries, _ROWS_AT_ONCE)):
            if (newest := max(entry_engine(each.value) or 0 for each in records)) > ENGINE:
                raise NewerEngine(f"the ledger's partition {partition}", newest)
            self.write(partition, [row for record in records for row in _rows_of(record)])
            yield
        notes = (item for item in retained.notes() if item[1].seq is not None)
        while archived := list(islice(notes, _ROWS_AT_ONCE)):
            self.write(partition, [(note_key(name), encode(note)) for name, note in archived])
            yield
        if trimmed.marked_by > ENGINE:
            raise NewerEngine(f"the ledger's partition {partition}", trimmed.marked_by)
        marker = [(MARKER_KEY, encode_marker(trimmed.marked_by))] if trimmed.marked_by else []
        self.write(partition, [*marker, (TRIM_KEY, encode(trimmed))])
        self.set_entries_held(partition, start)
        # Last, so that a crash before this begins again.
        self.write(partition, [(_START_KEY, b"%d" % start)])

    def marked_by(self, partition: int) -> int:
        """The newest engine that has marked the partition, or 0."""
        return marked_engine(self.read(partition, MARKER_KEY) or b"") or 0

    def erasure_of(self, partition: int, session_id: str) -> ErasureNote | None:
        row = self.read(partition, _erasure_key(session_id))
        return None if row is None else ErasureNote(int.from_bytes(row[:8]), row[8:])

    def apply(self, partition: int, records: Sequence[ChangelogRecord], end: int) -> None:
        """Take in the topic's records up to the offset `end`. Raises NewerEngine."""
        marked, rows = self.marked_by(partition), []
        for record in records:
            is_marker = record.key == MARKER_KEY
            engine = (marked_engine if is_marker else entry_engine)(record.value) or ENGINE
            if engine > ENGINE:
                raise NewerEngine(f"the ledger's partition {partition}", engine)
            if engine >= marked:
                marked = engine if is_marker else marked
                rows += _rows_of(record)
        self.write(partition, rows)
        self.set_entries_held(partition, end)

    def holds(self, partition: int, record: ChangelogRecord) -> bool:
        """Whether the table is as it would be if it had taken in this record."""
        engine = (marked_engine if record.key == MARKER_KEY else entry_engine)(record.value)
        void = (engine or ENGINE) < self.marked_by(partition)
        return void or self.read(partition, record.key or b"") == record.value
