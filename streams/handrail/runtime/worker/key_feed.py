"""Follows the keys topic for the partitions that this worker owns."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.errors import IllegalStateError

from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.failover import new_consumer
from handrail.runtime.worker.session_keys import WorkerKeys

_GLANCE_SECONDS = 0.1
_STALL_SECONDS = 60


class KeyFeed:
    def __init__(self, connection: Connection, keys: WorkerKeys, *, embedded: bool) -> None:
        self._topic, self._keys = connection.topics.keys, keys
        self._consumer = new_consumer(
            **connection.aiokafka_options(),
            auto_offset_reset="earliest",
            # The embedded broker waits out the whole of this, even when records arrive.
            fetch_max_wait_ms=10 if embedded else 100,
        )
        self._positions: dict[int, int] = {}
        self._assigned = asyncio.Event()
        self._advanced = asyncio.Event()

    async def run(self) -> None:
        await self._consumer.start()
        while True:
            await self._assigned.wait()
            fetched = await self._consumer.getmany(timeout_ms=1000, max_records=1_000)
            for place, records in fetched.items():
                if place.partition in self._positions:
                    for record in records:
                        self._keys.take(place.partition, record.key, record.value)
                    self._positions[place.partition] = records[-1].offset + 1
            if not fetched:
                await self._pass_gaps()
            self._advanced.set()
            self._advanced = asyncio.Event()
            await asyncio.sleep(0)

    async def _pass_gaps(self) -> None:
        """Compaction may leave nothing at a partition's end, which the consumer alone can tell."""
        positions = self._positions
        for number in list(positions):
            with suppress(IllegalStateError):
                positions[number] = await self._consumer.position(
                    TopicPartition(self._topic, number)
                )

    def follow(self, partitions: Collection[int]) -> None:
        """Keys of partitions that stay are kept, so a rebalance reads only those that are new."""
        if not partitions or self._positions.keys() == set(partitions):
            return
        for lost in self._positions.keys() - partitions:
            self._keys.drop(lost)
        self._positions = {number: self._positions.get(number, 0) for number in partitions}
        self._consumer.assign([TopicPartition(self._topic, number) for number in partitions])
        for number, position in self._positions.items():
            if position:
                self._consumer.seek(TopicPartition(self._topic, number), position)
        self._assigned.set()

    async def glance(self) -> None:
        """Wait for the next records, but not for long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_GLANCE_SECONDS):
                await self._advanced.wait()

    async def catch_up(self, partitions: Collection[int]) -> None:
        """Return once these partitions have been read to their present ends, or have been lost."""
        places = [TopicPartition(self._topic, number) for number in partitions]
        for place, end in (await self._consumer.end_offsets(places)).items():
            reached, stalled_at = 0, time.monotonic() + _STALL_SECONDS
            while (position := self._positions.get(place.partition, end)) < end:
                if position > reached:
                    reached, stalled_at = position, time.monotonic() + _STALL_SECONDS
                elif time.monotonic() > stalled_at:
                    raise HandrailError(f"{self._topic} partition {place.partition} cannot be read")
                await self.glance()
