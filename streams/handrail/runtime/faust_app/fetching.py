"""The consumer's thread: it keeps the group's heartbeat going, and fetches for the agents.

Every partition is paused from its assignment until `read` names its offset, so nothing is fetched
that could be dropped. Agents get a batch of records at a time, as Faust's cost is by the message.

Each event is fetched twice, from its input topic and from the log, and a fetch costs by the
partitions that it names. So the log is read by a second client, which is no member of the group.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, OffsetAndMetadata, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread

from handrail.errors import HandrailError
from handrail.kafka.failover import new_consumer
from handrail.runtime.worker import metrics
from handrail.runtime.worker.halt import or_halt
from handrail.runtime.worker.outbox import Progress

log = logging.getLogger("handrail.worker")
T = TypeVar("T")

BACKLOG_BYTES = 1 << 20
STALE_LEADER_SECONDS = 20
_STALE_LEADER_PAUSE_SECONDS = 0.25
# A small record costs more to decide than its size suggests.
_RECORD_OVERHEAD_BYTES = 500
_MOCK_SYNC_DELAY_SECONDS = 0.5


class FetchBacklog:
    """What is fetched and not yet handled. Each count has one writer, so threads need no lock."""

    def __init__(self, downstream: "FetchBacklog | None" = None) -> None:
        self.fetched_bytes = 0
        self.handled_bytes = 0
        self._downstream = downstream

    @property
    def full(self) -> bool:
        if self.fetched_bytes - self.handled_bytes > BACKLOG_BYTES:
            return True
        return self._downstream is not None and self._downstream.full


class PartitionCursor:
    """One partition, as read during one assignment."""

    def __init__(
        self,
        partition: TopicPartition,
        start: int,
        readers: Sequence[str],
        *,
        generation: int,
        backlog: FetchBacklog,
        deliver: "Callable[[RecordBatch], None]",
        expires: bool = False,
        on_trimmed: Callable[[], None] | None = None,
    ) -> None:
        self.partition = partition
        self.generation = generation
        self.backlog = backlog
        self.deliver = deliver
        self.expires = expires
        self.on_trimmed = on_trimmed
        """Called if the records that are next have been deleted. Nothing more is then fetched."""
        self.progress = Progress(start, readers)
        self.fetched_to = start
        self.waited_seconds = 0.0
        """For a leader that has `fetched_to`."""
        self.paused = False
        """Set by an agent that has no room for more of this partition."""
        self.delivered_to = dict.fromkeys(readers, start)


@dataclass(frozen=True, slots=True)
class RecordBatch:
    """Records of one partition, in order. `follows` is where the batch before it ended."""

    cursor: PartitionCursor
    follows: int
    records: Sequence[ConsumerRecord]
    size_bytes: int


class FetchThread(AIOKafkaConsumerThread):
    def __init__(
        self,
        consumer: Any,
        options: dict[str, Any],
        *,
        log_topic: str,
        embedded: bool,
        **service: Any,
    ) -> None:
        super().__init__(consumer, **service)
        self._options = options
        self._log_topic = log_topic
        self._embedded = embedded
        self._cursors: dict[TopicPartition, PartitionCursor] = {}
        self._throttled: set[TopicPartition] = set()

    @property
    def kafka(self) -> AIOKafkaConsumer:
        return self._ensure_consumer()

    def client_for(self, partition: TopicPartition) -> AIOKafkaConsumer:
        return self._log_client if partition.topic == self._log_topic else self.kafka

    async def inside(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` in this thread. Unlike Faust's `call_thread`, it can be cancelled."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread_loop))

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> AIOKafkaConsumer:
        assignor: Any = self.app.assignor
        if self._embedded:
            assignor.assign = _after_the_followers(assignor.assign)
        return self._new_client(group_id=self.app.conf.id, partition_assignment_strategy=[assignor])

    def _new_client(self, **membership: Any) -> AIOKafkaConsumer:
        return new_consumer(
            **self._options,
            **membership,
            enable_auto_commit=False,
            # A reset would hide records lost to retention.
            auto_offset_reset="none",
            # An event in a transaction that its producer aborted was never sent.
            isolation_level="read_committed",
            fetch_max_bytes=BACKLOG_BYTES,
            max_partition_fetch_bytes=BACKLOG_BYTES // 4,
            # The embedded broker waits out the whole of this, even when records arrive.
            fetch_max_wait_ms=10 if self._embedded else 100,
        )

    async def on_start(self) -> None:
        self._log_client = self._new_client()
        await self._log_client.start()
        await super().on_start()
        clients = (self.kafka, self._log_client)
        self._pumps = [asyncio.create_task(or_halt(self._fetch_for_ever(c))) for c in clients]

    async def on_thread_stop(self) -> None:
        for pump in self._pumps:
            pump.cancel()
        await self._log_client.stop()
        await super().on_thread_stop()

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self._cursors, self._throttled = {}, set()
        self._log_client.pause(*self._log_client.assignment())
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self._cursors, self._throttled = {}, set()
        for partition in self.kafka.assignment():
            self.kafka.pause(partition)
            # Without a position, a paused partition is still an error in a new group.
            self.kafka.seek(partition, 0)
        await super().on_partitions_assigned(assigned, generation_id)

    async def read(self, cursors: Iterable[PartitionCursor]) -> None:
        """Fetch these cursors from their starts, and no others."""
        for partition in self._cursors:
            self.client_for(partition).pause(partition)
        self._cursors = {cursor.partition: cursor for cursor in cursors}
        self._throttled = set()
        if logs := [each for each in self._cursors if each.topic == self._log_topic]:
            self._log_client.assign(logs)
        for partition, cursor in self._cursors.items():
            self.client_for(partition).seek(partition, cursor.fetched_to)
            self.client_for(partition).resume(partition)

    async def commits(
        self, partitions: Sequence[TopicPartition]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        """The group's committed offsets, in one request; -1 where it has none."""
        committed = await self.kafka._coordinator.fetch_committed_offsets(partitions)
        return {each: committed.get(each, OffsetAndMetadata(-1, "")) for each in partitions}

    async def ends(self, partitions: Sequence[TopicPartition]) -> Any:
        """Each partition's end offset, from its leader in fresh metadata."""
        await self.kafka._client.force_metadata_update()
        return await self.kafka.end_offsets(partitions)

    async def _fetch_for_ever(self, client: AIOKafkaConsumer) -> None:
        while True:
            throttled = self._throttle()
            try:
                fetched = await client.getmany(timeout_ms=20 if throttled else 1000)
            except OffsetOutOfRangeError as error:
                for partition, offset in error.args[0].items():
                    await self._on_out_of_range(partition, offset)
                continue
            for partition, records in fetched.items():
                if cursor := self._cursors.get(partition):
                    self._hand_over(cursor, records)

    def _hand_over(self, cursor: PartitionCursor, records: Sequence[ConsumerRecord]) -> None:
        size = sum(record.serialized_value_size + _RECORD_OVERHEAD_BYTES for record in records)
        batch = RecordBatch(cursor, cursor.fetched_to, records, size)
        cursor.fetched_to, cursor.waited_seconds = records[-1].offset + 1, 0
        cursor.backlog.fetched_bytes += size * len(cursor.delivered_to)
        self.parent_loop.call_soon_threadsafe(cursor.deliver, batch)

    def _throttle(self) -> bool:
        throttled = {
            partition
            for partition, cursor in self._cursors.items()
            if cursor.paused or cursor.backlog.full
        }
        for partition in throttled - self._throttled:
            self.client_for(partition).pause(partition)
        for partition in self._throttled - throttled:
            self.client_for(partition).resume(partition)
        self._throttled = throttled
        return bool(throttled)

    async def _on_out_of_range(self, partition: TopicPartition, offset: int) -> None:
        if partition not in self._cursors:
            return
        cursor = self._cursors[partition]
        oldest = (await self.kafka.beginning_offsets([partition]))[partition]
        where = f"{partition.topic} partition {partition.partition}"
        if self._cursors.get(partition) is not cursor:
            return
        if oldest <= offset and await self._waits_for_the_leader(cursor):
            return
        if oldest > offset and cursor.on_trimmed:
            del self._cursors[partition]
            self._throttled.discard(partition)
            self.kafka.pause(partition)
            self.parent_loop.call_soon_threadsafe(cursor.on_trimmed)
        elif oldest > offset and cursor.expires:
            metrics.EXPIRED_RECORDS.labels(partition.topic).inc(oldest - offset)
            log.error(f"{where} dropped offsets {offset} to {oldest - 1} before they were read")
            self.kafka.seek(partition, oldest)
        else:
            raise HandrailError(
                f"{where} no longer holds offset {offset}, so the broker has lost records; "
                "restore the topic from a backup"
            )

    async def _waits_for_the_leader(self, cursor: PartitionCursor) -> bool:
        """A broker that wakes from a freeze may think that it still leads, and end too early."""
        if cursor.waited_seconds >= STALE_LEADER_SECONDS:
            return False
        cursor.waited_seconds += _STALE_LEADER_PAUSE_SECONDS
        await asyncio.sleep(_STALE_LEADER_PAUSE_SECONDS)
        await self.client_for(cursor.partition)._client.force_metadata_update()
        return True


def _after_the_followers(assign: Callable[[Any, Any], T]) -> Callable[[Any, Any], T]:
    def delayed(cluster: Any, members: Any) -> T:
        # The embedded broker refuses a member whose SyncGroup comes after the leader's.
        if len(members) > 1:
            time.sleep(_MOCK_SYNC_DELAY_SECONDS)
        return assign(cluster, members)

    return delayed
