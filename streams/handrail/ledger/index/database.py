"""The index's file, and how a table in it is kept level with a topic.

A table remembers the last record that it took from each partition. Before it goes on, that record
is read again. If it is not there as it was, the topic has been made anew, cut or compacted, and the
table starts that partition again. Adding a record twice changes nothing, so any number of processes
may do this at once.
"""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Protocol

from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader

FORMAT = 1
"""Part of the file's name, so that two releases never share one."""
VARIABLE = "HANDRAIL_INDEX"

_BATCH = 5_000
_BUSY_SECONDS = 10
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -16384;
CREATE TABLE IF NOT EXISTS progress (
    name TEXT, partition INTEGER, next INTEGER, last_digest BLOB, PRIMARY KEY (name, partition)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS offsets (
    name TEXT, partition INTEGER, session TEXT, offset INTEGER,
    PRIMARY KEY (name, partition, session, offset)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS partitions (
    partition INTEGER PRIMARY KEY, start INTEGER DEFAULT 0, marked_by INTEGER DEFAULT 0,
    trimmed_to INTEGER DEFAULT 0
);
CREATE TABLE IF NOT EXISTS entries (
    session TEXT, seq INTEGER, time INTEGER, type TEXT, verdict TEXT,
    agent TEXT, tool TEXT, reviewers TEXT, facts BLOB, PRIMARY KEY (session, seq)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sessions (
    session TEXT PRIMARY KEY, partition INTEGER, summary BLOB, updated_at INTEGER,
    stale INTEGER DEFAULT 1, unfinished INTEGER DEFAULT 0, broken INTEGER DEFAULT 0,
    damaged INTEGER DEFAULT 0, archived INTEGER DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS stale_sessions ON sessions (stale) WHERE stale;
CREATE INDEX IF NOT EXISTS recent_sessions ON sessions (updated_at);
"""

log = logging.getLogger(__name__)


class IndexUnusable(Exception):
    """The caller must do without the index."""


class Table(Protocol):
    @property
    def name(self) -> str: ...

    def add(self, database: sqlite3.Connection, records: Sequence[Record]) -> None: ...

    def clear(self, database: sqlite3.Connection, partition: int) -> None: ...


def index_path(connection: Connection, cluster_id: str) -> Path | None:
    chosen = os.environ.get(VARIABLE)
    # The embedded broker's topics end with its process, and would leave a file behind each time.
    if (chosen or "").lower() == "off" or (not chosen and cluster_id.startswith("mockCluster")):
        return None
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(chosen).expanduser() if chosen else Path(cache, "handrail").expanduser()
    identity = repr((cluster_id, sorted(connection.servers), connection.prefix))
    return folder / f"index-{FORMAT}-{sha256(identity.encode()).hexdigest()[:32]}.sqlite"


@contextmanager
def open_index(connection: Connection, cluster_id: str) -> Iterator[sqlite3.Connection]:
    """Raises IndexUnusable, also for whatever goes wrong with the file inside the block."""
    try:
        path = index_path(connection, cluster_id)
        if path is None:
            raise IndexUnusable
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing a file that this process has open in SQLite would drop SQLite's locks on it.
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except (OSError, RuntimeError) as error:
        log.info("The index cannot be used: %s", error)
        raise IndexUnusable from None
    try:
        with closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        log.info("The index %s cannot be used: %s", path, error)
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    Path(f"{path}{suffix}").unlink()
        raise IndexUnusable from None


@contextmanager
def transaction(database: sqlite3.Connection, *, writing: bool = True) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
    with database:
        yield


def progress_of(database: sqlite3.Connection, name: str, partition: int) -> tuple[int, bytes]:
    """The offset that the table has reached, and the digest of the record before it."""
    query = "SELECT next, last_digest FROM progress WHERE name = ? AND partition = ?"
    return database.execute(query, (name, partition)).fetchone() or (0, b"")


def catch_up(
    database: sqlite3.Connection,
    table: Table,
    reader: TopicReader,
    partition: int,
    progress: Callable[[float], None] | None = None,
) -> None:
    """Add what the partition has gained. The reader is left anywhere."""
    reached, last_digest = progress_of(database, table.name, partition)
    start, end = reader.starts[partition], reader.end_of(partition)
    resumes = start < reached <= end
    if resumes:
        records = reader.between(partition, reached - 1, end)
        last = next(records, None)
        resumes = last is not None and _digest_of(last) == last_digest
    if not resumes:
        if reached:
            with transaction(database):
                query = "DELETE FROM progress WHERE name = ? AND partition = ?"
                database.execute(query, (table.name, partition))
                table.clear(database, partition)
        reached, records = 0, reader.between(partition, start, end)
    while batch := list(islice(records, _BATCH)):
        with transaction(database):
            stored, _ = progress_of(database, table.name, partition)
            if stored < reached:
                raise IndexUnusable("another process has started this partition again")
            reached = batch[-1].offset + 1
            if stored < reached:
                table.add(database, [record for record in batch if record.offset >= stored])
                row = (table.name, partition, reached, _digest_of(batch[-1]))
                database.execute("REPLACE INTO progress VALUES (?, ?, ?, ?)", row)
        if progress:
            progress((reached - start) / (end - start))


def _digest_of(record: Record) -> bytes:
    place = b"%d %d %b" % (record.offset, record.timestamp, record.key or b"")
    return sha256(place + record.value).digest()[:12]
