"""Replay: fold the log again, and compare what comes out with the ledger, byte for byte.

On a live system the ledger is read first, so the log that is read next holds all that caused it.
The log may hold more. That is pending only if it lies past everything that workers are known to
have finished: the ledger's own entries, and the offsets that were committed before it was read.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from heapq import merge
from itertools import groupby

import msgspec
from msgspec import Struct

from handrail.analysis import Analyser
from handrail.audit.faults import Fault, Faults, nothing_found
from handrail.audit.spool import Spool
from handrail.audit.verifying import Progress, Verifier
from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import Envelope
from handrail.core.fold import step
from handrail.core.policy import Policy, stored_policy
from handrail.core.recording import envelopes_of
from handrail.core.session import Session
from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import ReadFailure, TopicReader
from handrail.kafka.topics import partition_for
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_entry, decode_envelope, encode_entry, entry_line
from handrail.ledger.reader import Source

FORGERY_ERRORS = (LookupError, AttributeError, ValueError, TypeError, AssertionError, HandrailError)
"""What the fold, which trusts its own entries, raises on made-up ones that have good hashes."""

_read_spooled = msgspec.json.Decoder(Entry).decode


class Replay(Struct, kw_only=True):
    ok: bool = False
    entries: int = 0
    """Entries that came out the same."""
    sessions: int = 0
    pending: int = 0
    """Entries that the log gives, and that no worker has written yet."""
    other_engine: int = 0
    """Entries that another version of the engine wrote. They were verified, but not replayed."""
    engines: set[int] = msgspec.field(default_factory=set)
    """Those versions."""
    faults: tuple[Fault, ...] = ()
    fault_count: int = 0
    unchecked: tuple[str, ...] = ()


class VerifiedLedger:
    """A ledger that has been verified and sorted into sessions."""

    def __init__(self, source: Source, session_id: str | None, progress: Progress | None) -> None:
        self.finished: dict[int, int] = {}
        """For each partition, the log offset before which the ledger should lack nothing."""
        self._from_topic = isinstance(source, Connection)
        self._verifier = verifier = Verifier(session_id)
        self._spool = Spool(self._rows(verifier.read(source, progress)))
        self.size = verifier.result().entries
        self.faults = verifier.faults

    def sessions(self) -> Iterator[str]:
        return self._spool.sessions()

    def stored(self, session_id: str) -> list[bytes]:
        return [value for _, value in self._spool.of(session_id)]

    def encode(self, entry: Entry) -> bytes:
        if self._from_topic:
            return encode_entry(entry)
        # The order of a JSON object's members means nothing.
        return msgspec.json.encode(entry, order="deterministic")

    def decode(self, stored: bytes) -> Entry:
        return decode_entry(stored) if self._from_topic else _read_spooled(stored)

    def _rows(self, entries: Iterator[Entry]) -> Iterator[tuple[str, int, bytes]]:
        for entry in entries:
            header, record = entry.header, self._verifier.reader.record
            if self._verifier.file and not entry.salt:
                raise HandrailError(
                    "a redacted export, or one of a single chain, can only be verified"
                )
            if record:
                known = self.finished.get(record.partition, 0)
                self.finished[record.partition] = max(known, header.offset)
            yield header.session_id, 0, record.value if record else self.encode(entry)


def replay(
    source: Source,
    session_id: str | None = None,
    *,
    allow_other_engines: bool = False,
    progress: Progress | None = None,
) -> Replay:
    """Decide everything again, and compare. Nothing is written.

    From the brokers the input is the log. A file is replayed from the events that it holds.
    """
    log = _Log(source, session_id) if isinstance(source, Connection) else None
    ledger = VerifiedLedger(source, session_id, progress and (lambda done: progress(done / 3)))
    faults, result = ledger.faults, Replay()
    session_ids: Iterable[str] = ledger.sessions()
    if log:
        log.load(faults, ledger.finished)
        session_ids = (key for key, _ in groupby(merge(session_ids, log.spool.sessions())))
        result.unchecked = log.unchecked
    for current in session_ids:
        if not faults.has(current):
            try:
                fault = _replay_session(current, ledger, log, result)
            except FORGERY_ERRORS as error:
                fault = unreplayable(current, error)
            if fault:
                faults.add(fault)
        if progress:
            progress((1 + 2 * result.entries / max(ledger.size, 1)) / 3)
    if not faults.count and not ledger.size:
        faults.add(nothing_found(session_id))
    result.faults, result.fault_count = tuple(faults.listed), faults.count
    complete = allow_other_engines or not result.other_engine
    result.ok = not faults.count and result.entries > 0 and complete
    return result


def unreplayable(session_id: str, error: Exception) -> Fault:
    cause = str(error) if isinstance(error, HandrailError) else repr(error)
    return Fault(f"it cannot be replayed: {clipped(cause, 300)}", session_id=session_id)


class _Log:
    def __init__(self, connection: Connection, session_id: str | None) -> None:
        self._connection, self._session_id = connection, session_id
        self.unchecked: tuple[str, ...] = ()
        self.policies: dict[str, str] = {}
        with TopicReader(connection, connection.topics.log, session_id) as reader:
            self._partition_count = reader.partition_count
            try:
                self._finished = reader.committed_by(connection.prefix)
            except ReadFailure as error:
                self._finished = {}
                self.unchecked = (f"whether the ledger's newest entries were cut off; {error}",)

    def load(self, faults: Faults, finished: dict[int, int]) -> None:
        for partition, offset in finished.items():
            self._finished[partition] = max(offset, self._finished.get(partition, 0))
        connection = self._connection
        with TopicReader(connection, connection.topics.log, self._session_id) as reader:
            self.spool = Spool(self._rows(reader, faults))
        with TopicReader(connection, connection.topics.policies) as reader:
            for record in reader.read():
                self.policies[sha256(record.value).hexdigest()] = record.value.decode(
                    errors="replace"
                )

    def finished(self, session_id: str) -> int:
        return self._finished.get(partition_for(session_id, self._partition_count), 0)

    def _rows(self, reader: TopicReader, faults: Faults) -> Iterator[tuple[str, int, bytes]]:
        wanted = self._session_id
        for partition, start in reader.starts.items():
            if start and wanted is None:
                problem = f"the broker has deleted the first {start:,} records"
                faults.add(Fault(problem, f"{reader.topic} partition {partition}"))
        for record in reader.read():
            if wanted is not None and wanted.encode() not in record.value:
                continue
            try:
                session_id = decode_envelope(record.value).body.session_id
            except Undecodable as error:
                place = f"{reader.topic} partition {record.partition} offset {record.offset}"
                faults.add(Fault(str(error), place))
                continue
            if wanted in (None, session_id):
                yield session_id, record.offset, record.value


def policies_in(entries: Iterable[Entry], others: dict[str, str]) -> Callable[[str], Policy]:
    """Finds a policy by its digest."""
    texts = ["", *(entry.content["policy"] for entry in entries if "policy" in entry.content)]
    own = {sha256(text.encode()).hexdigest(): text for text in texts}

    def find(digest: str) -> Policy:
        text = own.get(digest, others.get(digest))
        if text is None:
            raise HandrailError(f"the policy {digest} is not stored anywhere")
        return stored_policy(text)

    return find


def _replay_session(
    session_id: str, ledger: VerifiedLedger, log: _Log | None, result: Replay
) -> Fault | None:
    stored = ledger.stored(session_id)
    recorded = [ledger.decode(value) for value in stored]
    result.sessions += bool(recorded)
    # What another engine decided stands, and this one carries on from there, as a worker does.
    foreign = [entry.header for entry in recorded if entry.header.engine != ENGINE]
    start, after = (foreign[-1].seq + 1, foreign[-1].offset) if foreign else (0, -1)
    result.other_engine += start
    result.engines.update(header.engine for header in foreign)
    if foreign and start == len(recorded):
        return None
    analyse = Analyser()
    session = Session(session_id, recorded[:start])
    policy_for = policies_in(recorded, log.policies if log else {})
    envelopes: Iterable[tuple[int, Envelope]] = envelopes_of(recorded)
    if log:
        envelopes = ((at, decode_envelope(value)) for at, value in log.spool.of(session_id))
    for offset, envelope in envelopes:
        if foreign and offset <= after:
            continue
        for entry in step(session, envelope, offset, policy_for(envelope.policy), analyse).entries:
            seq = entry.header.seq
            if seq < len(stored):
                if ledger.encode(entry) != stored[seq]:
                    return _difference(entry, recorded[seq])
                result.entries += 1
            elif log and offset >= log.finished(session_id):
                result.pending += 1
            else:
                event = quoted(entry.header.event_id)
                problem = f"the ledger lacks the entry for {event} that log offset {offset} gives"
                return Fault(problem, None, session_id, seq)
    if session.seq < len(stored):
        return Fault("nothing in the log gives this entry", None, session_id, session.seq)
    return None


def _difference(replayed: Entry, recorded: Entry) -> Fault:
    header = recorded.header
    sides = [_members(entry) for entry in (replayed, recorded)]
    # Whatever differs, the digests and the hash do too, so they say least.
    names = ["event_id", "verdict", "reason", *sides[0], *sides[1]]
    name = next((name for name in names if sides[0].get(name) != sides[1].get(name)), None)
    if name is None:
        problem = "the stored bytes differ from the replayed ones, though they mean the same"
        return Fault(problem, None, header.session_id, header.seq)
    expected, actual = (clipped(msgspec.json.encode(s.get(name)).decode(), 200) for s in sides)
    problem = f"replay gives another {quoted(name)} for the event {quoted(header.event_id)}"
    return Fault(problem, None, header.session_id, header.seq, expected, actual)


def _members(entry: Entry) -> dict[str, object]:
    written = msgspec.json.decode(entry_line(entry))
    digests = written["header"].pop("digests")
    content = {f"content.{name}": text for name, text in entry.content.items()}
    return {**written["header"], **content, "salt": entry.salt, "digests": digests}
