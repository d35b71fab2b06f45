"""The order of writes and commits (G2). Free of Faust and Kafka, so the simulator runs it as it is.

An agent never sends. It puts records in its outbox, and notes how far it has read. `flush` then
keeps the order: entries, then what follows from them, and only then the offset.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

Headers = Sequence[tuple[str, bytes]]
Destination = tuple[str, int]


class OutgoingRecord(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Written(NamedTuple):
    """A run of records that the broker has acknowledged, at consecutive offsets."""

    partition: int
    first_offset: int
    records: int


Send = Callable[[Mapping[Destination, Sequence[OutgoingRecord]]], Awaitable[Sequence[Written]]]


class Progress:
    """How much of one partition is finished, during one assignment.

    A new assignment makes a new one, so work that ends late cannot move the new owner's offset.
    """

    def __init__(self, start: int, readers: Iterable[str]) -> None:
        self.start = start
        self.assigned = True
        self._finished = dict.fromkeys(readers, start)
        self._open: Counter[int] = Counter()

    def finish(self, reader: str, next_offset: int) -> None:
        self._finished[reader] = next_offset

    def open(self, offset: int) -> None:
        """Hold the commit at a question that its reader will go past before it is answered."""
        self._open[offset] += 1

    def close(self, offset: int) -> None:
        self._open[offset] -= 1
        if not self._open[offset]:
            del self._open[offset]

    @property
    def committable(self) -> int:
        return min((*self._finished.values(), *self._open))


class Outbox:
    def __init__(
        self, send: Send, on_entries_written: Callable[[Written], Awaitable[None]] | None = None
    ):
        self._send = send
        self._on_entries_written = on_entries_written
        self._empty()

    def _empty(self) -> None:
        self._entries: defaultdict[Destination, list[OutgoingRecord]] = defaultdict(list)
        self._others: defaultdict[Destination, list[OutgoingRecord]] = defaultdict(list)
        self._afterwards: list[Callable[[], None]] = []
        self.size_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._entries or self._others or self._afterwards)

    def put_first(self, topic: str, partition: int, record: OutgoingRecord) -> None:
        """For an entry or a key, which must be stored before what rests on it is sent."""
        self._entries[topic, partition].append(record)
        self.size_bytes += len(record.value or b"")

    def put(self, topic: str, partition: int, record: OutgoingRecord) -> None:
        self._others[topic, partition].append(record)
        self.size_bytes += len(record.value or b"")

    def afterwards(self, action: Callable[[], None]) -> None:
        """Run `action` once the broker has acknowledged all that has been put so far."""
        self._afterwards.append(action)

    async def flush(self) -> None:
        """Write what waits. Flushes must not overlap, and a failure must end the process."""
        entries, others, afterwards = self._entries, self._others, self._afterwards
        self._empty()
        # 1. Entries and keys. A decision needs its entry to be verified, and an envelope its key.
        if entries:
            for written in await self._send(entries):
                if self._on_entries_written:
                    await self._on_entries_written(written)
        # 2. Decisions, questions, envelopes and dead letters.
        if others:
            await self._send(others)
        # 3. Only now may the offsets that caused them be committed.
        for action in afterwards:
            action()
