"""The keys topic, as those outside a worker use it: to read sealed records, and to rotate keys."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing

from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader
from handrail.kafka.writing import TopicWriter
from handrail.ledger.key_ring import KeyRing, key_name, split_name
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.sealing import SessionKey

_POLL_SECONDS = 0.01
_POLLS = 5


class TopicKeys:
    """Reads the keys topic when a key is first wanted, and on from there when one is missing."""

    def __init__(self, connection: Connection, session_id: str | None = None) -> None:
        self._connection, self._session_id = connection, session_id
        self._resources = ExitStack()
        self._opened: tuple[TopicReader, KeyRing] | None = None
        self._known_before: dict[int, int] = {}

    def key_for(
        self, session_id: str, key_id: bytes, record: Record, end_of: Callable[[int], int]
    ) -> SessionKey | None:
        """The key that sealed `record`, or None if it has been destroyed.

        A key is written before anything that it seals. So once the keys have been read after the
        record's own topic ended at `end_of(partition)`, one that is missing before there is gone.
        """
        reader, ring = self._open()
        partition = record.partition
        key = ring.get(session_id, key_id)
        if key is not None or record.offset < self._known_before.get(partition, 0):
            return key
        # On a live topic it is usually on its way, and asking for offsets would take longer.
        for _ in range(_POLLS):
            self._apply(reader.poll(_POLL_SECONDS))
            if key := ring.get(session_id, key_id):
                return key
        self._known_before[partition] = end_of(partition)
        self._apply(reader.read(partition))
        return ring.get(session_id, key_id)

    def current(self) -> KeyRing:
        """The ring, with all that the topic holds now."""
        reader, ring = self._open()
        self._apply(reader.read())
        return ring

    def close(self) -> None:
        self._resources.close()

    def _open(self) -> tuple[TopicReader, KeyRing]:
        if self._opened is None:
            connection = self._connection
            masters = MasterKeys.load(connection.master_key_file)
            ring = self._resources.enter_context(closing(KeyRing(masters)))
            reader = TopicReader(connection, connection.topics.keys, self._session_id)
            self._opened = self._resources.enter_context(reader), ring
            # To the end, since a key may be followed by the record that destroys it.
            self._apply(reader.read())
        return self._opened

    def _apply(self, records: Iterable[Record]) -> None:
        assert self._opened is not None
        for record in records:
            if self._session_id in (None, split_name(record.key)[0]):
                self._opened[1].apply(record.partition, record.key, record.value)


def wait_until_destroyed(connection: Connection, session_id: str, seconds: float = 60) -> None:
    """Return once the topic has no key of this session. Raises HandrailError after that long."""
    deadline = time.monotonic() + seconds
    with closing(TopicKeys(connection, session_id)) as keys:
        while next(keys.current().stored(), None):
            if time.monotonic() > deadline:
                raise HandrailError(
                    f"the erasure is on record, but after {seconds:g} s no worker has destroyed "
                    "the session's keys; one will as soon as it runs"
                )
            time.sleep(0.05)


def rewrap(connection: Connection) -> int:
    """Store every key under the first master key, and return how many that changed."""
    topic, changed = connection.topics.keys, 0
    with (
        closing(KeyRing(MasterKeys.load(connection.master_key_file))) as ring,
        TopicReader(connection, topic) as reader,
        TopicWriter(connection) as writer,
    ):
        for record in reader.read():
            ring.apply(record.partition, record.key, record.value)
        masters = ring.masters
        for partition, session_id, key_id, stored in ring.stored():
            if not masters.is_current(stored):
                rewrapped = masters.wrap(masters.unwrap(stored))
                writer.write(topic, partition, key_name(session_id, key_id), rewrapped)
                changed += 1
        writer.flush()
        # A key that was destroyed meanwhile may have been written back. A worker would notice too.
        for record in reader.read():
            if not record.value:
                writer.write(topic, record.partition, record.key, None)
    return changed
