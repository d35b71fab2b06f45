"""Moving old sessions from Kafka to an archive. The order of the steps is the guarantee:

1. Each old session that is over is ended through the log, by an archive entry. From then on a
   worker needs none of its content.
2. Its file is noted as begun, then written, read back, and noted as whole.
3. All else that lies in the part to be trimmed is copied to the retained topic.
4. The trim is noted, and only then are the log and the ledger trimmed.

Each step can be done again, so after a crash the next run finishes the work.
"""

import os
from collections.abc import Callable, Container, Iterator
from contextlib import closing
from typing import Protocol

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from handrail.audit.verifying import verify
from handrail.core.entries import ENGINE, Entry, Header
from handrail.core.envelopes import Archive, Envelope
from handrail.core.erased_leases import outlives_archive
from handrail.core.events import Close
from handrail.core.verdicts import Verdict
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.kafka.reading import Record
from handrail.kafka.topics import Topics
from handrail.ledger.archives import ArchiveStore
from handrail.ledger.codecs import decode_stored_entry, encode_envelope
from handrail.ledger.engine_markers import MarkerFilter
from handrail.ledger.retained import (
    NOT_ON_THE_LEDGER,
    TRIM_KEY,
    ArchiveNote,
    Retained,
    TrimNote,
    note_key,
    split_ledger_key,
)
from handrail.ledger.sealing import SessionKey, unseal_entry


class Brokers(Protocol):
    """What archiving needs of Kafka."""

    topics: Topics
    partitions: int

    def now_ms(self) -> int: ...

    def read(self, topic: str, partition: int) -> Iterator[Record]: ...

    def write(self, topic: str, partition: int, key: bytes, value: bytes | None) -> None: ...

    def flush(self) -> None: ...

    def wait_for_workers(self) -> dict[int, int]:
        """Once workers have committed all that the log holds now, the offsets that they have."""

    def key(self, session_id: str, key_id: bytes) -> SessionKey | None: ...

    def trim(self, topic: str, partition: int, offset: int) -> None: ...


class Archived(Struct, kw_only=True):
    location: str
    sessions: int = 0
    entries: int = 0
    kept_open: int = 0
    """Old sessions that stay on Kafka, since they are not closed, or have a call in doubt."""
    kept_on_hold: int = 0
    """Old sessions that stay on Kafka under a legal hold."""
    erased: int = 0
    """Sessions that were erased after they were archived, and whose copies are now empty."""


class _OldPart(Struct):
    """A ledger partition's start, and every entry of the sessions that have one there."""

    records: Retained
    end: int
    marked_by: int


class Archiver:
    def __init__(
        self,
        brokers: Brokers,
        store: ArchiveStore,
        before_ms: int,
        *,
        legal_holds: Container[str] = (),
        close_idle: bool = False,
        open_store: Callable[[str], ArchiveStore] = ArchiveStore,
    ) -> None:
        self._brokers, self._store, self._before_ms = brokers, store, before_ms
        self._legal_holds, self._close_idle, self._open_store = legal_holds, close_idle, open_store
        self._retained = brokers.topics.retained
        self._result = Archived(location=store.location)

    def run(self) -> Archived:
        brokers = self._brokers
        self._store.create()
        for partition in range(brokers.partitions):
            self._end_old_sessions(partition)
        brokers.flush()
        committed = brokers.wait_for_workers()
        for partition in range(brokers.partitions):
            self._move(partition, committed.get(partition, 0))
        for partition in range(brokers.partitions):
            self._carry_out_erasures(partition)
        return self._result

    def _old_part(self, partition: int) -> _OldPart:
        brokers = self._brokers
        records = Retained(brokers.read(self._retained, partition))
        trimmed, markers = records.trim_of(partition), MarkerFilter()
        markers.engines[partition] = trimmed.marked_by
        part, old, expected = _OldPart(records, trimmed.ledger, trimmed.marked_by), True, None
        for record in brokers.read(brokers.topics.ledger, partition):
            if expected is None and record.offset > trimmed.ledger:
                raise HandrailError(
                    f"{brokers.topics.ledger} partition {partition} has lost its first records; "
                    "run `handrail verify`"
                )
            expected = record.offset + 1
            old = record.offset < trimmed.ledger or (old and record.timestamp < self._before_ms)
            skipped = markers.skips(partition, record.key, record.value)
            if old:
                part.end, part.marked_by = max(part.end, expected), markers.engines[partition]
            place = None if skipped else split_ledger_key(record.key)
            if place and (old or records.has(place[0])):
                records.add_from_the_ledger(*place, record)
        return part

    def _end_old_sessions(self, partition: int) -> None:
        part = self._old_part(partition)
        with closing(part.records) as records:
            for session_id in records.sessions():
                if records.archived(session_id) or session_id in self._legal_holds:
                    continue
                stored = list(records.entries(session_id))
                if not stored or max(record.offset for record in stored) >= part.end:
                    continue
                headers = [decode_stored_entry(record.value).header for record in stored]
                ends = {each.type for each in headers if each.verdict is Verdict.ALLOW}
                closed = not ends.isdisjoint({"close", "erase"})
                if "archive" in ends or not (closed or self._close_idle):
                    continue
                last = headers[-1]
                if not closed:
                    close = Close(session_id=session_id, id=f"idle-{last.previous}")
                    self._append_to_log(partition, close, last)
                self._append_to_log(partition, Archive(session_id), last)

    def _append_to_log(self, partition: int, body: Close | Archive, last: Header) -> None:
        envelope = Envelope(
            received_at=self._brokers.now_ms(),
            salt=os.urandom(16).hex(),
            policy=last.policy,
            body=body,
            engine=ENGINE,
        )
        key, value = body.session_id.encode(), encode_envelope(envelope)
        self._brokers.write(self._brokers.topics.log, partition, key, value)

    def _move(self, partition: int, committed: int) -> None:
        brokers, part = self._brokers, self._old_part(partition)
        with closing(part.records) as records:
            ended = [each for each in records.sessions() if self._is_due(records, each, committed)]
            notes = {each: self._begun(records.note_of(each)) for each in ended}
            for session_id, begun in notes.items():
                brokers.write(self._retained, partition, note_key(session_id), encode(begun))
            brokers.flush()
            for session_id in records.sessions():
                stored = list(records.entries(session_id))
                note = records.archived(session_id)
                if session_id in notes:
                    note = self._copy(stored, notes[session_id])
                self._retain(partition, session_id, stored, part.end, note, session_id in notes)
            trimmed = records.trim_of(partition)
        log_end = min(committed, self._end_of_old_log(partition))
        trim = TrimNote(ledger=part.end, log=max(log_end, trimmed.log), marked_by=part.marked_by)
        brokers.flush()
        if trim != trimmed:
            brokers.write(self._retained, partition, TRIM_KEY, encode(trim))
            brokers.flush()
        for topic, offset in ((brokers.topics.log, trim.log), (brokers.topics.ledger, trim.ledger)):
            if offset:
                brokers.trim(topic, partition, offset)

    def _is_due(self, records: Retained, session_id: str, committed: int) -> bool:
        if records.archived(session_id):
            return False
        headers = [decode_stored_entry(each.value).header for each in records.entries(session_id)]
        # Until its offset is committed, a worker may decide the session again, and need it all.
        if any(_is_archival(each) and each.offset < committed for each in headers):
            return True
        if headers and headers[-1].time < self._before_ms:
            held = session_id in self._legal_holds
            self._result.kept_on_hold += held
            self._result.kept_open += not held
        return False

    def _begun(self, earlier: ArchiveNote | None) -> ArchiveNote:
        here = self._store.location
        others = [each for each in (earlier.locations if earlier else ()) if each != here]
        return ArchiveNote(locations=(*others, here))

    def _copy(self, stored: list[Record], begun: ArchiveNote) -> ArchiveNote:
        entries = without_erased_content([self._opened(record) for record in stored])
        session_id = entries[0].header.session_id
        if faults := verify(entries).faults:
            raise HandrailError(
                f"the session {quoted(session_id)} does not verify, so its partition was not "
                f"trimmed: {faults[0]}"
            )
        self._store.store(entries)
        for abandoned in begun.locations[:-1]:
            self._open_store(abandoned).discard(session_id)
        self._result.sessions += 1
        self._result.entries += len(entries)
        archival = next(entry.header for entry in entries if entry.is_archival)
        erased = any(entry.is_erasure for entry in entries)
        kept = [
            entry.header.seq
            for entry in entries[: archival.seq]
            if (entry.is_erasure if erased else outlives_archive(entry))
        ]
        return ArchiveNote(
            locations=begun.locations[-1:],
            seq=archival.seq,
            offset=archival.offset,
            kept=tuple(kept),
            erased=erased,
        )

    def _retain(
        self,
        partition: int,
        session_id: str,
        stored: list[Record],
        end: int,
        note: ArchiveNote | None,
        note_is_new: bool,
    ) -> None:
        """What a note names is written before it, and what it makes needless is deleted after."""
        needless = []
        for record in stored:
            key = record.key or b""
            _, seq = split_ledger_key(key) or ("", 0)
            last = note.seq if note and note.seq is not None else -1
            is_retained = record.offset == NOT_ON_THE_LEDGER
            if note and seq < last and seq not in note.kept:
                needless += [key] if is_retained else []
            elif not is_retained and (record.offset < end or (note_is_new and seq <= last)):
                self._brokers.write(self._retained, partition, key, record.value)
        if note_is_new:
            self._brokers.write(self._retained, partition, note_key(session_id), encode(note))
        for key in needless:
            self._brokers.write(self._retained, partition, key, None)

    def _end_of_old_log(self, partition: int) -> int:
        end = 0
        for record in self._brokers.read(self._brokers.topics.log, partition):
            if record.timestamp >= self._before_ms:
                break
            end = record.offset + 1
        return end

    def _carry_out_erasures(self, partition: int) -> None:
        """For an erasure that came while its session was being copied, or by a bare event."""
        brokers = self._brokers
        with closing(self._old_part(partition).records) as records:
            for session_id, note in records.notes():
                if note.seq is None or note.erased:
                    continue
                stored = list(records.entries(session_id))
                later = [r for r in stored if (split_ledger_key(r.key) or ("", 0))[1] > note.seq]
                if erase_copy(self._open_store(note.locations[-1]), list(map(self._opened, later))):
                    erased = replace(note, kept=(), erased=True)
                    self._retain(partition, session_id, stored, 0, erased, True)
                    self._result.erased += 1
        brokers.flush()

    def _opened(self, record: Record) -> Entry:
        stored = decode_stored_entry(record.value)
        session_id = stored.header.session_id
        key = self._brokers.key(session_id, stored.key_id) if stored.ciphertext else None
        return unseal_entry(stored, key)


def erase_copy(store: ArchiveStore, later: list[Entry]) -> bool:
    """If the entries that follow a session's archive entry erase it, empty its copy."""
    if not any(entry.is_erasure for entry in later):
        return False
    first = later[0].header
    copied = store.entries(first.session_id)
    if len(copied) < first.seq:
        raise HandrailError(f"{store.location} lacks the session {quoted(first.session_id)}")
    store.store(without_erased_content(copied + later[len(copied) - first.seq :]))
    return True


def without_erased_content(entries: list[Entry]) -> list[Entry]:
    """Destroying keys does not reach what engine 1 wrote, nor an archive's files."""
    erasure = next((entry.header.seq for entry in entries if entry.is_erasure), 0)
    return [entry.without_content() for entry in entries[:erasure]] + entries[erasure:]


def _is_archival(header: Header) -> bool:
    return header.type == "archive" and header.verdict is Verdict.ALLOW
