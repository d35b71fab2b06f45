"""Fixtures that give a test a running stack: on the embedded broker or, when
HANDRAIL_TEST_BROKERS is set, on that Kafka under a fresh prefix."""

import json
import os
import time
import uuid
from contextlib import ExitStack, contextmanager
from ctypes import c_void_p
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from handrail.core.policy import Policy
from handrail.embedded import Stack
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from handrail.kafka.reading import TopicReader
from handrail.kafka.topics import MESSAGE_BYTES
from handrail.ledger.codecs import decode_dead_letter, decode_decision
from handrail.ledger.follower import LedgerFollower
from handrail.runtime.embedded.redis_server import RedisServer

BROKERS = os.environ.get("HANDRAIL_TEST_BROKERS")
PATIENCE_SECONDS = 120
ROOT = Path(__file__).parent.parent
# Lets a worker load a judge from the tests or the benchmarks.
ROOT_IMPORTABLE = {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}

needs_kafka = pytest.mark.skipif(not BROKERS, reason="the embedded broker cannot do this")


@contextmanager
def fresh_topics(brokers, partitions):
    """A connection to new topics on a real Kafka, which are deleted afterwards."""
    connection = Connection(brokers, f"test-{uuid.uuid4().hex[:8]}")
    Cluster(connection).create(partitions, None, Policy())
    admin = AdminClient(connection.librdkafka_options() | {"log_level": 0})
    try:
        yield connection
    finally:
        for deleted in admin.delete_topics(list(connection.topics.all)).values():
            deleted.exception()


class Tap:
    """Everything on one topic, read from the start."""

    def __init__(self, connection, topic):
        options = {"group.id": "tap", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        self._consumer = Consumer(connection.librdkafka_options() | options | {"log_level": 0})
        numbers = self._consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions
        self._next = dict.fromkeys(numbers, 0)
        self._partitions = [TopicPartition(topic, number, -2) for number in numbers]
        self._consumer.assign(self._partitions)
        self._records = []

    def read(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        for partition in self._partitions:
            _, end = self._consumer.get_watermark_offsets(partition, PATIENCE_SECONDS)
            while self._next[partition.partition] < end:
                assert time.monotonic() < deadline, f"could not read {partition.topic}"
                for record in self._consumer.consume(1000, 0.01):
                    if not record.error():
                        self._records.append(record)
                        self._next[record.partition()] = record.offset() + 1
        return list(self._records)

    def close(self):
        self._consumer.close()


class RunningStack(Stack):
    """A stack, with a plain Kafka client beside it."""

    def __enter__(self):
        super().__enter__()
        self.topics = self.connection.topics
        self.options = ["--brokers", self.brokers, "--prefix", self.connection.prefix]
        self._taps = {}
        self.producer = Producer(
            self.connection.librdkafka_options()
            | {"message.max.bytes": MESSAGE_BYTES, "enable.idempotence": True, "log_level": 0}
        )
        return self

    def __exit__(self, *error):
        for tap in self._taps.values():
            tap.close()
        self.producer.close()
        super().__exit__(*error)

    def send(self, topic, value, **options):
        self.producer.produce(topic, value, **options)
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def publish(self, *events):
        for event in events:
            topic = self.topics.for_event(event["type"])
            value = json.dumps(event, ensure_ascii=False).encode()
            self.producer.produce(topic, value, key=event["session_id"])
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def records(self, topic):
        """confluent-kafka's messages, in order within each partition."""
        if topic not in self._taps:
            self._taps[topic] = Tap(self.connection, topic)
        return self._taps[topic].read()

    def decisions(self):
        return [decode_decision(each.value()) for each in self.records(self.topics.decisions)]

    def dead_letters(self):
        return [decode_dead_letter(each.value()) for each in self.records(self.topics.dead_letters)]

    def entries(self):
        with LedgerFollower(self.connection) as follower:
            return list(follower.read())

    def mock(self, function, *arguments):
        """Call one of the embedded broker's ways to fail, from librdkafka's rdkafka_mock.h."""
        call = getattr(self._broker._library, f"rd_kafka_mock_{function}")
        call(c_void_p(self._broker._cluster), *arguments)

    def uncommitted(self, topic):
        """How many of the topic's records a new worker would read."""
        with TopicReader(self.connection, topic) as reader:
            return reader.unread() - sum(reader.committed_by(self.connection.prefix).values())

    def until(self, condition):
        """The first true result of `condition`. Fails at once if a worker dies."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            self.check()
            assert time.monotonic() < deadline, "\n".join(worker.log for worker in self.workers)
            time.sleep(0.03)
        return result

    def finals(self, *events):
        """Wait for the final decisions of events that have been published."""
        wanted = [(event["session_id"], event["id"]) for event in events]

        def decided():
            finals = {(d.session_id, d.event_id): d for d in self.decisions() if d.final}
            return all(key in finals for key in wanted) and [finals[key] for key in wanted]

        return self.until(decided)

    def decide(self, *events):
        self.publish(*events)
        return self.finals(*events)


@contextmanager
def running_stack(policy="", *, brokers=BROKERS, partitions=4, **options):
    with ExitStack() as resources:
        connection = brokers and resources.enter_context(fresh_topics(brokers, partitions))
        policy = Policy(policy) if isinstance(policy, str) else policy
        stack = RunningStack(policy, connection=connection, partitions=partitions, **options)
        yield resources.enter_context(stack)


def _starter():
    with ExitStack() as resources:
        yield lambda *policy, **options: resources.enter_context(running_stack(*policy, **options))


start_stack = pytest.fixture(_starter, name="start_stack")
start_module_stack = pytest.fixture(_starter, name="start_module_stack", scope="module")


@pytest.fixture(scope="session")
def stack():
    with running_stack() as shared:
        yield shared


@pytest.fixture
def redis_url():
    with RedisServer() as server:
        yield server.url
