"""From an event's publication to its final decision, at a steady rate."""

import asyncio
import json
import random
import statistics
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import Consumer, TopicPartition

from benchmarks.worker import workload
from benchmarks.worker.baselines import DECISION
from benchmarks.worker.rig import Rig
from handrail.core.limits import Limits
from handrail.kafka.admin import DEFAULT_PARTITIONS
from handrail.ledger.codecs import decode_decision

EVENTS_A_SECOND = 100
SLOW_JUDGE_SECONDS = 5
_SESSIONS_AT_ONCE = 50


class Latency(NamedTuple):
    median_ms: float
    p99_ms: float
    longest_ms: float

    def __str__(self) -> str:
        typical = f"median {self.median_ms:,.1f} ms, p99 {self.p99_ms:,.1f} ms"
        return f"{typical}, longest {self.longest_ms:,.0f} ms"


def measure(rig: Rig, name: str, seconds: float) -> Latency:
    groups = round(seconds * EVENTS_A_SECOND / _SESSIONS_AT_ONCE / len(workload.AGENT_RUN)) or 1
    events = [
        event
        for group in range(groups)
        for same_step in zip(
            *workload.sessions(f"{name}{group}", _SESSIONS_AT_ONCE, workload.AGENT_RUN), strict=True
        )
        for event in same_step
    ]
    sent: defaultdict[bytes, deque[float]] = defaultdict(deque)
    consumer = _follow_decisions(rig)
    threading.Thread(target=_publish, args=[rig, events, sent], daemon=True).start()
    delays_ms = []
    while len(delays_ms) < len(events):
        record, now = consumer.poll(1), time.perf_counter()
        rig.children[0].check()
        waiting = record and sent.get(record.key())
        if waiting and (record.value() == DECISION or decode_decision(record.value()).final):
            delays_ms.append((now - waiting.popleft()) * 1000)
    consumer.close()
    return Latency(
        statistics.median(delays_ms), statistics.quantiles(delays_ms, n=100)[98], max(delays_ms)
    )


def _follow_decisions(rig: Rig) -> Consumer:
    options = {"group.id": "benchmark", "enable.auto.commit": False, "log_level": 0}
    consumer = Consumer(rig.connection.librdkafka_options() | options)
    partitions = [
        TopicPartition(rig.connection.topics.decisions, n) for n in range(DEFAULT_PARTITIONS)
    ]
    for partition in partitions:
        partition.offset = consumer.get_watermark_offsets(partition, 60)[1]
    consumer.assign(partitions)
    consumer.poll(1)
    return consumer


def _publish(rig: Rig, events: list[dict], sent: defaultdict[bytes, deque[float]]) -> None:
    producer, topics = rig.new_producer(linger_ms=0), rig.connection.topics
    for topic in topics.inputs:
        producer.list_topics(topic, 60)
    began = time.perf_counter()
    for number, event in enumerate(events):
        key, value = event["session_id"].encode(), workload.encoded(event)
        time.sleep(max(0, began + number / EVENTS_A_SECOND - time.perf_counter()))
        sent[key].append(time.perf_counter())
        producer.produce(topics.for_event(event["type"]), value, key)
        producer.poll(0)
    producer.flush()


@contextmanager
def neighbour(rig: Rig, story: Callable[[int], list[dict]], pause_seconds: float) -> Iterator[None]:
    """Another host, which publishes one story after another while the block lasts."""
    ended = threading.Event()

    def publish() -> None:
        number = 0
        while not ended.wait(pause_seconds if number else 1):
            for event in story(number := number + 1):
                value = json.dumps(event).encode()
                rig.producer.produce(rig.connection.topics.handoffs, value, event["session_id"])
            rig.producer.flush()

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def largest_texts() -> Callable[[int], list[dict]]:
    limit = Limits().text_characters
    stated, restated = (
        text[: text.rindex(". ", 0, limit) + 1]
        for text in workload.texts(random.Random(0), limit + 50_000)
    )

    def story(number: int) -> list[dict]:
        source, handoff = workload.steps(random.Random(0), f"large-{number}", workload.HANDOFFS[:2])
        return [source | {"text": stated}, handoff | {"text": restated}]

    return story


def slow_story(number: int) -> list[dict]:
    return workload.steps(random.Random(number), f"slow-{number}", workload.HANDOFFS[:2])


async def judge(request) -> list:
    if request.session_id.startswith("slow-"):
        await asyncio.sleep(SLOW_JUDGE_SECONDS)
    return []
