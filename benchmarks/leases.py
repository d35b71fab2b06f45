"""What keys and budgets cost in Redis, and how fast it is rebuilt: python -m benchmarks.leases"""

import asyncio
import time
from contextlib import aclosing

from confluent_kafka import Producer

from handrail.answerers.leases.grants import OpenLease
from handrail.answerers.leases.rebuild import Rebuild, lease_entries
from handrail.answerers.leases.store import RedisLeases
from handrail.core.envelopes import Granted
from handrail.core.erased_leases import account_digest
from handrail.core.questions import Ask
from handrail.kafka.connection import Connection
from handrail.kafka.topics import partition_for
from handrail.ledger.codecs import encode_entry
from handrail.ledger.retained import ledger_key
from handrail.runtime.embedded.broker import Broker
from handrail.runtime.embedded.redis_server import RedisServer
from tests.answerers.leases.asking import charge, lease, question
from tests.core.story import START, Story

CALLS = 5_000
WINDOW_SIZES = (10, 100_000)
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
    info = await store.primary.client.info()
    return info["used_memory"], info["used_cpu_sys"] + info["used_cpu_user"]


async def measure(store, connection):
    refunds = [refund(number) for number in range(CALLS)]
    await Rebuild(store, lease_entries(connection)).run()
    (bytes_before, cpu_before), began = await usage(store), time.process_time()
    for _, acquire, complete in refunds:
        assert isinstance(await store.take(acquire, START), Granted)
        await store.record([(complete, START)])
    own_seconds, (size_bytes, cpu) = time.process_time() - began, await usage(store)
    yield "Redis's CPU for a call, µs", (cpu - cpu_before) / CALLS * 1e6
    yield "The lease agent's CPU for a call, µs", own_seconds / CALLS * 1e6
    yield "Redis's memory for a new completed key, bytes", (size_bytes - bytes_before) / CALLS

    producer = Producer(connection.librdkafka_options())
    for entry in (entry for entries, _, _ in refunds for entry in entries):
        session_id, seq = entry.header.session_id, entry.header.seq
        key, partition = ledger_key(session_id, seq), partition_for(session_id, PARTITIONS)
        producer.produce(connection.topics.ledger, encode_entry(entry), key, partition=partition)
    producer.flush()
    await store.primary.client.flushall()
    (_, cpu_before), began = await usage(store), time.process_time()
    await Rebuild(store, lease_entries(connection)).run()
    own_seconds, (_, cpu) = time.process_time() - began, await usage(store)
    rate = CALLS / (own_seconds + cpu - cpu_before)
    yield "Completed keys rebuilt in a second of CPU, the worker's and Redis's together", rate
    assert (await store.take(refunds[-1][1], START)).result == RESULT


async def measure_budgets(store):
    """Each call adds a charge, and one that is as old as the window leaves."""
    for size in WINDOW_SIZES:
        charges = (charge("19.99", "1000000000", per=str(size), window_ms=size),)
        calls = [lease(f"{size}-{n}", None, charges=charges) for n in range(size + CALLS)]
        for start in range(0, size, 500):
            earlier = range(start, min(size, start + 500))
            grants = [OpenLease(calls[n], 0, START + n + calls[n].duration_ms) for n in earlier]
            await store.restore_charges(grants, START)
        _, cpu_before = await usage(store)
        for now, call in enumerate(calls[size:], START + size):
            assert isinstance(await store.take(question(Ask.ACQUIRE, call), now), Granted)
            await store.record([(question(Ask.COMPLETE, call), now)])
        _, cpu = await usage(store)
        name = f"Redis's CPU for a call with only a budget, {size:,} charges in its window, µs"
        yield name, (cpu - cpu_before) / CALLS * 1e6
    account = store.names.of(f"budget:{account_digest(calls[0], charges[0])}")
    size_bytes = await store.primary.client.memory_usage(account, samples=0)
    yield "Redis's memory for a charge, bytes", size_bytes / size


async def main():
    with Broker() as broker, RedisServer() as server:
        connection = Connection(broker.address)
        broker.create_topics([connection.topics.ledger], PARTITIONS)
        async with aclosing(RedisLeases(server.url, connection.prefix)) as store:
            print("| Measure | Result |\n|---|---|")
            for figures in (measure(store, connection), measure_budgets(store)):
                async for name, figure in figures:
                    print(f"| {name} | {figure:,.0f} |")


if __name__ == "__main__":
    asyncio.run(main())
