"""Reads into the table what another worker has written to a partition that this one owns."""

from aiokafka import TopicPartition

from handrail.kafka.connection import Connection
from handrail.kafka.failover import new_consumer
from handrail.runtime.worker.ledger_copy import LedgerCopy


async def catch_up(connection: Connection, table: LedgerCopy, partition: int, end: int) -> None:
    """The outbox's own time limit bounds the wait."""
    ledger = TopicPartition(connection.topics.ledger, partition)
    options = connection.aiokafka_options() | {"auto_offset_reset": "none", "fetch_max_wait_ms": 10}
    async with new_consumer(**options) as consumer:
        consumer.assign([ledger])
        consumer.seek(ledger, table.entries_held(partition))
        while table.entries_held(partition) < end:
            fetched = await consumer.getmany(ledger, timeout_ms=1000)
            if records := [each for each in fetched.get(ledger, ()) if each.offset < end]:
                table.apply(partition, records, records[-1].offset + 1)
