"""What the entries' headers say: which sessions there are, and which of them a filter wants.

Entries may be added in any order and more than once, since those that were retained overlap the
ledger topic's. So a session that gains one is only marked, and is summed up again later.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.msgpack import Decoder, Encoder

from handrail.core.entries import NO_HASH, Header, content_digests, header_hash
from handrail.core.verdicts import Verdict
from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader
from handrail.kafka.topics import partition_for
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import StoredEntry, decode_stored_entry
from handrail.ledger.engine_markers import MarkerFilter
from handrail.ledger.filters import Filter
from handrail.ledger.index.database import (
    IndexUnusable,
    catch_up,
    open_index,
    progress_of,
    transaction,
)
from handrail.ledger.index.offsets import (
    SHARED,
    Selection,
    note_partition,
    owner_of_entry,
    owner_of_retained,
)
from handrail.ledger.projections import SessionSummary
from handrail.ledger.retained import TRIM_KEY, note_key, read_archive_note, read_trim_note

_DIGITS = 12
_SUMMED_AT_ONCE = 1_000
_ENDS_A_LEASE = frozenset({"complete", "release"})
_LEDGER, _RETAINED = "ledger headers", "retained headers"


class _Facts(Struct, frozen=True, array_like=True, gc=False):
    """What a session is summed up from. IDs, hashes and the record are known by short digests."""

    record: bytes
    hash: str
    previous: str
    event: bytes
    frozen: bool
    leased: bool
    ends_lease_of: bytes | None
    tokens: tuple[str, ...]


_pack, _read_facts = Encoder().encode, Decoder(_Facts).decode
_read_summary = Decoder(SessionSummary).decode


def _short(data: bytes) -> bytes:
    return sha256(data).digest()[:8]


class _Headers:
    def __init__(self, name: str, partitions: int) -> None:
        self.name, self._partitions = name, partitions

    def clear(self, database: sqlite3.Connection, partition: int) -> None:
        # Compaction changes the retained topic often, but not what its entries said.
        if self.name == _LEDGER:
            for statement in (
                "DELETE FROM entries WHERE session IN "
                "(SELECT session FROM sessions WHERE partition = ?)",
                "DELETE FROM sessions WHERE partition = ?",
                "UPDATE partitions SET marked_by = 0, trimmed_to = 0 WHERE partition = ?",
                f"DELETE FROM progress WHERE name = '{_RETAINED}' AND partition = ?",
            ):
                database.execute(statement, (partition,))

    def add(self, database: sqlite3.Connection, records: Sequence[Record]) -> None:
        partition, markers = records[0].partition, MarkerFilter()
        query = "SELECT marked_by FROM partitions WHERE partition = ?"
        markers.engines[partition] = (database.execute(query, (partition,)).fetchone() or (0,))[0]
        touched: dict[str, bool] = {}
        for record in records:
            if self.name == _RETAINED and self._took_note(database, record):
                continue
            if self.name == _LEDGER and markers.skips(partition, record.key, record.value):
                continue
            session_id = owner_of_retained(record)
            sound = session_id != SHARED and self._add_entry(database, record, session_id)
            touched[session_id] = touched.get(session_id, False) or not sound
        note_partition(database, partition, "marked_by", markers.engines[partition])
        database.executemany(
            "INSERT INTO sessions (session, partition, damaged) VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET stale = 1, damaged = damaged OR excluded.damaged",
            [(session_id, partition, damaged) for session_id, damaged in touched.items()],
        )

    def _took_note(self, database: sqlite3.Connection, record: Record) -> bool:
        """False if the record should be an entry."""
        session_id = owner_of_retained(record)
        with suppress(msgspec.DecodeError):
            if record.key == TRIM_KEY:
                trimmed_to = read_trim_note(record.value).ledger
                note_partition(database, record.partition, "trimmed_to", trimmed_to)
                return True
            if record.key == note_key(session_id):
                if read_archive_note(record.value).seq is not None:
                    database.execute(
                        "REPLACE INTO sessions (session, partition, archived) VALUES (?, ?, 1)",
                        (session_id, record.partition),
                    )
                return True
        return not record.value

    def _add_entry(self, database: sqlite3.Connection, record: Record, session_id: str) -> bool:
        """Whether all is well with it, as far as can be told without its key."""
        try:
            stored = decode_stored_entry(record.value)
        except Undecodable:
            return False
        header = stored.header
        if not (
            owner_of_entry(record) == session_id
            and int((record.key or b"").rpartition(b":")[2]) == header.seq
            and record.partition == partition_for(session_id, self._partitions)
        ):
            return False
        facts = _facts_of(stored, record)
        names = (header.agent_id, header.tool, msgspec.json.encode(header.reviewers).decode())
        row = (session_id, header.seq, header.time, header.type, header.verdict.value, *names)
        query = "INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        if not database.execute(query, (*row, _pack(facts))).rowcount:
            query = "SELECT facts FROM entries WHERE session = ? AND seq = ?"
            return _read_facts(database.execute(query, row[:2]).fetchone()[0]) == facts
        return header_hash(header) == stored.hash and (
            bool(stored.ciphertext)
            or content_digests(stored.salt, header.seq, stored.content) == header.digests
        )


def _facts_of(stored: StoredEntry, record: Record) -> _Facts:
    header = stored.header
    ends_a_lease = not _ENDS_A_LEASE.isdisjoint(header.digests)
    return _Facts(
        record=_short(record.value),
        hash=stored.hash[:_DIGITS],
        previous=header.previous[:_DIGITS],
        event=_short(header.event_id.encode()),
        frozen=header.frozen,
        leased=header.type == "tool_call" and header.fence is not None,
        ends_lease_of=_short(header.call_id.encode()) if ends_a_lease and header.call_id else None,
        tokens=header.tokens,
    )


_NO_HEADER = Header(
    **dict.fromkeys(("format", "engine", "seq", "offset", "time"), 0),  # type: ignore[arg-type]
    **dict.fromkeys(("session_id", "previous", "policy", "event_id", "type", "reason"), ""),  # type: ignore[arg-type]
    verdict=Verdict.ALLOW,
    frozen=False,
    parents=(),
    digests={},
)


def _sum_up(database: sqlite3.Connection, session_id: str) -> None:
    query = "SELECT seq, time, type, verdict, reviewers, facts FROM entries WHERE session = ?"
    rows = database.execute(f"{query} ORDER BY seq", (session_id,)).fetchall()
    summary = SessionSummary(session_id=session_id, started_at=rows[0][1] if rows else 0)
    held, leased, approvals = set[bytes](), set[bytes | None](), set[str]()
    broken, previous = False, NO_HASH[:_DIGITS]
    for seq, time, kind, verdict, reviewers, packed in rows:
        facts, erased_before = _read_facts(packed), summary.erased_at
        broken |= seq != summary.entries or facts.previous != previous
        previous = facts.hash
        header = msgspec.structs.replace(
            _NO_HEADER,
            time=time,
            type=kind,
            verdict=Verdict(verdict),
            frozen=facts.frozen,
            reviewers=tuple(msgspec.json.decode(reviewers)),
        )
        summary.add(header, was_held=facts.event in held)
        (held.add if verdict == Verdict.HOLD else held.discard)(facts.event)
        leased.discard(facts.ends_lease_of)
        if facts.leased:
            leased.add(facts.event)
        (approvals.update if kind == "approval" else approvals.difference_update)(facts.tokens)
        if summary.erased_at != erased_before:
            _clear_names(database, session_id, seq)
    waits = held or leased or summary.state == "frozen" or (approvals and summary.state == "open")
    unfinished = bool(waits) and summary.erased_at is None
    database.execute(
        "UPDATE sessions SET summary = ?, updated_at = ?, unfinished = ?, broken = ?, stale = 0 "
        "WHERE session = ?",
        (_pack(summary), summary.updated_at, unfinished, broken, session_id),
    )


def _clear_names(database: sqlite3.Connection, session_id: str, before_seq: int) -> None:
    database.execute(
        "UPDATE entries SET agent = NULL, tool = NULL, reviewers = '[]' "
        "WHERE session = ? AND seq < ?",
        (session_id, before_seq),
    )


def clear_erased(connection: Connection, cluster_id: str, erasure: Header) -> None:
    """Clear what an erased session could be found by, without waiting for the next search."""
    with suppress(IndexUnusable), open_index(connection, cluster_id) as database:
        _clear_names(database, erasure.session_id, erasure.seq)


class Catalogue:
    def __init__(self, database: sqlite3.Connection, starts: dict[int, int]) -> None:
        self._database, self._starts = database, starts

    @property
    def shows_damage(self) -> bool:
        """If so, only reading the ledger can say what is wrong."""
        run = self._database.execute
        trimmed = dict(run("SELECT partition, trimmed_to FROM partitions").fetchall())
        query = "SELECT 1 FROM sessions WHERE (damaged OR broken) AND NOT archived"
        lost = any(start > trimmed.get(number, 0) for number, start in self._starts.items())
        return lost or run(query).fetchone() is not None

    def sessions(self, wanted: Filter) -> Iterator[SessionSummary]:
        """In the order of their IDs. The filter's text is left to the caller."""
        tests = {
            "time >= ?": wanted.after_ms,
            "time < ?": wanted.before_ms,
            "type = ?": wanted.type,
            "verdict = ?": wanted.verdict,
            "agent = ?": wanted.agent,
            "tool = ?": wanted.tool,
            "? IN (SELECT value FROM json_each(reviewers))": wanted.reviewer,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        where = " AND ".join(["entries.session = sessions.session", *given])
        query = (
            "SELECT summary FROM sessions WHERE NOT archived AND summary NOT NULL "
            f"AND updated_at >= ? AND EXISTS (SELECT 1 FROM entries WHERE {where}) ORDER BY session"
        )
        rows = self._database.execute(query, (wanted.after_ms or -(2**62), *given.values()))
        return (_read_summary(summary) for (summary,) in rows)

    def __len__(self) -> int:
        query = "SELECT count(*) FROM sessions WHERE NOT archived"
        return int(self._database.execute(query).fetchone()[0])

    def live(self, recent: int) -> Selection:
        """The latest sessions, and all that may wait for someone or be damaged."""
        database = self._database
        query = """
            SELECT session FROM sessions
            WHERE NOT archived AND (unfinished OR broken OR damaged OR stale)
            UNION SELECT * FROM (
                SELECT session FROM sessions WHERE NOT archived ORDER BY updated_at DESC LIMIT ?
            )"""
        with transaction(database, writing=False):
            reached = {number: progress_of(database, _LEDGER, number)[0] for number in self._starts}
            return Selection({row[0] for row in database.execute(query, (recent,))}, reached)


@contextmanager
def open_catalogue(
    connection: Connection, progress: Callable[[float], None] | None = None
) -> Iterator[Catalogue]:
    """Brought up to date first. Raises IndexUnusable."""
    topics = connection.topics
    with (
        TopicReader(connection, topics.ledger, from_end=True) as ledger,
        open_index(connection, ledger.cluster_id) as database,
    ):
        count = ledger.partition_count
        for number, start in ledger.starts.items():
            _forget_if_untrimmed(database, _Headers(_LEDGER, count), number, start)
            catch_up(
                database, _Headers(_LEDGER, count), ledger, number, _part(progress, number, count)
            )
        if any(ledger.starts.values()):
            with TopicReader(connection, topics.retained, from_end=True) as retained:
                for number in retained.starts:
                    catch_up(database, _Headers(_RETAINED, count), retained, number)
        _sum_up_the_stale(database)
        yield Catalogue(database, ledger.starts)


def _forget_if_untrimmed(
    database: sqlite3.Connection, table: _Headers, partition: int, start: int
) -> None:
    """A partition that was trimmed to its end has no last record to show that it was made anew."""
    query = "SELECT 1 FROM partitions WHERE partition = ? AND trimmed_to > ?"
    was_trimmed = database.execute(query, (partition, start)).fetchone()
    if was_trimmed and not progress_of(database, table.name, partition)[0]:
        with transaction(database):
            table.clear(database, partition)


def _part(
    progress: Callable[[float], None] | None, number: int, count: int
) -> Callable[[float], None] | None:
    return (lambda done: progress((number + done) / count)) if progress else None


def _sum_up_the_stale(database: sqlite3.Connection) -> None:
    stale = database.execute("SELECT session, archived FROM sessions WHERE stale").fetchall()
    for first in range(0, len(stale), _SUMMED_AT_ONCE):
        with transaction(database):
            for session_id, archived in stale[first : first + _SUMMED_AT_ONCE]:
                if archived:
                    database.execute("DELETE FROM entries WHERE session = ?", (session_id,))
                _sum_up(database, session_id)
