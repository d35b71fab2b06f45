"""Starts a worker or a baseline on fresh topics, loads it, and reads its cost."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.worker import workload
from handrail.core.policy import Policy
from handrail.embedded import Stack
from handrail.kafka.admin import DEFAULT_PARTITIONS
from handrail.kafka.connection import Connection
from handrail.kafka.topics import MESSAGE_BYTES
from handrail.runtime.embedded.process_reaper import ChildProcess, ProcessReaper
from tests.stack import ROOT_IMPORTABLE, fresh_topics

ROUNDS = 3


class Cost(NamedTuple):
    events_a_second: float
    cpu_microseconds: float

    def __str__(self) -> str:
        return f"{self.events_a_second:,.0f}/s, {self.cpu_microseconds:,.0f} µs of CPU"


def _with_analysers(child: ChildProcess) -> list[psutil.Process]:
    process = psutil.Process(child.pid)
    return [process, *process.children()]


def cpu_seconds(child: ChildProcess) -> float:
    """Of a worker and its analysers, those that have ended too."""
    return sum(sum(each.cpu_times()[:4]) for each in _with_analysers(child))


def resident_bytes(child: ChildProcess) -> int:
    total = 0
    for each in _with_analysers(child):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total


@contextmanager
def peak_memory(child: ChildProcess) -> Iterator[list[int]]:
    """Samples the resident bytes of a worker and its analysers while the block lasts."""
    samples, ended = [resident_bytes(child)], threading.Event()

    def sample() -> None:
        while not ended.wait(0.05):
            samples.append(resident_bytes(child))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        ended.set()
        thread.join()


class Rig:
    def __init__(self, connection: Connection, children: list[ChildProcess]) -> None:
        self.connection, self.children = connection, children
        self._options = connection.librdkafka_options() | {"log_level": 0}
        self.producer = self.new_producer(linger_ms=5)
        self._observer = Consumer(self._options | {"group.id": "benchmark"})

    def new_producer(self, linger_ms: int) -> Producer:
        settings = {"linger.ms": linger_ms, "message.max.bytes": MESSAGE_BYTES}
        return Producer(self._options | settings | {"socket.nagle.disable": True})

    def decisions(self) -> int:
        topic = self.connection.topics.decisions
        partitions = (TopicPartition(topic, number) for number in range(DEFAULT_PARTITIONS))
        return sum(self._observer.get_watermark_offsets(each, 60)[1] for each in partitions)

    def drain(self, events: list[dict]) -> float:
        """Publish all at once, and return the seconds until as many decisions have come."""
        topics = self.connection.topics
        records = [
            (topics.for_event(event["type"]), workload.encoded(event), event["session_id"])
            for event in events
        ]
        wanted, began = self.decisions() + len(records), time.monotonic()
        for record in records:
            self.producer.produce(*record)
        self.producer.flush()
        while self.decisions() < wanted:
            for child in self.children:
                child.check()
            time.sleep(0.1)
        return time.monotonic() - began

    def cost(self, sessions: list[list[dict]]) -> Cost:
        """One topic's events are decided before the next's are sent, so that nothing is held."""
        events = [event for session in sessions for event in session]
        topics, cpu_before = self.connection.topics, sum(map(cpu_seconds, self.children))
        waves = [[e for e in events if topics.for_event(e["type"]) == t] for t in topics.inputs]
        seconds = sum(self.drain(wave) for wave in waves if wave)
        cpu = sum(map(cpu_seconds, self.children)) - cpu_before
        return Cost(len(events) / seconds, cpu / len(events) * 1e6)

    def median_cost(self, name: str, kinds: list[str], sessions: int) -> Cost:
        costs = [self.cost(workload.sessions(f"{name}{n}", sessions, kinds)) for n in range(ROUNDS)]
        return sorted(costs)[ROUNDS // 2]

    def warm_up(self) -> None:
        self.cost(workload.sessions("warm", 100, workload.AGENT_RUN))


@contextmanager
def workers(brokers: str, policy: str = "", **options) -> Iterator[tuple[Rig, Stack]]:
    with (
        fresh_topics(brokers, DEFAULT_PARTITIONS) as connection,
        Stack(
            Policy(workload.POLICY + policy),
            connection=connection,
            partitions=DEFAULT_PARTITIONS,
            worker_env=ROOT_IMPORTABLE,
            **options,
        ) as stack,
    ):
        rig = Rig(connection, stack.workers)
        rig.warm_up()
        yield rig, stack


@contextmanager
def baseline(brokers: str, name: str) -> Iterator[Rig]:
    with fresh_topics(brokers, DEFAULT_PARTITIONS) as connection, ProcessReaper() as reaper:
        arguments = [name, brokers, connection.prefix, str(reaper.folder / "data")]
        child = ChildProcess(
            reaper,
            name,
            [sys.executable, "-m", "benchmarks.worker.baselines", *arguments],
            is_ready=lambda log: "ready" in log,
            environment=os.environ | ROOT_IMPORTABLE,
        )
        child.start()
        child.wait_ready()
        rig = Rig(connection, [child])
        rig.warm_up()
        yield rig
