"""Where the server follows the ledger: on Kafka's topic, or in a guard in this process."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from handrail.client import AsyncGuard
from handrail.core.entries import Entry
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection, Unreachable
from handrail.kafka.reading import Record, TopicReader
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_entry

Batch = list[Entry] | None
"""The next entries, or None once, when all that was written before the start has been given."""

_BATCH = 1_000
_POLL_SECONDS = 0.25
_PROBE_SECONDS = 5

log = logging.getLogger(__name__)


def batches(guard: AsyncGuard) -> AsyncGenerator[Batch, None]:
    """The whole ledger and then what is added, until it fails with a HandrailError."""
    return _from_kafka(guard.connection) if guard.connection else _from_process(guard)


async def _from_process(guard: AsyncGuard) -> AsyncGenerator[Batch, None]:
    async with await guard.follow_entries(from_start=True) as feed:
        while not feed.closed and (batch := await feed.poll(0)):
            yield batch
        if not feed.closed:
            yield None
        while not feed.closed:
            yield await feed.poll()
    raise HandrailError("the guard has been closed")


async def _from_kafka(connection: Connection) -> AsyncGenerator[Batch, None]:
    # One thread makes every call, so the consumer is closed only after its last poll has returned.
    thread, topic = ThreadPoolExecutor(1, "handrail-ledger"), _read_topic(connection)
    try:
        while True:
            yield await asyncio.wrap_future(thread.submit(lambda: next(topic)))
    finally:
        thread.submit(topic.close)
        thread.shutdown(wait=False)


def _read_topic(connection: Connection) -> Generator[Batch, None, None]:
    with TopicReader(connection, connection.topics.ledger) as reader:
        records = reader.read()
        while batch := list(islice(records, _BATCH)):
            yield _decoded(batch)
        yield None
        admin = AdminClient(connection.librdkafka_options() | {"log_level": 0})
        heard_at = time.monotonic()
        while True:
            if batch := reader.poll(_POLL_SECONDS):
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > _PROBE_SECONDS:
                # To a consumer, a quiet topic and a cluster that has gone look the same.
                _probe(admin, connection)
                heard_at = time.monotonic()
            yield _decoded(batch)


def _probe(admin: AdminClient, connection: Connection) -> None:
    try:
        admin.list_topics(connection.topics.ledger, _PROBE_SECONDS)
    except KafkaException:
        raise Unreachable(f"Kafka at {connection.brokers} does not answer") from None


def _decoded(records: Iterable[Record]) -> list[Entry]:
    entries = []
    for record in records:
        try:
            entries.append(decode_entry(record.value))
        except Undecodable as error:
            # Reviewers must still reach the other sessions. `handrail verify` reports the damage.
            log.error("ledger partition %d offset %d: %s", record.partition, record.offset, error)
    return entries
