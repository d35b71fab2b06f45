"""What an agent is, and the loop that gives it its records and has its outbox written."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Protocol

from aiokafka import ConsumerRecord

from handrail.errors import HandrailError
from handrail.runtime.faust_app.fetching import PartitionCursor, RecordBatch
from handrail.runtime.faust_app.writing import Writer
from handrail.runtime.worker.outbox import Outbox

# How long one agent keeps the event loop from the others, and from its own writes.
_TURN_SECONDS = 0.003


class Agent(Protocol):
    outbox: Outbox

    def begin(self, cursors: Sequence[PartitionCursor], /) -> None:
        """These partitions are the agent's, until their progress is no longer `assigned`."""

    def take(self, cursor: PartitionCursor, record: ConsumerRecord, /) -> Awaitable[None] | None:
        """Handle a record, or return what must be awaited before it is offered again."""


class AgentGroup:
    """All of one worker's agents, by name."""

    def __init__(self) -> None:
        self.readers: defaultdict[str, list[str]] = defaultdict(list)
        """The names of the agents that read each topic."""
        self.writers: dict[str, Writer] = {}
        self._agents: dict[str, Agent] = {}

    def add(self, name: str, topics: Sequence[str], agent: Agent) -> None:
        self._agents[name], self.writers[name] = agent, Writer(agent.outbox)
        for topic in topics:
            self.readers[topic].append(name)

    def begin(self, cursors: Sequence[PartitionCursor]) -> None:
        for name, agent in self._agents.items():
            agent.begin([cursor for cursor in cursors if name in cursor.delivered_to])

    async def drain(self) -> None:
        self.begin([])
        for writer in self.writers.values():
            await writer.drain()

    async def deliver(self, name: str, batch: RecordBatch) -> None:
        agent, writer = self._agents[name], self.writers[name]
        cursor, progress = batch.cursor, batch.cursor.progress
        if not progress.assigned:
            return
        check_nothing_skipped(batch, name)
        last, turn_ends = batch.records[-1], time.monotonic() + _TURN_SECONDS
        for record in batch.records:
            while progress.assigned and (needed := agent.take(cursor, record)) is not None:
                writer.wake()
                await needed
            if not progress.assigned:
                return
            if record is last or time.monotonic() > turn_ends:
                agent.outbox.afterwards(partial(progress.finish, name, record.offset + 1))
                await writer.give_way()
                turn_ends = time.monotonic() + _TURN_SECONDS
        cursor.backlog.handled_bytes += batch.size_bytes


def check_nothing_skipped(batch: RecordBatch, reader: str) -> None:
    """Input topics have honest gaps in their offsets, so batches are chained to one another."""
    cursor = batch.cursor
    if cursor.delivered_to[reader] != batch.follows:
        topic, partition = cursor.partition
        raise HandrailError(
            f"the {reader} was not given offset {cursor.delivered_to[reader]} "
            f"of {topic} partition {partition}"
        )
    cursor.delivered_to[reader] = batch.records[-1].offset + 1
