"""aiokafka as `handrail.kafka.failover` changes it. `make chaos` does the same to real brokers."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.commit import OffsetFetchRequest

from handrail.kafka import failover
from handrail.runtime.embedded.broker import Broker
from handrail.runtime.embedded.redis_server import free_port
from tests.relay import Relay

PARTITION = TopicPartition("events", 0)
# Under aiokafka's own time-out of 40 s.
PATIENCE_SECONDS = 35


@pytest.fixture
def broker():
    with Broker() as running:
        running.create_topics([PARTITION.topic], 1)
        yield running


async def test_silent_bootstrap_brokers_delay_no_start(broker):
    with Relay(port := free_port(), broker.address) as silent:
        silent.open.clear()
        servers = [f"127.0.0.1:{port}"] * 5 + [broker.address]
        async with asyncio.timeout(PATIENCE_SECONDS):
            async with failover.new_producer(bootstrap_servers=servers) as producer:
                assert (await producer.send_and_wait(PARTITION.topic, b"x")).offset == 0


async def test_a_start_fails_if_no_broker_listens():
    producer = failover.new_producer(bootstrap_servers=[f"127.0.0.1:{free_port()}"])
    with pytest.raises(errors.KafkaConnectionError, match="answered"):
        await producer.start()
    await producer.stop()


async def test_a_connection_that_has_gone_silent_is_opened_anew(broker, monkeypatch):
    monkeypatch.setattr(failover, "SILENT_SECONDS", 1)
    options = {"bootstrap_servers": [broker.address], "enable_idempotence": True}
    async with failover.new_producer(**options) as producer:
        await producer.send_and_wait(PARTITION.topic, b"first")
        for connection in producer.client._conns.values():
            connection._writer.transport.pause_reading()
        async with asyncio.timeout(PATIENCE_SECONDS):
            assert (await producer.send_and_wait(PARTITION.topic, b"second")).offset >= 1


@pytest.mark.parametrize(
    "error",
    [
        errors.GroupLoadInProgressError,
        errors.NotCoordinatorError,
        errors.CoordinatorNotAvailableError,
    ],
)
async def test_a_coordinator_that_is_loading_or_has_moved_is_asked_again(
    broker, monkeypatch, error
):
    send, refusals = AIOKafkaClient.send, [SimpleNamespace(topics=[], error_code=error.errno)] * 2

    async def refusing_at_first(client, node_id, request, **group):
        if refusals and isinstance(request, OffsetFetchRequest):
            return refusals.pop()
        return await send(client, node_id, request, **group)

    options = {"bootstrap_servers": [broker.address], "enable_auto_commit": False}
    async with failover.new_consumer(**options, group_id="workers") as consumer:
        consumer.assign([PARTITION])
        consumer.seek(PARTITION, 0)
        await consumer.commit({PARTITION: 7})
        monkeypatch.setattr(AIOKafkaClient, "send", refusing_at_first)
        assert await consumer.committed(PARTITION) == 7
    assert not refusals
