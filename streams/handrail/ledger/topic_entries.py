"""The one place where the ledger topic's records become entries.

It skips engine markers and what they void, and opens sealed content. Where `handrail archive` has
trimmed a partition, it reads what was retained first. An archived session is left out, unless it is
the one session that was asked for, which then comes from its archive.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache

from handrail.core.entries import Entry
from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader
from handrail.kafka.topics import partition_for
from handrail.ledger.archives import ArchiveStore
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_entry, decode_stored_entry
from handrail.ledger.engine_markers import MarkerFilter
from handrail.ledger.index.catalogue import clear_erased
from handrail.ledger.index.offsets import SelectedKeys, Selection, SelectiveReader
from handrail.ledger.records import DamagedRecord, EntryArchive, Stored
from handrail.ledger.retained import (
    NOT_ON_THE_LEDGER,
    ArchiveNote,
    Retained,
    ledger_key,
    split_ledger_key,
)
from handrail.ledger.sealing import unseal_entry
from handrail.ledger.session_keys import TopicKeys

_partition_for = lru_cache(4_096)(partition_for)


class EntryTopic:
    """With `pieces`, it gives only the entries that have one of them, archived sessions' too.

    With a `selection`, it passes over the other sessions' earlier records, if the index can say
    where they are. With `only`, it gives no other session's entries at all.
    """

    def __init__(
        self,
        connection: Connection,
        session_id: str | None = None,
        *,
        from_end: bool = False,
        pieces: Collection[str] = (),
        selection: Selection | None = None,
        only: bool = False,
        late_erasures: bool = False,
    ) -> None:
        """`late_erasures` also gives the erasure of a session that has been archived."""
        self._connection, self._session_id, self._selection = connection, session_id, selection
        self._only = selection.sessions if selection and only else None
        self._late_erasures = late_erasures
        self._topic = self._reader_of(connection.topics.ledger, from_end).__enter__()
        # Avro keeps a string's bytes as they are, after twice its length, and the header names each
        # piece of content. So most unwanted records need no decoding.
        wanted = [bytes([2 * len(name)]) + name.encode() for name in pieces]
        wanted = wanted if session_id is None else [session_id.encode()]
        self._is_wanted = re.compile(b"|".join(map(re.escape, wanted))).search
        self._archived_too = bool(pieces)
        self._markers = MarkerFilter()
        self._keys = (
            SelectedKeys(connection, session_id, selection)
            if selection
            else TopicKeys(connection, session_id)
        )
        self._keys_missed = 0
        self._in_archive = 0
        """How many of the one session's entries have come from its archive."""
        self.retained: Retained | None = None
        self.records_read = 0
        self.record: Record | None = None
        self._before_the_topic: Iterator[Stored] = iter(())
        if any(self._topic.starts.values()) and not from_end:
            try:
                with self._reader_of(connection.topics.retained) as reader:
                    self.retained = Retained(reader.read(), session_id)
            except BaseException:
                self.close()
                raise
            self._before_the_topic = self._read_retained(self.retained)

    def archived(self, session_id: str) -> ArchiveNote | None:
        return self.retained.archived(session_id) if self.retained else None

    @property
    def place(self) -> str:
        if self.record is None:
            return self._topic.topic
        if self.record.offset == NOT_ON_THE_LEDGER:
            return f"the retained topic's partition {self.record.partition}"
        return f"{self._topic.topic} partition {self.record.partition} offset {self.record.offset}"

    def read(self) -> Iterator[Stored]:
        missed = self._keys_missed
        yield from self._before_the_topic
        yield from self._decoded(self._topic.read())
        # A key may have gone since the end was noted. Its erasure was on record before it went.
        if self._keys_missed > missed:
            yield from self._decoded(self._topic.read())

    def poll(self, seconds: float) -> Iterator[Stored]:
        yield from self._before_the_topic
        yield from self._decoded(self._topic.poll(seconds))

    def fraction_read(self) -> Callable[[], float]:
        total = self.records_read + self.unread()
        return lambda: self.records_read / total if total else 0

    def unread(self) -> int:
        return self._topic.unread()

    def close(self) -> None:
        self._topic.__exit__()
        self._keys.close()
        if self.retained:
            self.retained.close()

    def _reader_of(self, topic: str, from_end: bool = False) -> TopicReader:
        if self._selection is None:
            return TopicReader(self._connection, topic, self._session_id, from_end=from_end)
        return SelectiveReader(self._connection, topic, self._session_id, self._selection)

    def _read_retained(self, retained: Retained) -> Iterator[Stored]:
        for partition, start in self._topic.starts.items():
            trimmed = retained.trim_of(partition)
            self._markers.engines[partition] = trimmed.marked_by
            # One session's loss shows as a gap in that session.
            if start > trimmed.ledger and self._session_id is None:
                yield DamagedRecord(
                    f"the broker has deleted the first {start:,} records of partition {partition}"
                )
        if self._session_id is not None and (note := retained.archived(self._session_id)):
            for stored in EntryArchive(ArchiveStore(note.locations[-1]), self._session_id).read():
                self._in_archive += 1
                yield stored
        for record in retained.entries():
            if self._takes(record):
                self.record = record
                yield self._entry_in(record)

    def _decoded(self, records: Iterable[Record]) -> Iterator[Stored]:
        for record in records:
            self.records_read += 1
            skipped = self._markers.skips(record.partition, record.key, record.value)
            if not skipped and self._takes(record):
                self.record = record
                yield self._entry_in(record)

    def _takes(self, record: Record) -> bool:
        if not (self._is_wanted(record.key or b"") or self._is_wanted(record.value)):
            return False
        if self._only is None and (self.retained is None or self._archived_too):
            return True
        session_id, seq = split_ledger_key(record.key) or ("", 0)
        if session_id == self._session_id:
            return seq >= self._in_archive
        if self._only is not None and session_id and session_id not in self._only:
            return False
        return self.archived(session_id) is None or (self._late_erasures and _erases(record))

    def _entry_in(self, record: Record) -> Stored:
        try:
            entry = self._unsealed(record)
        except Undecodable as error:
            return DamagedRecord(str(error), *(split_ledger_key(record.key) or ()))
        header = entry.header
        # Workers restore their table by key, and would put it in another entry's place.
        if record.key != ledger_key(header.session_id, header.seq):
            return DamagedRecord("the record's key does not name the entry that it holds")
        # A reader of that one session would look elsewhere, and not find it.
        if record.partition != _partition_for(header.session_id, self._topic.partition_count):
            return DamagedRecord(
                "the entry is not in its session's partition; were partitions added?"
            )
        if self._selection and entry.is_erasure:
            clear_erased(self._connection, self._topic.cluster_id, header)
        return entry

    def _unsealed(self, record: Record) -> Entry:
        stored, key = decode_stored_entry(record.value), None
        session_id = stored.header.session_id
        if stored.ciphertext and self._session_id in (None, session_id):
            key = self._keys.key_for(session_id, stored.key_id, record, self._topic.end_of)
            self._keys_missed += key is None
        return unseal_entry(stored, key)


def _erases(record: Record) -> bool:
    try:
        return decode_entry(record.value).is_erasure
    except Undecodable:
        return False
