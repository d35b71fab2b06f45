"""Sessions' state, rebuilt from the ledger table and kept in a bounded cache.

The table may be ahead of the log, or hold entries that the broker never acknowledged. So a session
is rebuilt only from the entries that earlier offsets caused, and the rest are decided again.
"""

from collections.abc import Iterator
from itertools import count

from handrail.core.entries import Entry
from handrail.core.session import Session
from handrail.ledger.codecs import decode_entry
from handrail.ledger.records import ledger_key
from handrail.runtime.session_cache import CachedSession, session_cache
from handrail.runtime.worker.ledger_copy import LedgerCopy


class SessionStates:
    def __init__(self, table: LedgerCopy, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self._table = table
        self._cache = session_cache(capacity_bytes)

    def before(self, partition: int, session_id: str, offset: int) -> CachedSession:
        """The session as it stood before this log offset, which is its next."""
        cached = self._cache.get(session_id)
        if cached is None:
            cached = self._cache[session_id] = self.rebuilt(partition, session_id, offset)
        return cached

    def rebuilt(self, partition: int, session_id: str, offset: int) -> CachedSession:
        cached = CachedSession(Session(session_id), partition)
        for entry in self.stored(partition, session_id, 0):
            if entry.header.offset >= offset:
                cached.table_is_ahead = True
                break
            cached.session.evolve(entry)
            cached.count([entry])
        return cached

    def stored(self, partition: int, session_id: str, seq: int) -> Iterator[Entry]:
        for number in count(seq):
            value = self._table.read(partition, ledger_key(session_id, number))
            if value is None:
                return
            yield decode_entry(value)

    def keep(self, cached: CachedSession) -> None:
        """Call this whenever a session has grown."""
        self._cache[cached.session.id] = cached

    def forget(self, session_id: str) -> None:
        self._cache.pop(session_id, None)

    def forget_partition(self, partition: int) -> None:
        for session_id, cached in list(self._cache.items()):
            if cached.partition == partition:
                self.forget(session_id)
