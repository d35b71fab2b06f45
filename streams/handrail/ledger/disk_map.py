"""Room on disk for what a reader must remember of a topic that is larger than memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from handrail.errors import HandrailError

_IN_MEMORY = 20_000
_FILTER_SLOTS = 1 << 22


def temporary_database(schema: str) -> sqlite3.Connection:
    """SQLite unlinks the file as it opens it, so nothing is left behind, even by a kill."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192; {schema}")
    return database


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise HandrailError(
            f"cannot write a temporary file: {error}; point TMPDIR at a folder with room"
        ) from None


class DiskBackedMap:
    """A map whose latest items are in memory, and the rest in a temporary file."""

    def __init__(self) -> None:
        self._recent: dict[str, bytes] = {}
        self._database: sqlite3.Connection | None = None
        self._written = bytearray()
        """By the hashes of the keys on disk, so that most absent keys cost no query."""

    def get(self, key: str) -> bytes | None:
        value = self._recent.get(key)
        if value is None and self._database and self._written[hash(key) % _FILTER_SLOTS]:
            row = self._database.execute("SELECT value FROM map WHERE key = ?", (key,)).fetchone()
            return row and row[0]  # type: ignore[no-any-return]
        return value

    def put(self, key: str, value: bytes) -> None:
        self._recent[key] = value
        if len(self._recent) >= _IN_MEMORY:
            self._write()

    def items(self) -> Iterator[tuple[str, bytes]]:
        """In the order of the keys' code points."""
        if self._database is None:
            return iter(sorted(self._recent.items()))
        self._write()
        return self._database.execute("SELECT key, value FROM map ORDER BY key")

    def close(self) -> None:
        if self._database is not None:
            self._database.close()

    def _write(self) -> None:
        with disk_errors():
            if self._database is None:
                self._database = temporary_database(
                    "CREATE TABLE map (key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID"
                )
                self._written = bytearray(_FILTER_SLOTS)
            rows = [(key, self._recent[key]) for key in sorted(self._recent)]
            self._database.executemany("REPLACE INTO map VALUES (?, ?)", rows)
        for key in self._recent:
            self._written[hash(key) % _FILTER_SLOTS] = 1
        self._recent.clear()
