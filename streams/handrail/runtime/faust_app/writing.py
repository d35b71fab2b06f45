"""An idempotent producer, and the task that empties one agent's outbox through it."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch as Codecs

from handrail.errors import HandrailError
from handrail.kafka.failover import new_producer
from handrail.runtime.worker.outbox import Destination, Outbox, OutgoingRecord, Written

ACKNOWLEDGEMENT_TIMEOUT_SECONDS = 30
# Under any topic's message size. A larger record travels alone.
_BATCH_BYTES = 512 << 10
_OUTBOX_BYTES = 4 << 20
# A request costs the same however little it carries. When most writes find the next one already
# waiting, there is a backlog, and it pays to let each fill.
_BACKLOG_WRITES = 10
_LINGER_SECONDS = 0.02


class Producer:
    def __init__(self, options: dict[str, Any]) -> None:
        self.kafka = new_producer(
            **options, enable_idempotence=True, linger_ms=0, max_batch_size=_BATCH_BYTES
        )

    async def send(self, records: Mapping[Destination, Sequence[OutgoingRecord]]) -> list[Written]:
        """Return once the broker has acknowledged every record. Whole batches cost one future."""
        sent = []
        for (topic, partition), waiting in records.items():
            for batch in self._batches(waiting):
                acknowledgement = await self.kafka.send_batch(batch, topic, partition=partition)
                sent.append((partition, acknowledgement, batch.record_count()))
        return [Written(partition, (await ack).offset, count) for partition, ack, count in sent]

    def _batches(self, records: Sequence[OutgoingRecord]) -> list[BatchBuilder]:
        batches = [BatchBuilder(_BATCH_BYTES, Codecs.CODEC_NONE)]
        for key, value, headers in records:
            while not batches[-1].append(timestamp=None, key=key, value=value, headers=[*headers]):
                batches.append(BatchBuilder(_BATCH_BYTES, Codecs.CODEC_NONE))
        return batches


class Writer:
    """Records gather while a flush is on the wire, so batches grow with the load."""

    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self._wanted = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self._seconds_waited = 0
        self._pressure = 0

    def wake(self) -> None:
        self._idle.clear()
        self._wanted.set()

    async def drain(self) -> None:
        self.wake()
        await self._idle.wait()

    async def give_way(self) -> None:
        """Let other tasks run; wait for the broker if it has fallen behind."""
        self.wake()
        await (self._idle.wait() if self.outbox.size_bytes > _OUTBOX_BYTES else asyncio.sleep(0))

    async def write_for_ever(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            await self.outbox.flush()
            self._seconds_waited = 0
            if not self._wanted.is_set():
                self._idle.set()
                self._pressure = max(0, self._pressure - 1)
            elif self._pressure < _BACKLOG_WRITES:
                self._pressure += 1
            elif self.outbox.size_bytes < _BATCH_BYTES:
                await asyncio.sleep(_LINGER_SECONDS)

    def tick(self) -> None:
        """Call once a second. Ticks are counted, so a busy process does not blame the broker."""
        if not self._idle.is_set():
            self._seconds_waited += 1
        if self._seconds_waited > ACKNOWLEDGEMENT_TIMEOUT_SECONDS:
            raise HandrailError(
                f"Kafka has acknowledged no write for {ACKNOWLEDGEMENT_TIMEOUT_SECONDS} s"
            )
