"""A worker's use of the sessions' keys: minting them, finding them, and destroying them.

- A key is acknowledged before anything that it seals is written.
- All of a session's entries are sealed with one key: that of its first sealed envelope.
- Keys are destroyed only once the erasure, and all before it, has been published. The entries' key
  goes first. So if that key is gone, there is nothing left to decide up to the erasure; and if it
  is there, so are the rest.
- A worker keeps a key that another destroys until it reaches the erasure itself.
"""

import os
from collections.abc import Callable

from cachetools import LRUCache

from handrail.ledger.key_ring import KeyRing, key_name, split_name
from handrail.ledger.sealing import SessionKey, new_key
from handrail.runtime.worker.ledger_copy import LedgerCopy
from handrail.runtime.worker.outbox import Outbox, OutgoingRecord

_MINTED_KEYS = 8_192


class WorkerKeys:
    def __init__(
        self,
        topic: str,
        ring: KeyRing,
        table: LedgerCopy,
        random_bytes: Callable[[int], bytes] = os.urandom,
    ) -> None:
        self.ring = ring
        self.loaded: set[int] = set()
        """The partitions whose keys have been read to the end."""
        self._topic, self._table, self._random_bytes = topic, table, random_bytes
        self._minted: LRUCache[tuple[Outbox, str], SessionKey] = LRUCache(_MINTED_KEYS)
        self._destroyed: LRUCache[str, None] = LRUCache(_MINTED_KEYS)

    def for_sealing(self, outbox: Outbox, partition: int, session_id: str) -> SessionKey:
        """A key that is on the topic, or that this outbox will put there first."""
        if partition in self.loaded and (known := self.ring.of_session(session_id)):
            return next(iter(known.values()))
        key = self._minted.get((outbox, session_id))
        if key is None:
            key = self._minted[outbox, session_id] = new_key(self._random_bytes)
            record = OutgoingRecord(
                key_name(session_id, key.id), self.ring.masters.wrap(key.secret)
            )
            outbox.put_first(self._topic, partition, record)
        return key

    def take(self, partition: int, name: bytes | None, stored: bytes | None) -> None:
        """Take in a record of the keys topic."""
        if partition not in self.loaded or (stored and split_name(name)[0] not in self._destroyed):
            self.ring.apply(partition, name, stored)

    def drop(self, partition: int) -> None:
        self.loaded.discard(partition)
        self.ring.drop(partition)

    def left_over(self, partition: int, before_offset: int) -> set[str]:
        """The sessions that were erased before this log offset, and yet have keys: one that a
        crash left unused, or one from a backup."""
        return {
            session_id
            for _, session_id, _, _ in self.ring.stored(partition)
            if (erasure := self._table.erasure_of(partition, session_id))
            and erasure.offset < before_offset
        }

    def destroy(self, outbox: Outbox, partition: int, session_id: str, *others: bytes) -> None:
        erasure = self._table.erasure_of(partition, session_id)
        assert erasure is not None
        known = self.ring.of_session(session_id)
        for key_id in sorted({*known, *others}, key=lambda each: (each != erasure.key_id, each)):
            name = key_name(session_id, key_id)
            outbox.put(self._topic, partition, OutgoingRecord(name, None))
            self.ring.apply(partition, name, None)
        self._destroyed[session_id] = None
        for place in [place for place in self._minted if place[1] == session_id]:
            del self._minted[place]
