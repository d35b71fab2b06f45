"""Replay: fold the log again, and compare what comes out with the ledger, byte for byte.

On a live system the ledger is read first, so the log that is read next holds all that caused it.
The log may hold more. That is pending only if it lies past everything that workers are known to
have finished: the ledger's own entries, and the offsets that were committed before it was read.

No detector runs: the fold is given the analyses that were recorded. An earlier engine's entries
cannot be decided again, so they are verified, held to the log, and counted apart.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from hashlib import sha256
from heapq import merge
from itertools import groupby, pairwise

import msgspec
from msgspec import Struct

from handrail.audit.faults import Fault, Faults, nothing_found
from handrail.audit.refolding import analyses_in, first_answers, of_other_engines, refold
from handrail.audit.spool import Spool
from handrail.audit.verifying import Progress, Verifier
from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import Envelope, Sealed
from handrail.core.events import Event, Invalid, event_digest
from handrail.core.policy import Policy, stored_policy
from handrail.core.recording import envelopes_of, event_of
from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import ReadFailure, TopicReader
from handrail.kafka.topics import partition_for
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_envelope, entry_line
from handrail.ledger.reader import Source
from handrail.ledger.retained import Retained
from handrail.ledger.sealing import unseal_envelope
from handrail.ledger.session_keys import TopicKeys

FORGERY_ERRORS = (LookupError, AttributeError, ValueError, TypeError, AssertionError, HandrailError)
"""What the fold, which trusts its own entries, raises on made-up ones that have good hashes."""

_read_envelope = msgspec.msgpack.Decoder(Envelope).decode
_read_spooled = msgspec.json.Decoder(Entry).decode


class Replay(Struct, kw_only=True):
    ok: bool = False
    entries: int = 0
    """Entries that came out the same."""
    sessions: int = 0
    pending: int = 0
    """Entries that the log gives, and that no worker has written yet."""
    other_engine: int = 0
    """Entries that another version of the engine wrote. They were verified, and checked against
    the log if there is one, but not decided again."""
    engines: set[int] = msgspec.field(default_factory=set)
    """Those versions."""
    erased: int = 0
    """Entries of erased sessions. They were verified, and have no content to decide again."""
    faults: tuple[Fault, ...] = ()
    fault_count: int = 0
    unchecked: tuple[str, ...] = ()


class VerifiedLedger:
    """A ledger that has been verified and sorted into sessions."""

    def __init__(self, source: Source, session_id: str | None, progress: Progress | None) -> None:
        self.finished: dict[int, int] = {}
        """For each partition, the log offset before which the ledger should lack nothing."""
        self._verifier = verifier = Verifier(session_id)
        self._spool = Spool(self._rows(verifier.read(source, progress)))
        self.size = verifier.result().entries
        self.faults = verifier.faults

    def sessions(self) -> Iterator[str]:
        return self._spool.sessions()

    def stored(self, session_id: str) -> list[bytes]:
        return [value for _, value in self._spool.of(session_id)]

    def first(self, session_id: str) -> Entry:
        return self.decode(next(iter(self._spool.of(session_id)))[1])

    def encode(self, entry: Entry) -> bytes:
        # The order of a JSON object's members means nothing.
        return msgspec.json.encode(entry, order="deterministic")

    def decode(self, stored: bytes) -> Entry:
        return _read_spooled(stored)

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
            yield header.session_id, 0, self.encode(entry)


def replay(
    source: Source,
    session_id: str | None = None,
    *,
    allow_other_engines: bool = False,
    progress: Progress | None = None,
) -> Replay:
    """Decide everything again, and compare. Nothing is written.

    From the brokers the input is the log. A file or an archive is replayed from the events that
    it holds, and so is a session whose start has been trimmed from the log.
    A newer engine's entries fail the replay, unless `allow_other_engines` is set.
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
    understood = allow_other_engines or max(result.engines, default=ENGINE) <= ENGINE
    result.ok = (
        not faults.count and result.entries + result.other_engine + result.erased > 0 and understood
    )
    return result


def unreplayable(session_id: str, error: Exception) -> Fault:
    cause = str(error) if isinstance(error, HandrailError) else repr(error)
    return Fault(f"it cannot be replayed: {clipped(cause, 300)}", session_id=session_id)


class _Log:
    def __init__(self, connection: Connection, session_id: str | None) -> None:
        self._connection, self._session_id = connection, session_id
        self.unchecked: tuple[str, ...] = ()
        self.policies: dict[str, str] = {}
        self.unreadable: set[str] = set()
        """The sessions with an envelope whose key is gone."""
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
        with (
            TopicReader(connection, connection.topics.log, self._session_id) as reader,
            closing(TopicKeys(connection, self._session_id)) as keys,
        ):
            self._starts = reader.starts
            self.retained = Retained.read(connection, self._session_id)
            self.spool = Spool(self._rows(reader, keys, faults))
        with TopicReader(connection, connection.topics.policies) as reader:
            for record in reader.read():
                self.policies[sha256(record.value).hexdigest()] = record.value.decode(
                    errors="replace"
                )

    def was_trimmed_of(self, first: Entry) -> bool:
        """Whether `handrail archive` has taken this entry's envelope off the log."""
        partition = partition_for(first.header.session_id, self._partition_count)
        trimmed = self.retained.trim_of(partition).log
        return first.header.offset < min(self._starts[partition], trimmed)

    def finished(self, session_id: str) -> int:
        return self._finished.get(partition_for(session_id, self._partition_count), 0)

    def _rows(
        self, reader: TopicReader, keys: TopicKeys, faults: Faults
    ) -> Iterator[tuple[str, int, bytes]]:
        wanted = self._session_id
        for partition, start in reader.starts.items():
            if start > self.retained.trim_of(partition).log and wanted is None:
                problem = f"the broker has deleted the first {start:,} records"
                faults.add(Fault(problem, f"{reader.topic} partition {partition}"))
        for record in reader.read():
            if wanted is not None and wanted.encode() not in record.value:
                continue
            try:
                envelope = decode_envelope(record.value)
                body = envelope.body
                if wanted not in (None, body.session_id):
                    continue
                if isinstance(body, Sealed):
                    key = keys.key_for(body.session_id, body.key_id, record, reader.end_of)
                    if key is None:
                        self.unreadable.add(body.session_id)
                        continue
                    envelope = unseal_envelope(envelope, key)
            except Undecodable as error:
                place = f"{reader.topic} partition {record.partition} offset {record.offset}"
                faults.add(Fault(str(error), place))
                continue
            yield body.session_id, record.offset, msgspec.msgpack.encode(envelope)


def policies_in(entries: Iterable[Entry], others: dict[str, str]) -> Callable[[str], Policy]:
    """Finds a policy by its digest."""
    texts = ["", *(text for entry in entries if (text := entry.policy_text))]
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
    if any(entry.is_erasure for entry in recorded):
        result.erased += len(recorded)
        return None
    if log and not recorded and log.retained.archived(session_id):
        return None
    if log and recorded and log.was_trimmed_of(recorded[0]):
        log = None
    if log and session_id in log.unreadable:
        result.unchecked += (f"{quoted(session_id)}, whose keys were destroyed as it was read",)
        return None
    others = of_other_engines(recorded)
    result.other_engine += len(others)
    result.engines.update({entry.header.engine for entry in others} - {ENGINE})
    policy_for = policies_in(recorded, log.policies if log else {})
    if log:
        envelopes = [(at, _read_envelope(value)) for at, value in log.spool.of(session_id)]
        answers = first_answers(envelopes)
        analyses = {seq: analysis for seq, (_, analysis) in answers.items()}
    if fault := _engine_out_of_order(recorded) or (
        log and _departure_from_the_log(others, envelopes, policy_for)
    ):
        return fault
    if others and (others[-1].header.engine > ENGINE or (not log and others[-1] is recorded[-1])):
        return None
    if not log:
        envelopes, answers, analyses = list(envelopes_of(recorded)), {}, analyses_in(recorded)
    seq, due = len(others), 0
    for entry in refold(session_id, recorded, envelopes, policy_for, analyses):
        offset = entry.header.offset
        # No worker could write it before it had read this far.
        due = max(due, offset, answers[seq][0] if seq in answers else 0)
        if seq < len(stored):
            if ledger.encode(entry) != stored[seq]:
                return _difference(entry, recorded[seq])
            result.entries += 1
        elif log and due >= log.finished(session_id):
            result.pending += 1
        else:
            event = quoted(entry.header.event_id)
            problem = f"the ledger lacks the entry for {event} that log offset {offset} gives"
            return Fault(problem, None, session_id, seq)
        seq += 1
    if seq < len(stored):
        return Fault("nothing in the log gives this entry", None, session_id, seq)
    return None


def _engine_out_of_order(recorded: Sequence[Entry]) -> Fault | None:
    for before, header in pairwise(entry.header for entry in recorded):
        if header.engine < before.engine:
            problem = f"engine {header.engine} cannot have written after engine {before.engine}"
            return Fault(problem, None, header.session_id, header.seq)
    return None


def _departure_from_the_log(
    entries: Sequence[Entry],
    envelopes: Sequence[tuple[int, Envelope]],
    policy_for: Callable[[str], Policy],
) -> Fault | None:
    """What needs no fold: each entry has its envelope, and each event before them its entry."""
    if not entries:
        return None
    by_offset, recorded_ids = dict(envelopes), set()
    for entry in entries:
        header, envelope = entry.header, by_offset.get(entry.header.offset)
        problem = None
        if envelope is None or envelope.salt != entry.salt:
            problem = "nothing in the log gives this entry"
        elif envelope.engine > header.engine:
            problem = f"engine {header.engine} cannot have read an envelope of {envelope.engine}"
        elif (
            header.event_id not in recorded_ids
            and not entry.is_archival
            and (
                not isinstance(envelope.body, Event | Invalid)
                or event_digest(envelope.body) != event_digest(event_of(entry))
            )
        ):
            problem = f"the event {quoted(header.event_id)} is not the one that the log holds"
        if problem:
            return Fault(problem, None, header.session_id, header.seq)
        recorded_ids.add(header.event_id)
    last = entries[-1].header
    for offset, envelope in envelopes:
        body = envelope.body
        if (
            offset >= last.offset
            or not isinstance(body, Event | Invalid)
            or body.id in recorded_ids
        ):
            continue
        # An event that found its session full has a dead letter in place of an entry.
        if len(entries) < policy_for(envelope.policy).limits.entries:
            problem = f"the ledger lacks the entry for {quoted(body.id)} at log offset {offset}"
            return Fault(problem, None, last.session_id)
    return None


def _difference(replayed: Entry, recorded: Entry) -> Fault:
    header = recorded.header
    sides = [_members(entry) for entry in (replayed, recorded)]
    # Whatever differs, the digests and the hash do too, so they say least.
    names = ["event_id", "verdict", "reason", *sides[0], *sides[1]]
    name = next((name for name in names if sides[0].get(name) != sides[1].get(name)), "hash")
    expected, actual = (clipped(msgspec.json.encode(s.get(name)).decode(), 200) for s in sides)
    problem = f"replay gives another {quoted(name)} for the event {quoted(header.event_id)}"
    return Fault(problem, None, header.session_id, header.seq, expected, actual)


def _members(entry: Entry) -> dict[str, object]:
    written = msgspec.json.decode(entry_line(entry))
    digests = written["header"].pop("digests")
    content = {f"content.{name}": text for name, text in entry.content.items()}
    return {**written["header"], **content, "salt": entry.salt, "digests": digests}
