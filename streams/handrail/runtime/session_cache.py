"""Recent sessions' state, bounded by the memory that it takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from sys import getsizeof

from cachetools import LRUCache

from handrail.core.entries import Entry
from handrail.core.session import SessionState
from handrail.ledger.sealing import SessionKey

# What is held beside the entries' texts. tests/runtime/test_session_cache.py measures both.
_SESSION_BYTES = 4_000
_ENTRY_BYTES = 2_500
_LINK_BYTES = 200


@dataclass(slots=True)
class CachedSession:
    session: SessionState
    partition: int = 0
    table_is_ahead: bool = False
    """The table may hold entries of envelopes that the guard has yet to read."""
    key: SessionKey | None = None
    """What its entries are sealed with."""
    size_bytes: int = _SESSION_BYTES

    def sealed_with(self, entry: Entry, key: SessionKey | None) -> None:
        """The first key serves to the end. After an archive entry, that one may not be known."""
        self.key = None if entry.is_archival else self.key or key

    def count(self, entries: Iterable[Entry]) -> None:
        """Add the size of entries that the session has taken in."""
        for entry in entries:
            texts = sum(map(getsizeof, entry.content.values()))
            self.size_bytes += _ENTRY_BYTES + _LINK_BYTES * len(entry.header.parents) + texts


def session_cache(capacity_bytes: int) -> LRUCache[str, CachedSession]:
    """Store a session again after it has grown. One that is too large has the cache to itself."""

    def size_of(cached: CachedSession) -> int:
        return min(cached.size_bytes + cached.session.history.size_bytes, capacity_bytes)

    return LRUCache(capacity_bytes, size_of)
