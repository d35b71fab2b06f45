"""The entries of recently active sessions, so that opening one does not read a Kafka partition."""

from collections.abc import Iterable
from sys import getsizeof

from cachetools import LRUCache

from handrail.core.entries import Entry

KEPT_BYTES = 128 * 2**20


class EntryCache:
    """Holds only sessions that it has seen from their start."""

    def __init__(self, kept_bytes: int = KEPT_BYTES) -> None:
        self._sessions: LRUCache[str, tuple[list[Entry], int]] = LRUCache(
            kept_bytes, getsizeof=lambda kept: kept[1]
        )

    def add(self, entry: Entry) -> None:
        session_id, seq = entry.header.session_id, entry.header.seq
        entries, size = self._sessions.get(session_id) or ([], 0)
        if entry.is_erasure and not any(kept.is_erasure for kept in entries):
            entries[:] = [kept.without_content() for kept in entries]
        if seq > entries[-1].header.seq if entries else seq == 0:
            entries.append(entry)
            self._keep(session_id, entries, size + _size_bytes(entry))

    def put(self, session_id: str, entries: Iterable[Entry]) -> None:
        entries = list(entries)
        # A store is erased a moment after its erasure entry is written.
        erased = next((number for number, entry in enumerate(entries) if entry.is_erasure), 0)
        entries[:erased] = [entry.without_content() for entry in entries[:erased]]
        self._keep(session_id, entries, sum(map(_size_bytes, entries)))

    def get(self, session_id: str) -> list[Entry]:
        entries, _ = self._sessions.get(session_id) or ([], 0)
        return entries[:]

    def _keep(self, session_id: str, entries: list[Entry], size: int) -> None:
        self._sessions.pop(session_id, None)
        if size <= self._sessions.maxsize:
            self._sessions[session_id] = (entries, size)


def _size_bytes(entry: Entry) -> int:
    header = entry.header
    parts = (
        *(entry, entry.hash, entry.salt, entry.content, *entry.content.values()),
        *(header, header.session_id, header.event_id, header.previous, header.policy),
        *(header.digests, *header.digests.values()),
        *(part for link in header.parents for part in (link, link.id, link.hash)),
    )
    return sum(map(getsizeof, parts))
