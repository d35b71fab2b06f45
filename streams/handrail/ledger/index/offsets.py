"""Reading some sessions' records, and passing over the others'.

The index says only where to look. The records come from the brokers, in their order, and with them
every record that is no one session's, such as an engine marker. So whoever reads them makes the
same checks as on the whole partition, and a key that has been destroyed is not found.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader
from handrail.ledger.avro import HEADER_BYTES
from handrail.ledger.index.database import (
    IndexUnusable,
    catch_up,
    open_index,
    progress_of,
    transaction,
)
from handrail.ledger.key_ring import KeyRing, split_name
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.retained import note_key, split_ledger_key
from handrail.ledger.sealing import SessionKey
from handrail.ledger.session_keys import TopicKeys

SHARED = ""
"""In place of a session, for a record that every reader must see."""

_POLLED = 500
_NOTE_PREFIX = note_key("")


class Selection(NamedTuple):
    """The sessions to read from their start. Of the others, only what is new is read."""

    sessions: Collection[str]
    new_from: Mapping[int, int] | None = None
    """By partition of the ledger topic. The default is where it ends now."""


def owner_of_entry(record: Record) -> str:
    """The session that both the key and the value name. The value is not decoded."""
    session_id, _ = split_ledger_key(record.key) or (SHARED, 0)
    # The session's ID follows `format` and `engine`, which take a byte each.
    return session_id if record.value.startswith(_in_avro(session_id), HEADER_BYTES + 2) else SHARED


def owner_of_retained(record: Record) -> str:
    key = record.key or b""
    if key.startswith(_NOTE_PREFIX):
        return key.removeprefix(_NOTE_PREFIX).decode(errors="replace")
    return (split_ledger_key(key) or (SHARED, 0))[0]


@lru_cache(4_096)
def _in_avro(text: str) -> bytes:
    data = text.encode()
    high, low = divmod(2 * len(data), 0x80)
    return bytes([low | 0x80, high & 0xFF] if high else [low]) + data


class _Offsets(NamedTuple):
    name: str
    owner_of: Callable[[Record], str]

    def add(self, database: sqlite3.Connection, records: Sequence[Record]) -> None:
        rows = [(self.name, each.partition, self.owner_of(each), each.offset) for each in records]
        database.executemany("INSERT OR IGNORE INTO offsets VALUES (?, ?, ?, ?)", rows)

    def clear(self, database: sqlite3.Connection, partition: int) -> None:
        query = "DELETE FROM offsets WHERE name = ? AND partition = ?"
        database.execute(query, (self.name, partition))


class SelectiveReader(TopicReader):
    """Gives the selected sessions' records, and then every record that is newer than the index.

    Without an index, that is every record.
    """

    def __init__(
        self, connection: Connection, topic: str, session_id: str | None, selection: Selection
    ) -> None:
        super().__init__(connection, topic, session_id)
        topics = connection.topics
        self._table = {
            topics.ledger: _Offsets("ledger", owner_of_entry),
            topics.keys: _Offsets("keys", lambda record: split_name(record.key)[0]),
            topics.retained: _Offsets("retained", owner_of_retained),
        }[topic]
        self._selection = selection
        self._new_from = selection.new_from if topic == topics.ledger else None
        self._selected: Iterator[Record] = self._read_selected()

    def read(self, partition: int | None = None) -> Iterator[Record]:
        # Not `yield from`, which would end the selection if this reading were given up.
        while record := next(self._selected, None):
            yield record
        yield from super().read(partition)

    def poll(self, seconds: float) -> list[Record]:
        return list(islice(self._selected, _POLLED)) or super().poll(seconds)

    def _read_selected(self) -> Iterator[Record]:
        positions = dict(self.starts)
        for partition, start in self.starts.items():
            offsets: list[int] = []
            with suppress(IndexUnusable):
                offsets, reached = self._look_up(partition)
                positions[partition] = max(start, reached)
            yield from self.at(partition, offsets)
        self.seek(positions)

    def _look_up(self, partition: int) -> tuple[list[int], int]:
        name, start = self._table.name, self.starts[partition]
        query = (
            "SELECT offset FROM offsets WHERE name = ? AND partition = ? AND session = ? "
            "AND offset >= ? AND offset < ?"
        )
        with open_index(self._connection, self.cluster_id) as database:
            catch_up(database, self._table, self, partition)
            if name == "ledger":
                _drop_trimmed(database, partition, start)
            with transaction(database, writing=False):
                reached, _ = progress_of(database, name, partition)
                if self._new_from is not None:
                    reached = min(reached, self._new_from.get(partition, 0))
                return sorted(
                    row[0]
                    for owner in {SHARED, *self._selection.sessions}
                    for row in database.execute(query, (name, partition, owner, start, reached))
                ), reached


def _drop_trimmed(database: sqlite3.Connection, partition: int, start: int) -> None:
    known = database.execute("SELECT start FROM partitions WHERE partition = ?", (partition,))
    if start != (known.fetchone() or (0,))[0]:
        with transaction(database):
            query = "DELETE FROM offsets WHERE name = 'ledger' AND partition = ? AND offset < ?"
            database.execute(query, (partition, start))
            note_partition(database, partition, "start", start)


def note_partition(database: sqlite3.Connection, partition: int, column: str, value: int) -> None:
    database.execute(
        f"INSERT INTO partitions (partition, {column}) VALUES (?, ?) "
        f"ON CONFLICT DO UPDATE SET {column} = excluded.{column}",
        (partition, value),
    )


class SelectedKeys(TopicKeys):
    """The selected sessions' keys and the new ones. Any other is looked up when it is wanted."""

    def __init__(
        self, connection: Connection, session_id: str | None, selection: Selection
    ) -> None:
        super().__init__(connection, session_id)
        self._selection, self._looked_up = selection, set(selection.sessions)

    def key_for(
        self, session_id: str, key_id: bytes, record: Record, end_of: Callable[[int], int]
    ) -> SessionKey | None:
        key = super().key_for(session_id, key_id, record, end_of)
        if key is None and session_id not in self._looked_up:
            self._looked_up.add(session_id)
            topic, one = self._connection.topics.keys, Selection([session_id])
            with SelectiveReader(self._connection, topic, session_id, one) as reader:
                self._apply(r for r in reader.read() if split_name(r.key)[0] == session_id)
            key = self._open()[1].get(session_id, key_id)
        return key

    def _open(self) -> tuple[TopicReader, KeyRing]:
        if self._opened is None:
            connection, keep = self._connection, self._resources.enter_context
            ring = keep(closing(KeyRing(MasterKeys.load(connection.master_key_file))))
            topic = connection.topics.keys
            reader = keep(SelectiveReader(connection, topic, self._session_id, self._selection))
            self._opened = reader, ring
            self._apply(reader.read())
        return self._opened
