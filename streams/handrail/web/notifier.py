"""Which holds and freezes the webhook is told of. The ledger is its only memory."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from handrail.clock import now_ms
from handrail.core.entries import Entry
from handrail.core.verdicts import Verdict
from handrail.ledger.projections import awaits_approval
from handrail.web.webhook import Webhook

NEWS_MILLISECONDS = 24 * 3_600_000
"""After a restart, what still waits is announced again unless it is older than this."""
UNDELIVERED = 10_000

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, webhook: Webhook, still_waits: Callable[[Entry], bool]) -> None:
        self._webhook, self._still_waits = webhook, still_waits
        self._noted: dict[tuple[str, str], Entry] = {}
        self._deliveries: dict[str, asyncio.Task[None]] = {}

    def note(self, entry: Entry) -> None:
        header = entry.header
        key = (header.session_id, header.event_id)
        self._noted.pop(key, None)
        is_news = now_ms() - header.time < NEWS_MILLISECONDS
        if is_news and (awaits_approval(header) or header.verdict is Verdict.FREEZE):
            self._noted[key] = Entry(header, entry.hash, "", {})

    def send(self) -> None:
        """Start delivering what has been noted and still waits for a reviewer."""
        noted, self._noted = self._noted, {}
        for entry in filter(self._still_waits, noted.values()):
            if len(self._deliveries) >= UNDELIVERED:
                log.error("webhook: too many notices wait, so msg_%s is dropped", entry.hash)
            elif entry.hash not in self._deliveries:
                self._deliveries[entry.hash] = asyncio.create_task(self._deliver(entry))

    async def close(self) -> None:
        deliveries = list(self._deliveries.values())
        for delivery in deliveries:
            delivery.cancel()
        await asyncio.gather(*deliveries, return_exceptions=True)
        await self._webhook.close()

    async def _deliver(self, entry: Entry) -> None:
        try:
            await self._webhook.deliver(entry, partial(self._still_waits, entry))
        finally:
            del self._deliveries[entry.hash]
