"""Sessions' state, rebuilt from the ledger table and kept in a bounded cache.

The table may be ahead of the log, or hold entries that the broker never acknowledged. So a session
is rebuilt only from the entries that earlier offsets caused, and the rest are decided again.
"""

from collections.abc import Iterator
from itertools import count

from handrail.core.entries import Entry, Header
from handrail.core.session import SessionState
from handrail.errors import HandrailError
from handrail.ledger.codecs import StoredEntry, decode_stored_entry
from handrail.ledger.key_ring import KeyRing
from handrail.ledger.retained import ArchiveNote, ledger_key
from handrail.ledger.sealing import SessionKey, unseal_entry
from handrail.runtime.session_cache import CachedSession, session_cache
from handrail.runtime.worker.ledger_copy import LedgerCopy


class AlreadyPublished(Exception):
    """The session was erased or archived further on in the log, after all before was published."""


class SessionStates:
    def __init__(self, table: LedgerCopy, ring: KeyRing, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self._table, self._ring = table, ring
        self._cache = session_cache(capacity_bytes)

    def before(self, partition: int, session_id: str, offset: int) -> CachedSession:
        """The session as it stood before this log offset, which is its next.

        Raises AlreadyPublished.
        """
        cached = self._cache.get(session_id)
        if cached is None:
            cached = self._cache[session_id] = self.rebuilt(partition, session_id, offset)
        return cached

    def rebuilt(self, partition: int, session_id: str, offset: int) -> CachedSession:
        erasure = self._table.erasure_of(partition, session_id)
        erased = erasure is not None and erasure.offset < offset
        if erasure and not erased and self._ring.get(session_id, erasure.key_id) is None:
            raise AlreadyPublished
        archived = self._table.archived(partition, session_id)
        if archived and archived.offset >= offset:
            raise AlreadyPublished
        cached, entries = CachedSession(SessionState(session_id), partition), []
        for stored in self._rows_from_the_start(partition, session_id, archived):
            if stored.header.offset >= offset:
                cached.table_is_ahead = True
                break
            key = None if erased else self._key_of(stored)
            entries.append(unseal_entry(stored, key))
            cached.sealed_with(entries[-1], key)
        cached.session = (SessionState.after_archive if archived else SessionState)(
            session_id, entries
        )
        cached.count(entries)
        return cached

    def entry(self, partition: int, session_id: str, seq: int) -> Entry | None:
        """None if the table lacks it, or its key is gone."""
        stored = next(self._rows(partition, session_id, seq), None)
        entry = stored and unseal_entry(stored, self._ring.get(session_id, stored.key_id))
        return entry if entry and entry.content else None

    def caused_by(self, cached: CachedSession, offset: int) -> tuple[list[Entry], Header | None]:
        """The stored entries that this offset caused, and the header of the one after them."""
        caused: list[Entry] = []
        for stored in self._rows(cached.partition, cached.session.id, cached.session.seq):
            if stored.header.offset != offset:
                return caused, stored.header
            caused.append(unseal_entry(stored, self._key_of(stored)))
        return caused, None

    def key(self, session_id: str, key_id: bytes) -> SessionKey:
        key = self._ring.get(session_id, key_id)
        if key is None:
            raise HandrailError(
                f"the keys topic lacks the key {key_id.hex()}, and no erasure of its session is "
                "on record; if this recurs after a restart, restore that topic from a backup"
            )
        return key

    def _key_of(self, stored: StoredEntry) -> SessionKey | None:
        return self.key(stored.header.session_id, stored.key_id) if stored.ciphertext else None

    def _rows_from_the_start(
        self, partition: int, session_id: str, archived: ArchiveNote | None
    ) -> Iterator[StoredEntry]:
        for seq in archived.kept if archived else ():
            yield next(self._rows(partition, session_id, seq))
        yield from self._rows(partition, session_id, (archived and archived.seq) or 0)

    def _rows(self, partition: int, session_id: str, seq: int) -> Iterator[StoredEntry]:
        for number in count(seq):
            value = self._table.read(partition, ledger_key(session_id, number))
            if value is None:
                return
            yield decode_stored_entry(value)

    def keep(self, cached: CachedSession) -> None:
        """Call this whenever a session has grown."""
        self._cache[cached.session.id] = cached

    def forget(self, session_id: str) -> None:
        self._cache.pop(session_id, None)

    def forget_partition(self, partition: int) -> None:
        for session_id, cached in list(self._cache.items()):
            if cached.partition == partition:
                self.forget(session_id)
