"""The Faust application: its settings, its ledger table, and the loop that every agent batches."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, cast

import faust
from aiokafka import ConsumerRecord, TopicPartition
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver

from handrail.errors import HandrailError
from handrail.kafka.topics import Topics
from handrail.runtime.faust_app.consumer import Consumer, check_nothing_skipped
from handrail.runtime.faust_app.fetching import PartitionCursor, RecordBatch
from handrail.runtime.faust_app.recovery import Tables
from handrail.runtime.faust_app.table import LedgerTable
from handrail.runtime.faust_app.writing import Writer
from handrail.runtime.worker.halt import halt, or_halt
from handrail.runtime.worker.outbox import Outbox

# How long one agent keeps the event loop from the others, and from its own writes.
_TURN_SECONDS = 0.003


class Agent(Protocol):
    outbox: Outbox

    def begin(self, cursors: Sequence[PartitionCursor]) -> None:
        """These partitions are the agent's, until their progress is no longer `assigned`."""

    def take(self, cursor: PartitionCursor, record: ConsumerRecord) -> Awaitable[None] | None:
        """Handle a record, or return what must be awaited before it is offered again."""


class _Transport(driver.Transport):
    Consumer = Consumer


class _BatchSchema(faust.Schema[Any, Any]):
    """Agents decode for themselves, as Faust would acknowledge what it cannot decode."""

    def loads_key(self, app: Any, message: Any, **options: Any) -> None:
        return None

    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class _Boot(BootStrategy):
    enable_kafka_producer = False
    enable_sensors = False


class App(faust.App):
    BootStrategy = _Boot

    def __init__(
        self,
        names: Topics,
        *,
        partitions: int,
        folder: Path,
        consumer_options: dict[str, Any],
        embedded: bool,
    ) -> None:
        self.names = names
        self.consumer_options = consumer_options
        self.embedded = embedded
        self.readers: defaultdict[str, list[str]] = defaultdict(list)
        self.assigned_in_rebalance = 0
        self.last_tick = time.monotonic()
        self._partitions = partitions
        self._members: dict[str, tuple[Agent, Writer]] = {}
        super().__init__(
            names.prefix,
            datadir=folder,
            tabledir=folder / "tables",
            store="rocksdb://",
            Table=LedgerTable,
            TableManager=Tables,
            # Faust lets variables such as APP_VERSION and BROKER_URL override these settings.
            env_prefix="HANDRAIL_FAUST",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            broker_commit_interval=1.0,
            # `FetchBacklog` bounds the queues, in bytes.
            stream_buffer_maxsize=1_000_000,
        )
        changelog = self.topic(names.ledger, acks=False)
        self.ledger = cast(LedgerTable, self.Table("ledger", changelog_topic=changelog))

    @property
    def kafka(self) -> Consumer:
        return cast(Consumer, self.consumer)

    @property
    def serving(self) -> bool:
        return self.rebalancing_count > 0 and not self.rebalancing

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def add_agent(self, name: str, topics: Sequence[str], agent: Agent) -> Callable[[], None]:
        """Run `agent` on `topics`, and return the call that has its outbox written soon."""
        writer = Writer(agent.outbox)
        self._members[name] = agent, writer
        for topic in topics:
            self.readers[topic].append(name)

        @self.agent(self.topic(*topics, schema=_BatchSchema(), acks=False), name=name)
        async def read(stream: faust.StreamT[RecordBatch]) -> None:
            try:
                async for batch in stream:
                    await _take_batch(batch, name, agent, writer)
            except Exception as error:
                # Faust would start the agent again, at the next event.
                halt(error)

        return writer.wake

    async def on_start(self) -> None:
        await super().on_start()
        # Not the service's own futures: those are cancelled before the last commit.
        work = [writer.write_for_ever() for _, writer in self._members.values()]
        self._background = [asyncio.create_task(or_halt(each)) for each in (*work, self._tick())]

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.last_tick = time.monotonic()
            for _, writer in self._members.values():
                writer.tick()

    async def crash(self, reason: BaseException) -> None:
        halt(reason)

    async def _on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self.assigned_in_rebalance = self.rebalancing_count
        await super()._on_partitions_assigned(assigned, generation_id)

    def check_assignment(self, assigned: Sequence[TopicPartition]) -> None:
        log, ledger, questions = (
            {each.partition for each in assigned if each.topic == topic}
            for topic in (self.names.log, self.names.ledger, self.names.questions)
        )
        if not log == ledger == questions or max(log, default=0) >= self._partitions:
            raise HandrailError(
                f"{self.names.log}, {self.names.ledger} and {self.names.questions} no longer have "
                f"{self._partitions} partitions each; moving sessions would fork their ledgers"
            )

    def on_open(self, cursors: Sequence[PartitionCursor]) -> None:
        for name, (agent, _) in self._members.items():
            agent.begin([cursor for cursor in cursors if name in cursor.delivered_to])

    async def drain(self) -> None:
        for agent, _ in self._members.values():
            agent.begin([])
        for _, writer in self._members.values():
            await writer.drain()


async def _take_batch(batch: RecordBatch, name: str, agent: Agent, writer: Writer) -> None:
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
