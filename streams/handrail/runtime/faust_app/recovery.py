"""What follows an assignment, in one task that a revocation cancels."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from aiokafka import OffsetAndMetadata, TopicPartition
from faust.tables import TableManager
from faust.types import TP
from mode import Service

from handrail.errors import HandrailError
from handrail.kafka.topics import Topics
from handrail.runtime.faust_app.consumer import Consumer
from handrail.runtime.faust_app.fetching import (
    STALE_LEADER_SECONDS,
    FetchBacklog,
    FetchThread,
    PartitionCursor,
    RecordBatch,
)
from handrail.runtime.faust_app.table import LedgerTable
from handrail.runtime.worker import metrics
from handrail.runtime.worker.halt import or_halt

log = logging.getLogger("handrail.worker")

_REPORT_EVERY_SECONDS = 5


class TableRecovery(Service):
    def __init__(
        self, app: Any, topics: Topics, partitions: int, table: LedgerTable, **service: Any
    ) -> None:
        super().__init__(**service)
        self._app, self._topics, self._partitions, self._table = app, topics, partitions, table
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
        app, began = self._app, time.monotonic()
        consumer: Consumer = app.consumer
        ledgers = [each for each in partitions if each.topic == self._topics.ledger]
        check_assignment(self._topics, self._partitions, partitions)
        try:
            # 1. The table catches up with all that earlier owners wrote.
            thread = consumer.thread
            read = [each for each in partitions if each not in ledgers]
            commits = await thread.inside(thread.commits(read))
            restored = None
            while restored is None:
                ends = await self._ledger_ends(thread, ledgers, commits)
                restored = await self._restore(thread, ends, generation)
            # 2. Only then is anything else fetched.
            await app._fetcher.maybe_start()
            consumer.note_for_commit = self._note_for_commit
            await consumer.open({each: self._start(each, commits) for each in read}, generation)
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

    def _start(
        self, partition: TopicPartition, commits: Mapping[TopicPartition, OffsetAndMetadata]
    ) -> int:
        """All before a trim of the log was committed, though the group may have forgotten that."""
        committed: int = commits[partition].offset
        trimmed = partition.topic == self._topics.log and self._table.log_trimmed_at(
            partition.partition
        )
        return max(committed, trimmed) if trimmed else committed

    def _note_for_commit(self, partition: TopicPartition) -> str:
        """Each commit on the log says how long its ledger partition is known to be."""
        if partition.topic != self._topics.log:
            return ""
        return str(self._table.entries_held(partition.partition))

    async def _ledger_ends(
        self,
        thread: FetchThread,
        ledgers: list[TopicPartition],
        commits: Mapping[TopicPartition, OffsetAndMetadata],
    ) -> dict[TopicPartition, int]:
        """A broker that wakes from a freeze may think that it still leads, and give an old end.

        Restoring only to there would leave entries out of the table, and fork their sessions.
        """
        known = {}
        for ledger in ledgers:
            note = commits[TopicPartition(self._topics.log, ledger.partition)].metadata
            known[ledger] = int(note) if note and note.isdecimal() else 0
        for _ in range(STALE_LEADER_SECONDS):
            ends: dict[TopicPartition, int] = await thread.inside(thread.ends(ledgers))
            short = [ledger for ledger in ledgers if ends[ledger] < known[ledger]]
            if not short:
                return ends
            await asyncio.sleep(1)
        raise HandrailError(
            f"{self._topics.ledger} partition {short[0].partition} had {known[short[0]]:,} records "
            f"and now has {ends[short[0]]:,}, so the broker has lost some. If you have restored it "
            f"from a backup, delete the consumer group {self._topics.prefix}"
        )

    async def _begin_again(self, partition: int, start: int) -> None:
        """The topic has been trimmed, so the table sheds what has been archived."""
        retained = await asyncio.to_thread(self._table.read_retained, partition)
        with closing(retained):
            for _ in self._table.begin_again(partition, retained, start):
                await asyncio.sleep(0)

    async def _restore(
        self, thread: FetchThread, ends: Mapping[TopicPartition, int], generation: int
    ) -> int | None:
        """How many records were new, or None if `handrail archive` trimmed them meanwhile."""
        table = self._table
        batches: asyncio.Queue[RecordBatch | None] = asyncio.Queue()
        backlog, behind = FetchBacklog(), {}
        starts = await thread.inside(thread.kafka.beginning_offsets(list(ends)))
        for ledger in ends:
            if table.entries_held(ledger.partition) > ends[ledger]:
                raise table.foreign(ledger.partition)
            if starts[ledger] > table.trimmed_at(ledger.partition):
                await self._begin_again(ledger.partition, starts[ledger])
            held = table.entries_held(ledger.partition)
            if ends[ledger] > starts[ledger]:
                # The last record that the table holds is read again, to be compared.
                behind[ledger] = PartitionCursor(
                    ledger,
                    max(starts[ledger], held - 1),
                    ["table"],
                    generation=generation,
                    backlog=backlog,
                    deliver=batches.put_nowait,
                    on_trimmed=partial(batches.put_nowait, None),
                )
        await thread.inside(thread.read(list(behind.values())))
        restored, reported = 0, time.monotonic()
        while behind:
            if (batch := await batches.get()) is None:
                return None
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


def check_assignment(topics: Topics, partitions: int, assigned: Sequence[TopicPartition]) -> None:
    logs, ledgers, questions = (
        {each.partition for each in assigned if each.topic == topic}
        for topic in (topics.log, topics.ledger, topics.questions)
    )
    if not logs == ledgers == questions or max(logs, default=0) >= partitions:
        raise HandrailError(
            f"{topics.log}, {topics.ledger} and {topics.questions} no longer have "
            f"{partitions} partitions each; moving sessions would fork their ledgers"
        )


class LedgerTableManager(TableManager):
    def recover_with(self, topics: Topics, partitions: int, table: LedgerTable) -> None:
        recovery: Any = TableRecovery(
            self.app, topics, partitions, table, beacon=self.beacon, loop=self.loop
        )
        self._recovery = recovery

    async def on_start(self) -> None:
        # Faust sleeps for a second here, for tables that are declared late.
        await self._update_channels()
        await self.recovery.start()
