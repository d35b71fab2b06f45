"""The sequencer as an agent. It sets aside the records whose schema it has yet to learn.

A record in Confluent's framing cannot be read until the registry has said what its ID means. It
waits, and so do the later records of its session, which keeps each session in order. All other
records go on. The commit stays behind every waiting record, so a crash loses none of them.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from aiokafka import ConsumerRecord

from handrail.core.envelopes import Origin
from handrail.core.limits import Limits
from handrail.ledger.framing import frame_of, session_named
from handrail.ledger.schema_registry import SchemaLookup, SchemaResolver
from handrail.runtime.faust_app.fetching import PartitionCursor
from handrail.runtime.worker.halt import or_halt
from handrail.runtime.worker.outbox import Outbox, Send
from handrail.runtime.worker.routes import Routes
from handrail.runtime.worker.sequencer import Sequencer

WAITING_BYTES = 16 << 20
"""Past this, a partition that adds to the waiting records is not fetched until they have gone."""
# The record's objects, and perhaps a task and a queue for its session.
_OVERHEAD_BYTES = 2_000
_CONGESTED_PAUSE_SECONDS = 0.005


class _WaitingRecord(NamedTuple):
    cursor: PartitionCursor
    record: ConsumerRecord
    lookup: SchemaLookup | None

    @property
    def size_bytes(self) -> int:
        return len(self.record.value) + _OVERHEAD_BYTES


class SequencerAgent:
    wake: Callable[[], None]

    def __init__(
        self,
        routes: Routes,
        send: Send,
        limits: Limits,
        schemas: SchemaResolver,
        congested: Callable[[], bool],
    ) -> None:
        self._congested = congested
        self.outbox = Outbox(send)
        self._sequencer = Sequencer(routes, self.outbox, limits)
        self._schemas = schemas
        self._waiting: dict[str | None, deque[_WaitingRecord]] = {}
        self._tasks: dict[str | None, asyncio.Task[None]] = {}
        self._waiting_bytes = 0
        self._paused: set[PartitionCursor] = set()

    @property
    def waits_for_registry(self) -> bool:
        """Whether records are waiting because the registry has failed."""
        return bool(self._waiting and self._schemas.failing)

    def begin(self, cursors: Sequence[PartitionCursor]) -> None:
        for task in self._tasks.values():
            task.cancel()
        self._waiting, self._tasks, self._waiting_bytes, self._paused = {}, {}, 0, set()

    def take(self, cursor: PartitionCursor, record: ConsumerRecord) -> Awaitable[None] | None:
        # Receipt starts an event's deadlines, so events wait here while the analysers are behind.
        if self._congested():
            return asyncio.sleep(_CONGESTED_PAUSE_SECONDS)
        self._take(cursor, record)
        return None

    def _take(self, cursor: PartitionCursor, record: ConsumerRecord) -> None:
        frame = frame_of(record.value, record.headers)
        lookup = None if frame is None else self._schemas.look_up(frame.schema_id)
        readable = lookup is None or lookup.done()
        if readable and not self._waiting:
            return self._sequence(record, lookup)
        if frame is None:
            session_id = self._sequencer.session_of(record.value)
        else:
            session_id = session_named(record.value, frame)
        if readable and (session_id is None or session_id not in self._waiting):
            return self._sequence(record, lookup)
        return self._set_aside(session_id, _WaitingRecord(cursor, record, lookup))

    def _sequence(self, record: ConsumerRecord, lookup: SchemaLookup | None) -> None:
        origin = Origin(record.topic, record.partition, record.offset)
        registered = None if lookup is None else lookup.result()
        self._sequencer.take(origin, record.value, record.headers, registered)

    def _set_aside(self, session_id: str | None, waiting: _WaitingRecord) -> None:
        waiting.cursor.progress.open(waiting.record.offset)
        if session_id not in self._waiting:
            self._waiting[session_id] = deque()
            self._tasks[session_id] = asyncio.create_task(self._release_or_halt(session_id))
        self._waiting[session_id].append(waiting)
        self._waiting_bytes += waiting.size_bytes
        if self._waiting_bytes > WAITING_BYTES:
            waiting.cursor.paused = True
            self._paused.add(waiting.cursor)

    async def _release_or_halt(self, session_id: str | None) -> None:
        await or_halt(self._release_in_order(session_id))

    async def _release_in_order(self, session_id: str | None) -> None:
        queue = self._waiting[session_id]
        while queue:
            cursor, record, lookup = waiting = queue[0]
            if lookup is not None:
                # Other sessions wait for the same answer, so this task must not cancel it.
                await asyncio.shield(lookup)
            self._sequence(record, lookup)
            self.outbox.afterwards(partial(cursor.progress.close, record.offset))
            self.wake()
            queue.popleft()
            self._waiting_bytes -= waiting.size_bytes
        del self._waiting[session_id], self._tasks[session_id]
        while self._paused and self._waiting_bytes <= WAITING_BYTES:
            self._paused.pop().paused = False
