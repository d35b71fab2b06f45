"""What follows an assignment, in one task that a revocation cancels."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING, Any

from aiokafka import TopicPartition
from faust.tables import TableManager
from faust.types import TP
from mode import Service

from handrail.errors import HandrailError
from handrail.runtime.faust_app.fetching import FetchBacklog, PartitionCursor, RecordBatch
from handrail.runtime.worker import metrics
from handrail.runtime.worker.halt import or_halt

if TYPE_CHECKING:
    from handrail.runtime.faust_app.app import App

log = logging.getLogger("handrail.worker")

_REPORT_EVERY_SECONDS = 5


class Recovery(Service):
    def __init__(self, app: "App", **service: Any) -> None:
        super().__init__(**service)
        self.app = app
        self.completed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        metrics.READY.set(0)
        if self._task:
            self._task.cancel()

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int
    ) -> None:
        partitions = sorted(TopicPartition(*each) for each in assigned)
        self._task = asyncio.create_task(or_halt(self._recover(partitions, generation_id)))

    async def _recover(self, partitions: list[TopicPartition], generation: int) -> None:
        app, began = self.app, time.monotonic()
        ledgers = [each for each in partitions if each.topic == app.names.ledger]
        app.check_assignment(partitions)
        try:
            # 1. The table catches up with all that earlier owners wrote.
            restored = await self._restore(ledgers, generation)
            # 2. Only then is anything else fetched.
            await app._fetcher.maybe_start()
            await app.kafka.open([each for each in partitions if each not in ledgers], generation)
        except Exception:
            # The consumer's thread hears of a rebalance first, and its calls then fail.
            if app.rebalancing_count != app.assigned_in_rebalance:
                return
            raise
        app.on_rebalance_end()
        self.completed.set()
        seconds = time.monotonic() - began
        metrics.RECOVERY_SECONDS.set(seconds)
        metrics.ASSIGNED_PARTITIONS.set(len(ledgers))
        metrics.READY.set(1)
        owned = [each.partition for each in ledgers]
        facts = {"partitions": owned, "restored": restored, "seconds": round(seconds, 3)}
        log.info("ready", extra={"facts": facts})

    async def _restore(self, ledgers: list[TopicPartition], generation: int) -> int:
        thread, table = self.app.kafka.thread, self.app.ledger
        ends = await thread.inside(thread.kafka.end_offsets(ledgers))
        batches: asyncio.Queue[RecordBatch] = asyncio.Queue()
        backlog, behind = FetchBacklog(), {}
        for ledger in ledgers:
            held = table.entries_held(ledger.partition)
            if held > ends[ledger]:
                raise table.foreign(ledger.partition)
            if ends[ledger]:
                # The last record that the table holds is read again, to be compared.
                behind[ledger] = PartitionCursor(
                    ledger,
                    max(0, held - 1),
                    ["table"],
                    generation=generation,
                    backlog=backlog,
                    deliver=batches.put_nowait,
                )
        await thread.inside(thread.read(list(behind.values())))
        restored, reported = 0, time.monotonic()
        while behind:
            batch = await batches.get()
            ledger = batch.cursor.partition
            if batch.records[0].offset != batch.follows:
                raise HandrailError(
                    f"{ledger.topic} partition {ledger.partition} has no offset {batch.follows}: "
                    "the ledger must never be compacted or deleted from"
                )
            restored += table.restore(ledger.partition, batch.records)
            backlog.handled_bytes += batch.size_bytes
            if batch.records[-1].offset + 1 >= ends[ledger]:
                behind.pop(ledger, None)
            if time.monotonic() - reported > _REPORT_EVERY_SECONDS:
                reported = time.monotonic()
                log.info("restoring the ledger", extra={"facts": {"restored": restored}})
            await asyncio.sleep(0)
        return restored


class Tables(TableManager):
    @property
    def recovery(self) -> Any:
        if self._recovery is None:
            app: Any = self.app
            recovery: Any = Recovery(app, beacon=self.beacon, loop=self.loop)
            self._recovery = recovery
        return self._recovery

    async def on_start(self) -> None:
        # Faust sleeps for a second here, for tables that are declared late.
        await self._update_channels()
        await self.recovery.start()
