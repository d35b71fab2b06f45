"""Delivery and commits. The only offset ever committed is the one that `Progress` vouches for."""

import asyncio
import logging
from typing import TYPE_CHECKING, Any

import uvloop
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from handrail.errors import HandrailError
from handrail.runtime.faust_app.fetching import (
    FetchBacklog,
    FetchThread,
    PartitionCursor,
    RecordBatch,
)
from handrail.runtime.worker import metrics
from handrail.runtime.worker.halt import or_halt

if TYPE_CHECKING:
    from handrail.runtime.faust_app.app import App

log = logging.getLogger("handrail.worker")

_COMMIT_TIMEOUT_SECONDS = 5


class Consumer(driver.Consumer):
    app: "App"
    _thread: FetchThread

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._batches: asyncio.Queue[RecordBatch] = asyncio.Queue()
        self._cursors: list[PartitionCursor] = []
        self._committed: dict[TopicPartition, int] = {}
        self._committing = asyncio.Lock()

    def _new_consumer_thread(self) -> FetchThread:
        return FetchThread(
            self,
            self.app.consumer_options,
            log_topic=self.app.names.log,
            embedded=self.app.embedded,
            loop=self.loop,
            thread_loop=uvloop.new_event_loop(),
            beacon=self.beacon,
        )

    @property
    def thread(self) -> FetchThread:
        return self._thread

    async def open(self, partitions: list[TopicPartition], generation: int) -> None:
        """Start the agents on these partitions, from the committed offsets."""
        thread, topics = self._thread, self.app.names
        starts = await thread.inside(thread.starts(partitions))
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
                self.app.readers[partition.topic],
                generation=generation,
                backlog=backlogs.get(partition.topic, input_backlog),
                deliver=self._batches.put_nowait,
                expires=partition.topic != topics.log,
            )
            for partition in partitions
        ]
        self.app.on_open(self._cursors)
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
        await self.app.drain()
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
            try:
                async with asyncio.timeout(_COMMIT_TIMEOUT_SECONDS):
                    await self._thread.inside(self._thread.kafka.commit(offsets))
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

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would report every paused ledger partition as stuck."""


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
