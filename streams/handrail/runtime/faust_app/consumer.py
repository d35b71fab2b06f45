"""Delivery and commits. The only offset ever committed is the one that `Progress` vouches for."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import uvloop
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from handrail.kafka.topics import Topics
from handrail.runtime.faust_app.agents import AgentGroup
from handrail.runtime.faust_app.fetching import (
    FetchBacklog,
    FetchThread,
    PartitionCursor,
    RecordBatch,
)
from handrail.runtime.worker import metrics
from handrail.runtime.worker.halt import or_halt

log = logging.getLogger("handrail.worker")

_COMMIT_TIMEOUT_SECONDS = 5


class ConsumerSettings(NamedTuple):
    topics: Topics
    aiokafka_options: dict[str, Any]
    embedded: bool


class Consumer(driver.Consumer):
    _thread: FetchThread

    def __init__(
        self, settings: ConsumerSettings, agents: AgentGroup, *arguments: Any, **options: Any
    ) -> None:
        self._settings, self._agents = settings, agents
        super().__init__(*arguments, **options)
        self._batches: asyncio.Queue[RecordBatch] = asyncio.Queue()
        self._cursors: list[PartitionCursor] = []
        self._committed: dict[TopicPartition, int] = {}
        self._committing = asyncio.Lock()
        self.note_for_commit: Callable[[TopicPartition], str] = lambda _: ""

    def _new_consumer_thread(self) -> FetchThread:
        return FetchThread(
            self,
            self._settings.aiokafka_options,
            log_topic=self._settings.topics.log,
            embedded=self._settings.embedded,
            loop=self.loop,
            thread_loop=uvloop.new_event_loop(),
            beacon=self.beacon,
        )

    @property
    def thread(self) -> FetchThread:
        return self._thread

    async def open(self, starts: dict[TopicPartition, int], generation: int) -> None:
        """Start the agents on these partitions, from these committed offsets."""
        thread, topics, partitions = self._thread, self._settings.topics, list(starts)
        self._committed = dict(starts)
        if unread := [each for each in partitions if starts[each] < 0]:
            oldest = await thread.inside(thread.kafka.beginning_offsets(unread))
            starts |= {each: 0 if each.topic == topics.log else oldest[each] for each in unread}
        # Receipt time starts an event's deadlines, so the sequencer must not outrun the guard.
        backlogs = {topics.log: FetchBacklog(), topics.questions: FetchBacklog()}
        input_backlog = FetchBacklog(downstream=backlogs[topics.log])
        self._cursors = [
            PartitionCursor(
                partition,
                starts[partition],
                self._agents.readers[partition.topic],
                generation=generation,
                backlog=backlogs.get(partition.topic, input_backlog),
                deliver=self._batches.put_nowait,
                expires=partition.topic != topics.log,
            )
            for partition in partitions
        ]
        self._agents.begin(self._cursors)
        self.app.flow_control.resume()
        self.resume_flow()
        await thread.inside(thread.read(self._cursors))

    async def _drain_messages(self, fetcher: Any) -> None:
        await or_halt(self._deliver_for_ever())

    async def _deliver_for_ever(self) -> None:
        while True:
            batch = await self._batches.get()
            cursor = batch.cursor
            if cursor.progress.assigned:
                value: Any = batch
                topic, partition = cursor.partition
                message = Message(
                    *(topic, partition, batch.records[-1].offset, 0.0, 0, None, None, value, None),
                    serialized_value_size=batch.size_bytes,
                    tp=TP(topic, partition),
                    generation_id=cursor.generation,
                )
                await self.callback(message)

    async def wait_empty(self) -> None:
        """Faust calls this before a rebalance and before a stop."""
        for cursor in self._cursors:
            cursor.progress.assigned = False
        await self._agents.drain()
        await self.commit()
        self._cursors = []

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        await or_halt(self._commit_finished())
        return True

    async def _commit_finished(self) -> None:
        async with self._committing:
            self._measure_lag()
            offsets = {
                cursor.partition: offset
                for cursor in self._cursors
                if (offset := cursor.progress.committable) != self._committed[cursor.partition]
            }
            if not offsets:
                return
            noted = {each: (offset, self.note_for_commit(each)) for each, offset in offsets.items()}
            try:
                async with asyncio.timeout(_COMMIT_TIMEOUT_SECONDS):
                    await self._thread.inside(self._thread.kafka.commit(noted))
            except (CommitFailedError, IllegalStateError, TimeoutError) as error:
                # Whoever reads these records again will write the same bytes again.
                log.warning(f"offsets were not committed ({type(error).__name__})")
            else:
                self._committed |= offsets

    def _measure_lag(self) -> None:
        lags = {}
        for cursor in self._cursors:
            subscription = self._thread.client_for(cursor.partition)._subscription.subscription
            assignment = subscription and subscription.assignment
            state = assignment and assignment.state_value(cursor.partition)
            if state and state.has_valid_position and state.lso is not None:
                # The position has passed any transaction markers, which no agent ever sees.
                unhandled = cursor.fetched_to - min(cursor.delivered_to.values())
                lags[cursor.partition] = max(0, state.lso - state.position) + unhandled
        metrics.set_lags(lags)

    async def verify_all_partitions_active(self) -> None:
        """Faust would call every paused partition stuck, and crash if Kafka is slow at start."""
