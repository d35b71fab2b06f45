"""The sequencer, as the Faust runtime calls it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiokafka import ConsumerRecord

from handrail.core.envelopes import Origin
from handrail.core.limits import Limits
from handrail.ledger.intake import confluent_id
from handrail.ledger.schema_registry import Resolver
from handrail.runtime.faust_app.fetching import Feed
from handrail.runtime.worker.outbox import Outbox, Send
from handrail.runtime.worker.routes import Routes
from handrail.runtime.worker.sequencer import Sequencer

_CONGESTED_PAUSE_SECONDS = 0.005


class SequencerAgent:
    def __init__(
        self,
        routes: Routes,
        send: Send,
        limits: Limits,
        registry: Resolver,
        congested: Callable[[], bool],
    ) -> None:
        self._congested = congested
        self.outbox = Outbox(send)
        self._sequencer = Sequencer(routes, self.outbox, limits)
        self._registry = registry
        self._resolved: ConsumerRecord | None = None
        self._registered_type: str | None = None

    def begin(self, feeds: Sequence[Feed]) -> None:
        """It keeps nothing from one record to the next."""

    def take(self, feed: Feed, record: ConsumerRecord) -> Awaitable[None] | None:
        # Receipt starts an event's deadlines, so events wait here while the analysers are behind.
        if self._congested():
            return asyncio.sleep(_CONGESTED_PAUSE_SECONDS)
        if record is not self._resolved and (schema_id := confluent_id(record.value)) is not None:
            return self._resolve(record, schema_id)
        origin = Origin(record.topic, record.partition, record.offset)
        self._sequencer.take(origin, record.value, record.headers, self._registered_type)
        return None

    async def _resolve(self, record: ConsumerRecord, schema_id: int) -> None:
        self._registered_type = await self._registry.event_type(schema_id)
        self._resolved = record
