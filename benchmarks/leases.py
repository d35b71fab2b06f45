"""What a key costs in Redis, and how fast Redis is rebuilt: python -m benchmarks.leases"""

import asyncio
import time
from contextlib import aclosing

from confluent_kafka import Producer

from handrail.answerers.leases.ledger import LedgerTopic
from handrail.answerers.leases.rebuild import Rebuild
from handrail.answerers.leases.store import Store
from handrail.core.envelopes import Granted
from handrail.core.questions import Ask
from handrail.kafka.connection import Connection
from handrail.ledger.codecs import encode_entry
from handrail.runtime.embedded.broker import Broker
from handrail.runtime.embedded.redis_server import RedisServer
from tests.core.story import START, Story

CALLS = 5_000
PARTITIONS = 16
RESULT = "x" * 100
POLICY = '[tools.refund]\nside_effect = true\naccess = "allow"\nlock = "order:{order}"'


def refund(number):
    """A session's entries, its acquire and its complete."""
    story = Story(POLICY, f"s{number}")
    story.source()
    held = story.call("refund", {"order": number}, idempotency_key=f"refund-{number}")
    (acquire,) = (question for question in story.asked if question.ask is Ask.ACQUIRE)
    story.result(story.answer(held, Granted(number + 1, START + 60_000)), RESULT)
    return story.entries, acquire, story.asked[0]


async def usage(store):
    info = await store.server.client.info()
    return info["used_memory"], info["used_cpu_sys"] + info["used_cpu_user"]


async def measure(store, connection):
    refunds = [refund(number) for number in range(CALLS)]
    await Rebuild(store, LedgerTopic(connection)).run()
    (bytes_before, cpu_before), began = await usage(store), time.process_time()
    for _, acquire, complete in refunds:
        assert isinstance(await store.take(acquire, START), Granted)
        await store.end([complete])
    own_seconds, (size_bytes, cpu) = time.process_time() - began, await usage(store)
    yield "Redis's CPU for a call, µs", (cpu - cpu_before) / CALLS * 1e6
    yield "The lease agent's CPU for a call, µs", own_seconds / CALLS * 1e6
    yield "Redis's memory for a new completed key, bytes", (size_bytes - bytes_before) / CALLS

    producer = Producer(connection.librdkafka_options())
    for number, (entries, _, _) in enumerate(refunds):
        for entry in entries:
            value = encode_entry(entry)
            producer.produce(connection.topics.ledger, value, partition=number % PARTITIONS)
    producer.flush()
    await store.server.client.flushall()
    began = time.perf_counter()
    await Rebuild(store, LedgerTopic(connection)).run()
    yield "Completed keys rebuilt a second", CALLS / (time.perf_counter() - began)
    assert (await store.take(refunds[-1][1], START)).result == RESULT


async def main():
    with Broker() as broker, RedisServer() as server:
        connection = Connection(broker.address)
        broker.create_topics([connection.topics.ledger], PARTITIONS)
        async with aclosing(Store(server.url, connection.prefix)) as store:
            print("| Measure | Result |\n|---|---|")
            async for name, figure in measure(store, connection):
                print(f"| {name} | {figure:,.0f} |")


if __name__ == "__main__":
    asyncio.run(main())
