"""`--ledger`: the entries of the run's sessions, saved as they appear."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self

from handrail.core.decisions import Decision
from handrail.core.entries import Entry
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import TopicReader
from handrail.ledger.codecs import decode_entry, entry_line
from handrail.ledger.reader import LedgerReader


class LedgerFile:
    def __init__(self, path: Path, connection: Connection) -> None:
        self._path = path
        self._connection = connection
        self._saved: dict[str, int] = {}
        self._decided: dict[str, int] = {}

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            topic = self._connection.topics.ledger
            self._reader = resources.enter_context(
                TopicReader(self._connection, topic, from_end=True)
            )
            try:
                self._file = resources.enter_context(self._path.open("wb", buffering=0))
            except OSError as error:
                raise self._unwritable(error) from None
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def follow(self, session_id: str) -> None:
        self._saved.setdefault(session_id, 0)

    def expect(self, decision: Decision) -> None:
        session_id = decision.session_id
        if session_id in self._saved:
            self._decided[session_id] = max(self._decided.get(session_id, 0), decision.seq + 1)

    def save_new(self) -> None:
        while records := self._reader.poll(0):
            for record in records:
                self._save(decode_entry(record.value))

    def complete(self) -> None:
        for record in self._reader.read():
            self._save(decode_entry(record.value))
        # A session that began before this run has entries further back.
        if any(self._saved[session] < count for session, count in self._decided.items()):
            with LedgerReader(self._connection) as ledger:
                for entry in ledger.read():
                    self._save(entry)

    def _save(self, entry: Entry) -> None:
        header = entry.header
        if self._saved.get(header.session_id) == header.seq:
            self._saved[header.session_id] += 1
            try:
                self._file.write(entry_line(entry))
            except OSError as error:
                raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> HandrailError:
        return HandrailError(f"cannot write {self._path}: {error.strerror}")
