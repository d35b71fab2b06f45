"""Records sorted into sessions on disk, so that only one session need be in memory."""

from collections.abc import Iterable, Iterator

from handrail.ledger.disk_map import disk_errors, temporary_database


class Spool:
    def __init__(self, rows: Iterable[tuple[str, int, bytes]]) -> None:
        """Each row is a session's ID, a number and a value."""
        self._database = temporary_database(
            "CREATE TABLE spool (session TEXT, number INTEGER, value BLOB)"
        )
        with disk_errors(), self._database:
            self._database.executemany("INSERT INTO spool VALUES (?, ?, ?)", rows)
            self._database.execute("CREATE INDEX by_session ON spool (session)")

    def sessions(self) -> Iterator[str]:
        rows = self._database.execute("SELECT DISTINCT session FROM spool ORDER BY session")
        return (session_id for (session_id,) in rows)

    def of(self, session_id: str) -> Iterator[tuple[int, bytes]]:
        """The session's numbers and values, in the order in which they were given."""
        query = "SELECT number, value FROM spool WHERE session = ? ORDER BY rowid"
        return self._database.execute(query, (session_id,))
