"""Reads into the table what another worker has written to a partition that this one owns."""

import asyncio

from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.failover import new_consumer
from handrail.runtime.worker.ledger_copy import LedgerCopy

_PAUSE_SECONDS = 0.25


async def catch_up(connection: Connection, table: LedgerCopy, partition: int, end: int) -> None:
    """The outbox's own time limit bounds the wait."""
    ledger = TopicPartition(connection.topics.ledger, partition)
    options = connection.aiokafka_options() | {"auto_offset_reset": "none", "fetch_max_wait_ms": 10}
    async with new_consumer(**options) as consumer:
        consumer.assign([ledger])
        consumer.seek(ledger, table.entries_held(partition))
        while table.entries_held(partition) < end:
            try:
                fetched = await consumer.getmany(ledger, timeout_ms=1000)
            except OffsetOutOfRangeError:
                oldest = (await consumer.beginning_offsets([ledger]))[ledger]
                if oldest > table.entries_held(partition):
                    raise HandrailError(
                        f"{ledger.topic} partition {partition} was trimmed past this worker's "
                        "table; start the worker again, and it will rebuild it"
                    ) from None
                # The broker has woken from a freeze, and wrongly thinks that it still leads.
                await asyncio.sleep(_PAUSE_SECONDS)
                await consumer._client.force_metadata_update()
                continue
            if records := [each for each in fetched.get(ledger, ()) if each.offset < end]:
                table.apply(partition, records, records[-1].offset + 1)
