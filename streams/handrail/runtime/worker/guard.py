"""The guard: the fold over each session's log, with its entries, decisions and questions."""

import logging
from collections.abc import Callable
from itertools import takewhile

from handrail.analysis import Analyser
from handrail.core.entries import Entry
from handrail.core.envelopes import Envelope
from handrail.core.fold import step
from handrail.core.policy import Policy
from handrail.core.questions import questions_of
from handrail.core.session import Session
from handrail.errors import HandrailError
from handrail.ledger.codecs import encode_entry
from handrail.ledger.dead_letters import refused
from handrail.ledger.records import ledger_key
from handrail.runtime.worker.outbox import Outbox, Send, Written
from handrail.runtime.worker.routes import Routes
from handrail.runtime.worker.sessions import Ledger, Sessions

log = logging.getLogger(__name__)

Encoded = list[tuple[Entry, bytes]]


class Guard:
    def __init__(self, routes: Routes, send: Send, ledger: Ledger, sessions: Sessions) -> None:
        self.outbox = Outbox(send, self._on_entries_written)
        self.listeners: list[Callable[[Entry], None]] = []
        self._routes = routes
        self._ledger = ledger
        self._analyse = Analyser()
        self._sessions = sessions
        self._next_offsets: dict[int, int] = {}

    def begin(self, partition: int, offset: int) -> None:
        """Go on from a committed offset. Anywhere but where it stopped, its cache is wrong."""
        if self._next_offsets.get(partition) != offset:
            self._sessions.forget_partition(partition)
        self._next_offsets[partition] = offset

    def session(self, partition: int, session_id: str) -> Session:
        """A session as far as the guard has read."""
        return self._sessions.before(partition, session_id, self._next_offsets[partition]).session

    def take(self, partition: int, offset: int, envelope: Envelope, policy: Policy) -> None:
        self._expect(partition, offset)
        cached = self._sessions.before(partition, envelope.body.session_id, offset)
        session, seq = cached.session, cached.session.seq
        result = step(session, envelope, offset, policy, self._analyse)
        written = [(entry, encode_entry(entry)) for entry in result.entries]
        self._sessions.grow(cached, sum([len(value) for _, value in written]))
        if cached.table_is_ahead:
            stored = self._stored_for(partition, session.id, seq, offset)
            if stored is None:
                cached.table_is_ahead = False
            elif not self._agree(partition, session.id, seq, stored, written):
                # An entry is never written differently. An older engine's answer stands (G5).
                log.warning("kept stored entries", extra={"facts": {"offset": offset}})
                self._sessions.forget(session.id)
                written = stored
        for entry, value in written:
            self._publish(partition, entry, value)
        if result.repeated:
            self._routes.decision(self.outbox, result.repeated)
        if result.refused:
            self._routes.dead_letter(self.outbox, refused(envelope, result.refused))

    def _expect(self, partition: int, offset: int) -> None:
        if offset != self._next_offsets[partition]:
            raise HandrailError(
                f"{self._routes.topics.log} partition {partition} went from offset "
                f"{self._next_offsets[partition] - 1} to {offset}: the log must never be "
                "compacted, deleted from or written in a transaction"
            )
        self._next_offsets[partition] = offset + 1

    def _stored_for(self, partition: int, session_id: str, seq: int, offset: int) -> Encoded | None:
        """What the table already has for this offset; None if it has nothing from `seq` on."""
        if self._ledger.read(partition, ledger_key(session_id, seq)) is None:
            return None
        stored = self._sessions.stored(partition, session_id, seq)
        return list(takewhile(lambda pair: pair[0].header.offset == offset, stored))

    def _agree(
        self, partition: int, session_id: str, seq: int, stored: Encoded, decided: Encoded
    ) -> bool:
        """A crash may have cut the stored entries short, but then nothing follows them."""
        following = self._ledger.read(partition, ledger_key(session_id, seq + len(stored)))
        expected = decided if following else decided[: len(stored)]
        return [value for _, value in stored] == [value for _, value in expected]

    def _publish(self, partition: int, entry: Entry, value: bytes) -> None:
        header = entry.header
        self._ledger.append(partition, ledger_key(header.session_id, header.seq), value)
        self._routes.decision(self.outbox, entry)
        for question in questions_of(entry):
            self._routes.question(self.outbox, question)
        for listener in self.listeners:
            listener(entry)

    def _on_entries_written(self, written: Written) -> None:
        # After a gap, another worker has written records that this table has not read.
        if written.first_offset == self._ledger.entries_held(written.partition):
            self._ledger.set_entries_held(written.partition, written.first_offset + written.records)
