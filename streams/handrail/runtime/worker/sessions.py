"""Sessions' state, rebuilt from the ledger table and kept in a bounded cache.

The table may be ahead of the log, or hold entries that the broker never acknowledged. So a session
is rebuilt only from the entries that earlier offsets caused, and the rest are decided again.
"""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Protocol

from handrail.core.entries import Entry
from handrail.core.session import Session
from handrail.ledger.codecs import decode_entry
from handrail.ledger.records import ledger_key

# A session's memory, as measured once the detector has read its texts.
_SESSION_BYTES = 8_000
_BYTES_AN_ENTRY_BYTE = 32


class Ledger(Protocol):
    def read(self, partition: int, key: bytes) -> bytes | None: ...

    def append(self, partition: int, key: bytes, value: bytes) -> None:
        """Store an entry, and put it in the guard's outbox."""

    def entries_held(self, partition: int) -> int: ...

    def set_entries_held(self, partition: int, count: int) -> None: ...


@dataclass(slots=True)
class Cached:
    partition: int
    session: Session
    size_bytes: int = 0
    table_is_ahead: bool = False


class Sessions:
    def __init__(self, ledger: Ledger, capacity_bytes: int) -> None:
        self._ledger = ledger
        self._capacity_bytes = capacity_bytes
        self._cache: OrderedDict[str, Cached] = OrderedDict()
        self._size_bytes = 0

    def before(self, partition: int, session_id: str, offset: int) -> Cached:
        """The session as it stood before this log offset, which is the guard's next."""
        if cached := self._cache.get(session_id):
            self._cache.move_to_end(session_id)
            return cached
        cached = self._cache[session_id] = Cached(partition, Session(session_id))
        size_bytes = 0
        for entry, value in self.stored(partition, session_id, 0):
            if entry.header.offset >= offset:
                cached.table_is_ahead = True
                break
            cached.session.evolve(entry)
            size_bytes += len(value)
        self._charge(cached, _SESSION_BYTES + size_bytes * _BYTES_AN_ENTRY_BYTE)
        return cached

    def stored(self, partition: int, session_id: str, seq: int) -> Iterator[tuple[Entry, bytes]]:
        for number in count(seq):
            value = self._ledger.read(partition, ledger_key(session_id, number))
            if value is None:
                return
            yield decode_entry(value), value

    def grow(self, cached: Cached, entry_bytes: int) -> None:
        self._charge(cached, entry_bytes * _BYTES_AN_ENTRY_BYTE)

    def _charge(self, cached: Cached, size_bytes: int) -> None:
        # If one session could fill the cache, any other's event would drive it out, and the
        # costliest session would be rebuilt for each of its own.
        size_bytes = min(size_bytes, self._capacity_bytes // 3 - cached.size_bytes)
        cached.size_bytes += size_bytes
        self._size_bytes += size_bytes
        while self._size_bytes >= self._capacity_bytes and len(self._cache) > 1:
            self.forget(next(iter(self._cache)))

    def forget(self, session_id: str) -> None:
        self._size_bytes -= self._cache.pop(session_id).size_bytes

    def forget_partition(self, partition: int) -> None:
        for session_id, cached in list(self._cache.items()):
            if cached.partition == partition:
                self.forget(session_id)
