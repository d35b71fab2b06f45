"""Reviewers' labels on handoffs, kept in SQLite with the run that led to each.

A label is a set of marks: one for each finding that a reviewer has judged, and perhaps one for the
handoff as a whole. A request sets one mark, so repeating it changes nothing, and two reviewers who
mark different findings do not overwrite each other.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.json import decode, encode

from handrail.clock import now_ms
from handrail.errors import HandrailError

FORMAT = 1
WHOLE = "handoff"
"""The subject of a mark on the whole handoff."""

Mark = Literal["drift", "faithful"]

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS labels (
    id TEXT PRIMARY KEY, owner TEXT NOT NULL, time INTEGER NOT NULL, label BLOB NOT NULL,
    run BLOB NOT NULL
);
PRAGMA user_version = {FORMAT};
"""


class HandoffLabel(Struct, kw_only=True):
    """What reviewers have said of one handoff."""

    id: str
    session_id: str | None
    event_id: str
    agent_id: str
    opening: str
    findings: list[str | None]
    rules: list[str]
    marks: dict[str, Mark] = {}
    label: Mark | None = None
    marked_by: list[str] = []
    time: int = 0

    def conclude(self) -> None:
        """One confirmed finding makes it drift. It is faithful only once all are dismissed."""
        marks = [self.marks.get(subject) for subject in self.findings if subject]
        dismissed = marks and all(mark == "faithful" for mark in marks)
        by_findings: Mark | None = (
            "drift" if "drift" in marks else "faithful" if dismissed else None
        )
        self.label = self.marks.get(WHOLE, by_findings)

    @property
    def kind(self) -> str | None:
        """The rule of the first finding that was confirmed."""
        pairs = zip(self.findings, self.rules, strict=True)
        confirmed = (rule for subject, rule in pairs if self.marks.get(subject or "") == "drift")
        return next(confirmed, None) if self.label == "drift" else None


class LabelStore:
    """The file is made with the first label. With no path, labels last as long as the process.

    A label's `owner` is its session's ID, or for a trace the prefix of the key that made it.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def mark(
        self,
        new: HandoffLabel,
        owner: str,
        run: bytes,
        subject: str,
        mark: Mark | None,
        name: str | None,
    ) -> HandoffLabel:
        """Set or take back one mark. `new` is the handoff as it was last judged, with no marks."""
        with self._transaction(writing=True) as database:
            row = database.execute("SELECT label FROM labels WHERE id = ?", (new.id,)).fetchone()
            earlier = decode(row[0], type=HandoffLabel) if row else new
            # The later word stands, whether it is on the whole or on a finding.
            kept = [] if subject == WHOLE else [each for each in new.findings if each != subject]
            new.marks = {each: said for each, said in earlier.marks.items() if each in kept}
            new.marks |= {subject: mark} if mark else {}
            new.marked_by = sorted({*earlier.marked_by, *filter(None, [name])})
            new.time = now_ms()
            new.conclude()
            if new.marks:
                values = (new.id, owner, new.time, encode(new), run)
                database.execute("REPLACE INTO labels VALUES (?, ?, ?, ?, ?)", values)
            else:
                database.execute("DELETE FROM labels WHERE id = ?", (new.id,))
        return new

    def get(self, label_id: str) -> HandoffLabel | None:
        rows = self._select("label", "id = ?", label_id)
        return decode(rows[0][0], type=HandoffLabel) if rows else None

    def all(self, prefix: str) -> list[HandoffLabel]:
        """The newest first."""
        rows = self._select("label", "instr(owner, ?) = 1 ORDER BY time DESC", prefix)
        return [decode(label, type=HandoffLabel) for (label,) in rows]

    def run_of(self, label_id: str) -> bytes | None:
        rows = self._select("run", "id = ?", label_id)
        return rows[0][0] if rows else None

    def remove(self, label_id: str, prefix: str) -> None:
        if self._exists:
            with self._transaction(writing=True) as database:
                query = "DELETE FROM labels WHERE id = ? AND instr(owner, ?) = 1"
                database.execute(query, (label_id, prefix))

    def remove_session(self, session_id: str) -> None:
        for label in self.all(session_id):
            if label.session_id == session_id:
                self.remove(label.id, session_id)

    def close(self) -> None:
        with self._lock:
            if self._database is not None:
                self._database.close()
                self._database = None

    @property
    def _exists(self) -> bool:
        return self._database is not None or (self.path is not None and self.path.exists())

    def _select(self, column: str, condition: str, value: str) -> list[tuple[bytes]]:
        if not self._exists:
            return []
        with self._transaction(writing=False) as database:
            query = f"SELECT {column} FROM labels WHERE {condition}"
            return database.execute(query, (value,)).fetchall()

    @contextmanager
    def _transaction(self, *, writing: bool) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                database = self._database = self._database or self._open()
                with database:
                    # Another server may share the file.
                    database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                    yield database
        except (sqlite3.Error, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise HandrailError(
                f"cannot keep labels in {self.path}: {cause}; start the server with --labels FILE"
            ) from None

    def _open(self) -> sqlite3.Connection:
        if self.path:
            # Labels hold agents' texts, and SQLite would let everyone read a file that it made.
            os.close(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600))
        database = sqlite3.connect(self.path or ":memory:", check_same_thread=False)
        try:
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise sqlite3.DatabaseError("a later release wrote it")
            database.executescript(f"PRAGMA secure_delete = ON; {_SCHEMA}")
        except sqlite3.Error:
            database.close()
            raise
        return database
