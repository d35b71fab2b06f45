"""The Faust application: its settings, its ledger table and its agents."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import faust
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver

from handrail.kafka.topics import Topics
from handrail.runtime.faust_app.agents import Agent, AgentGroup
from handrail.runtime.faust_app.consumer import Consumer, ConsumerSettings
from handrail.runtime.faust_app.fetching import RecordBatch
from handrail.runtime.faust_app.recovery import LedgerTableManager
from handrail.runtime.faust_app.table import LedgerTable
from handrail.runtime.worker.halt import halt, or_halt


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
        self.assigned_in_rebalance = 0
        self.last_tick = time.monotonic()
        self._agent_group = AgentGroup()
        self._consumer_settings = ConsumerSettings(names, consumer_options, embedded)
        super().__init__(
            names.prefix,
            datadir=folder,
            tabledir=folder / "tables",
            store="rocksdb://",
            Table=LedgerTable,
            TableManager=LedgerTableManager,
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
        cast(LedgerTableManager, self.tables).recover_with(names, partitions, self.ledger)

    @property
    def serving(self) -> bool:
        return self.rebalancing_count > 0 and not self.rebalancing

    def _new_transport(self) -> driver.Transport:
        transport: Any = driver.Transport(self.conf.broker_consumer, self)
        transport.Consumer = partial(Consumer, self._consumer_settings, self._agent_group)
        return cast(driver.Transport, transport)

    def add_agent(self, name: str, topics: Sequence[str], agent: Agent) -> Callable[[], None]:
        """Run `agent` on `topics`, and return the call that has its outbox written soon."""
        self._agent_group.add(name, topics, agent)

        @self.agent(self.topic(*topics, schema=_BatchSchema(), acks=False), name=name)
        async def read(stream: faust.StreamT[RecordBatch]) -> None:
            try:
                async for batch in stream:
                    await self._agent_group.deliver(name, batch)
            except Exception as error:
                # Faust would start the agent again, at the next event.
                halt(error)

        return self._agent_group.writers[name].wake

    async def on_start(self) -> None:
        await super().on_start()
        # Not the service's own futures: those are cancelled before the last commit.
        work = [writer.write_for_ever() for writer in self._agent_group.writers.values()]
        self._background = [asyncio.create_task(or_halt(each)) for each in (*work, self._tick())]

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.last_tick = time.monotonic()
            for writer in self._agent_group.writers.values():
                writer.tick()

    async def crash(self, reason: BaseException) -> None:
        halt(reason)

    def _crash(self, reason: BaseException) -> None:
        # When one of Faust's own services fails, mode calls this and not `crash`. The worker would
        # stop deciding and still look alive.
        halt(reason)

    async def _on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self.assigned_in_rebalance = self.rebalancing_count
        await super()._on_partitions_assigned(assigned, generation_id)
