"""What the worker is measured against. Each runs as a process, as the worker does.

python -m benchmarks.worker.baselines NAME BROKERS PREFIX FOLDER
"""

import asyncio
import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from handrail.kafka.topics import Topics

# About the size of an Avro decision.
DECISION = b"d" * 200


def stock_faust(brokers: str, topics: Topics, folder: str) -> None:
    """A Faust agent as its manual writes one: a RocksDB write and a send for each event."""
    import faust

    app = faust.App(
        topics.prefix,
        broker=f"kafka://{brokers}",
        store="rocksdb://",
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
    )
    changelog = app.topic(topics.ledger, acks=False)
    table = app.Table("ledger", key_type=bytes, value_type=bytes, changelog_topic=changelog)
    decisions = app.topic(topics.decisions)

    @app.agent(app.topic(topics.handoffs, topics.tool_calls))
    async def relay(stream):
        async for key, value in stream.items():
            table[key] = value
            await decisions.send(key=key, value=DECISION)

    @app.task
    async def announce():
        print("ready", flush=True)

    faust.Worker(app, loglevel="error", redirect_stdouts=False).execute_from_commandline()


async def _hop(brokers: str, producer: AIOKafkaProducer, sources: list[str], targets: list[str]):
    consumer = AIOKafkaConsumer(
        *sources,
        bootstrap_servers=brokers,
        group_id=sources[0],
        auto_offset_reset="earliest",
    )
    await consumer.start()

    async def relay() -> None:
        while True:
            fetched = await consumer.getmany(timeout_ms=1000)
            for target in targets:
                acknowledgements = [
                    await producer.send(
                        target,
                        DECISION if target.endswith("decisions") else record.value,
                        record.key,
                        record.partition,
                    )
                    for records in fetched.values()
                    for record in records
                ]
                for acknowledgement in acknowledgements:
                    await acknowledgement

    return relay()


async def _relay(brokers: str, topics: Topics, after_the_log: list[str]) -> None:
    producer = AIOKafkaProducer(
        bootstrap_servers=brokers, enable_idempotence=True, max_batch_size=512 << 10
    )
    await producer.start()
    hops = [
        await _hop(brokers, producer, [topics.handoffs, topics.tool_calls], [topics.log]),
        await _hop(brokers, producer, [topics.log], after_the_log),
    ]
    print("ready", flush=True)
    await asyncio.gather(*hops)


def same_hops(brokers: str, topics: Topics, folder: str) -> None:
    """The worker's reads and writes with no logic: input, log, ledger, then decision."""
    uvloop.run(_relay(brokers, topics, [topics.ledger, topics.decisions]))


def two_hops(brokers: str, topics: Topics, folder: str) -> None:
    """Input to log, and log to decision, with no ledger between."""
    uvloop.run(_relay(brokers, topics, [topics.decisions]))


if __name__ == "__main__":
    name, brokers, prefix, folder = sys.argv[1:]
    baselines = {each.__name__: each for each in (stock_faust, same_hops, two_hops)}
    baselines[name](brokers, Topics(prefix), folder)
