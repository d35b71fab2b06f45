"""`--ledger`: the entries of the run's sessions, saved to a new file as they appear."""

from collections.abc import Iterable
from pathlib import Path

from handrail.core.decisions import Decision
from handrail.core.entries import Entry
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.ledger.reader import LedgerReader
from handrail.ledger.stores import FileLedger


class SavedLedger:
    def __init__(self, path: Path) -> None:
        # A run starts from nothing, so adding to a ledger would let its completed keys run again.
        if path.exists() and (not path.is_file() or path.stat().st_size):
            raise HandrailError(
                f"{path} exists, and a run never overwrites a file; give --ledger a new name"
            )
        self._file = FileLedger(path)
        self._saved: dict[str, int] = {}
        self._decided: dict[str, int] = {}

    def close(self) -> None:
        self._file.close()

    def include(self, session_id: str) -> None:
        self._saved.setdefault(session_id, 0)

    def expect(self, decision: Decision) -> None:
        session_id = decision.session_id
        self._decided[session_id] = max(self._decided.get(session_id, 0), decision.seq + 1)

    def save(self, entries: Iterable[Entry]) -> None:
        """Keep each entry that is the next of one of the run's sessions."""
        for entry in entries:
            header = entry.header
            if self._saved.get(header.session_id) == header.seq:
                self._file.append([entry])
                self._saved[header.session_id] += 1

    def save_earlier(self, connection: Connection) -> None:
        """A session that began before this run has entries further back in the topic."""
        if any(self._saved[session] < count for session, count in self._decided.items()):
            with LedgerReader(connection) as ledger:
                self.save(ledger.read())
