"""Reading a topic from the outside: no group is joined, and no offset is committed."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from msgspec import Struct

from handrail.errors import HandrailError
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from handrail.kafka.topics import partition_for

T = TypeVar("T")

_ATTEMPT_SECONDS = 5
# Long enough for Kafka to replace a silent broker.
_CONNECT_SECONDS = 30
_STALL_SECONDS = 60
# A failover can give almost any error, so those that asking again cannot mend are the ones listed.
_LASTING_ERRORS = (
    KafkaError._AUTHENTICATION,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
)
_BATCH = 500
_SEEK_RECORDS = 2_000
"""A shorter gap between two wanted records is read through."""
_SETTINGS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    # The default would skip, without a word, records that expire while they are being read.
    "auto.offset.reset": "error",
    "check.crcs": True,
    "queued.max.messages.kbytes": 8_192,
    "fetch.queue.backoff.ms": 10,
    # A query for offsets waits behind a fetch, and the embedded broker waits a fetch out in full.
    "fetch.wait.max.ms": 25,
    "log_level": 0,
}


class ReadFailure(HandrailError):
    """A topic that cannot be read."""


class Record(Struct, frozen=True, gc=False):
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    timestamp: int


class TopicReader:
    """All of a topic's partitions, or only one: the one given, or the one that holds a session."""

    def __init__(
        self,
        connection: Connection,
        topic: str,
        session_id: str | None = None,
        *,
        partition: int | None = None,
        from_end: bool = False,
    ) -> None:
        self.topic = topic
        self.partition_count = 0
        self.cluster_id = ""
        self.starts: dict[int, int] = {}
        """The first offset that each partition being read still holds."""
        self._connection, self._session_id, self._from_end = connection, session_id, from_end
        self._partition = partition
        self._positions: dict[int, int] = {}
        self._fetched: deque[Record] = deque()
        self._last_error = ""

    def __enter__(self) -> Self:
        self._consumer = self._new_consumer(f"{self._connection.prefix}.reader")
        try:
            self._assign()
        except BaseException:
            self._consumer.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def read(self, partition: int | None = None) -> Iterator[Record]:
        """Every unread record that the topic holds now, and perhaps some that come meanwhile.

        Given a partition, it stops at that one's end, though it yields the others' records too.
        """
        wanted = self._positions if partition is None else [partition]
        yield from self._read_to({number: self.end_of(number) for number in wanted})

    def seek(self, positions: Mapping[int, int]) -> None:
        """Go on with only these partitions, from these offsets."""
        self._positions = dict(positions)
        self._fetched.clear()
        with self._explained():
            self._consumer.assign([TopicPartition(self.topic, *at) for at in positions.items()])

    def between(self, partition: int, start: int, end: int) -> Iterator[Record]:
        """The records from `start` and before `end`. Call `seek` before reading on."""
        if start < end:
            self.seek({partition: start})
            yield from (each for each in self._read_to({partition: end}) if each.offset < end)

    def at(self, partition: int, offsets: Sequence[int]) -> Iterator[Record]:
        """Those that compaction has left of the records at these ascending offsets."""
        first = 0
        for number, offset in enumerate(offsets, 1):
            if number == len(offsets) or offsets[number] - offset > _SEEK_RECORDS:
                wanted = set(offsets[first:number])
                run = self.between(partition, offsets[first], offset + 1)
                yield from (record for record in run if record.offset in wanted)
                first = number

    def _read_to(self, ends: Mapping[int, int]) -> Iterator[Record]:
        idle_seconds = 0.0
        while True:
            while self._fetched:
                yield self._fetched.popleft()
            if all(self._positions[number] >= end for number, end in ends.items()):
                return
            began = time.monotonic()
            self._fetch(0.25)
            idle_seconds = 0 if self._fetched else idle_seconds + time.monotonic() - began
            if idle_seconds > _STALL_SECONDS:
                raise self._failure(f"nothing came for {_STALL_SECONDS} s {self._last_error}")

    def poll(self, seconds: float) -> list[Record]:
        """The next records, as soon as there are any, or none after this long."""
        if not self._fetched:
            self._fetch(seconds)
        records = list(self._fetched)
        self._fetched.clear()
        return records

    def end_of(self, partition: int) -> int:
        """The offset that the partition's next record will get."""
        return self._bounds(partition)[1]

    def unread(self) -> int:
        """About how many records lie ahead."""
        return sum(self._bounds(partition)[1] - at for partition, at in self._positions.items())

    def committed_by(self, group: str) -> dict[int, int]:
        """The offsets that a consumer group has committed, for the partitions that have one."""
        places = [TopicPartition(self.topic, partition) for partition in self.starts]
        observer = self._new_consumer(group)

        def ask() -> list[TopicPartition]:
            found = observer.committed(places, 2 * _ATTEMPT_SECONDS)
            if failed := next((place.error for place in found if place.error), None):
                raise KafkaException(failed)
            return found

        try:
            found = self._persistently(ask, f"the coordinator of the group {group}")
        finally:
            observer.close()
        return {place.partition: place.offset for place in found if place.offset >= 0}

    def _new_consumer(self, group: str) -> Consumer:
        options = _SETTINGS | self._connection.librdkafka_options()
        with self._explained():
            return Consumer(options | {"group.id": group, "error_cb": self._note_error})

    def _assign(self) -> None:
        metadata = self._metadata()
        topic, self.cluster_id = metadata.topics[self.topic], metadata.cluster_id or ""
        if topic.error is not None:
            raise self._failure(f"{topic.error.str()}; check --prefix")
        self.partition_count = count = len(topic.partitions)
        only = (
            self._partition if self._session_id is None else partition_for(self._session_id, count)
        )
        for partition in range(count) if only is None else [only]:
            self.starts[partition], end = self._bounds(partition)
            self._positions[partition] = end if self._from_end else self.starts[partition]
        self.seek(self._positions)

    def _metadata(self) -> Any:
        with suppress(KafkaException):
            return self._consumer.list_topics(self.topic, 1)
        # This raises with the cause, such as a refused login, unless Kafka is only slow.
        Cluster(self._connection)
        with self._explained():
            return self._consumer.list_topics(self.topic, _CONNECT_SECONDS)

    def _bounds(self, partition: int) -> tuple[int, int]:
        place = TopicPartition(self.topic, partition)
        return self._persistently(
            lambda: self._consumer.get_watermark_offsets(place, _ATTEMPT_SECONDS),
            f"partition {partition}",
        )

    def _persistently(self, ask: Callable[[], T | None], whom: str) -> T:
        """Asks again while the broker that should answer is silent, or is being replaced."""
        deadline = time.monotonic() + _STALL_SECONDS
        while time.monotonic() < deadline:
            with self._explained():
                try:
                    answer = ask()
                except KafkaException as error:
                    if error.args[0].code() in _LASTING_ERRORS:
                        raise
                    self._last_error = error.args[0].str()
                    time.sleep(0.2)
                    continue
            if answer is not None:
                return answer
        raise self._failure(f"{whom} did not answer {self._last_error}".strip())

    def _fetch(self, seconds: float) -> None:
        # consume() would wait for a whole batch.
        first = self._consumer.poll(seconds)
        if first is None:
            return
        for message in (first, *self._consumer.consume(_BATCH, 0)):
            error, partition, offset = message.error(), message.partition(), message.offset()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise self._failure(error.str())
            assert partition is not None and offset is not None
            # An end of partition carries the next offset, which also steps over commit markers.
            self._positions[partition] = offset + (error is None)
            if error is None:
                value, timestamp = message.value() or b"", message.timestamp()[1]
                self._fetched.append(Record(partition, offset, message.key(), value, timestamp))

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self._failure(self._last_error or error.args[0].str()) from None

    def _failure(self, cause: str) -> ReadFailure:
        return ReadFailure(f"cannot read {self.topic} at {self._connection.brokers}: {cause}")
