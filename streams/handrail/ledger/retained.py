"""The topic `retained`: what outlives a trim of the ledger topic.

Kafka can delete only the start of a partition, and sessions that are still needed lie there among
those that are not. So before `handrail archive` trims, it copies them to this compacted topic, and
whoever finds a ledger partition trimmed reads its retained partition first. It holds:

- entries, under the same keys and as the same bytes as on the ledger topic. An archived session
  keeps only its last ones, and those that Redis is rebuilt from;
- a note for each archived session, which says where it went;
- a note of the trim, so that records which the broker has lost are not taken for archived.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Self, TypeVar

import msgspec
from msgspec import Struct

from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader
from handrail.ledger.disk_map import disk_errors, temporary_database

FORMAT = 1
# No entry's key begins with this byte, which is not UTF-8.
TRIM_KEY = b"\xfftrim"
_NOTE_PREFIX = b"\xffarchive:"
_NOTE_SEQ = -1
NOT_ON_THE_LEDGER = -1
"""The offset of a record that comes from the retained topic."""

_SCHEMA = """
CREATE TABLE records (
    session TEXT, seq INTEGER, partition INTEGER, offset INTEGER, value BLOB,
    PRIMARY KEY (session, seq)
)
"""


class TrimNote(Struct, frozen=True, kw_only=True):
    """The partition's records before these offsets may have been deleted."""

    format: int = FORMAT
    ledger: int = 0
    log: int = 0
    marked_by: int = 0
    """The newest engine whose marker lay before there."""


class ArchiveNote(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    locations: tuple[str, ...]
    """Every archive that a copy was begun in. The last has the whole of it."""
    seq: int | None = None
    """That of the archive entry. None until the copy has been verified."""
    offset: int = 0
    """The archive entry's offset on the log."""
    kept: tuple[int, ...] = ()
    """The earlier entries that stay on Kafka."""
    erased: bool = False
    """The copy has no content."""


Note = TypeVar("Note", TrimNote, ArchiveNote)

read_trim_note = msgspec.json.Decoder(TrimNote).decode
read_archive_note = msgspec.json.Decoder(ArchiveNote).decode


def ledger_key(session_id: str, seq: int) -> bytes:
    return f"{session_id}:{seq:06d}".encode()


def split_ledger_key(key: bytes | None) -> tuple[str, int] | None:
    session_id, colon, seq = (key or b"").rpartition(b":")
    if colon and seq.isdigit() and len(seq) <= 15:
        return session_id.decode(errors="replace"), int(seq)
    return None


def note_key(session_id: str) -> bytes:
    return _NOTE_PREFIX + session_id.encode()


class Retained:
    """Some partitions of the topic, as compaction would leave them. They are held on disk."""

    def __init__(self, records: Iterable[Record] = (), session_id: str | None = None) -> None:
        self.trims: dict[int, TrimNote] = {}
        self._database = temporary_database(_SCHEMA)
        with disk_errors():
            for record in records:
                self._apply(record, session_id)

    @classmethod
    def read(
        cls, connection: Connection, session_id: str | None = None, *, partition: int | None = None
    ) -> Self:
        topic = connection.topics.retained
        with TopicReader(connection, topic, session_id, partition=partition) as reader:
            return cls(reader.read(), session_id)

    def trim_of(self, partition: int) -> TrimNote:
        return self.trims.get(partition) or TrimNote()

    def note_of(self, session_id: str) -> ArchiveNote | None:
        query = "SELECT value FROM records WHERE session = ? AND seq = ?"
        row = self._database.execute(query, (session_id, _NOTE_SEQ)).fetchone()
        return read_archive_note(row[0]) if row else None

    def archived(self, session_id: str) -> ArchiveNote | None:
        """The session's note, if its copy is whole."""
        note = self.note_of(session_id)
        return note if note and note.seq is not None else None

    def notes(self) -> Iterator[tuple[str, ArchiveNote]]:
        query = "SELECT session, value FROM records WHERE seq = ?"
        for session_id, value in self._database.execute(query, (_NOTE_SEQ,)):
            yield session_id, read_archive_note(value)

    def sessions(self) -> Iterator[str]:
        return (row[0] for row in self._database.execute("SELECT DISTINCT session FROM records"))

    def has(self, session_id: str) -> bool:
        query = "SELECT 1 FROM records WHERE session = ? LIMIT 1"
        return self._database.execute(query, (session_id,)).fetchone() is not None

    def entries(self, session_id: str | None = None) -> Iterator[Record]:
        """Each session's in order."""
        where, values = ("", ()) if session_id is None else ("AND session = ?", (session_id,))
        query = f"SELECT * FROM records WHERE seq >= 0 {where} ORDER BY session, seq"
        for session, seq, partition, offset, value in self._database.execute(query, values):
            yield Record(partition, offset, ledger_key(session, seq), value, 0)

    def add_from_the_ledger(self, session_id: str, seq: int, record: Record) -> None:
        """Put a record of the ledger topic beside the rest, unless it is there already."""
        row = (session_id, seq, record.partition, record.offset, record.value)
        with disk_errors():
            self._database.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()

    def _apply(self, record: Record, wanted: str | None) -> None:
        key = record.key or b""
        if key == TRIM_KEY:
            self.trims[record.partition] = _checked(read_trim_note, record)
            return
        if key.startswith(_NOTE_PREFIX):
            _checked(read_archive_note, record)
            session_id, seq = key.removeprefix(_NOTE_PREFIX).decode(errors="replace"), _NOTE_SEQ
        elif place := split_ledger_key(key):
            session_id, seq = place
        else:
            return
        if wanted not in (None, session_id):
            return
        if record.value:
            row = (session_id, seq, record.partition, NOT_ON_THE_LEDGER, record.value)
            self._database.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", row)
        else:
            query = "DELETE FROM records WHERE session = ? AND seq = ?"
            self._database.execute(query, (session_id, seq))


def _checked(read: Callable[[bytes], Note], record: Record) -> Note:
    with suppress(msgspec.DecodeError):
        if (note := read(record.value)).format == FORMAT:
            return note
    raise HandrailError(
        f"the retained topic's partition {record.partition} offset {record.offset} is not a note "
        "that this release reads"
    )
