"""The server's picture of the ledger, kept current by one task for all requests."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

from handrail import audit
from handrail.client import AsyncGuard
from handrail.core.entries import Entry
from handrail.core.policy import Policy, PolicyError, stored_policy
from handrail.errors import HandrailError
from handrail.web.feeds import batches
from handrail.web.notifier import Notifier
from handrail.web.overview import Overview
from handrail.web.problems import Refused, no_session
from handrail.web.recent import Recent
from handrail.web.subscriptions import Subscriptions
from handrail.web.webhook import Webhook

_READY_SECONDS = 3
_RETRY_SECONDS = 2
_SCANS = 4
_STARTING = "the server is still reading the ledger"

log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, guard: AsyncGuard, policy: Policy | None, webhook: Webhook | None) -> None:
        self.overview = Overview()
        self.subscriptions = Subscriptions()
        self.policy = guard.policy or policy or Policy()
        """The guard's own, or the given one, or else the highest revision in the ledger."""
        self._learns_policy = not (guard.policy or policy)
        self._guard = guard
        self._recent = Recent()
        self._notifier = webhook and Notifier(webhook, lambda e: self.overview.still_waits(e))
        self._current = asyncio.Event()
        self._trouble = _STARTING
        self._scans = asyncio.Semaphore(_SCANS)
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._follow_for_ever())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._notifier:
            await self._notifier.close()

    async def current(self) -> None:
        """Raises Refused unless the picture is up to date: a stale queue would look like none."""
        self.start()
        # Only a server that has just started is worth waiting for.
        with suppress(TimeoutError):
            async with asyncio.timeout(_READY_SECONDS if self._trouble is _STARTING else 0):
                await self._current.wait()
        if not self._current.is_set():
            raise Refused(503, "unavailable", self._trouble, {"Retry-After": str(_RETRY_SECONDS)})

    async def entries(self, session_id: str) -> list[Entry]:
        """A session's entries, from memory if they are there. Raises Refused if it has none."""
        await self.current()
        if entries := self._recent.get(session_id):
            return entries
        if not self.overview.may_hold(session_id):
            raise no_session(session_id)
        async with self._scanning():
            entries = await self._guard.entries(session_id)
        if not entries:
            raise no_session(session_id)
        # What the follower passed meanwhile would otherwise be missing from memory for good.
        if len(entries) >= self.overview.entries_in(session_id):
            for entry in entries:
                self._recent.add(entry)
        return entries

    async def history(self, session_id: str) -> audit.History:
        """Read afresh from where the ledger is stored, and verified."""
        async with self._scanning():
            source = self._guard.connection or await self._guard.entries(session_id)
            return await asyncio.to_thread(audit.history, source, session_id)

    @asynccontextmanager
    async def _scanning(self) -> AsyncIterator[None]:
        async with self._scans:
            try:
                yield
            except audit.NotFound:
                raise
            except HandrailError as error:
                raise Refused(503, "unavailable", str(error)) from None

    async def _follow_for_ever(self) -> None:
        while True:
            try:
                await self._follow()
            except Exception as error:
                log.error("%s", error, exc_info=not isinstance(error, HandrailError))
            # Health shows this to callers with no key, so it names no address.
            self._trouble = "the ledger cannot be read; the server's log says why"
            self._current.clear()
            self.subscriptions.end_all()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow(self) -> None:
        overview, self._recent = Overview(), Recent()
        async with aclosing(batches(self._guard)) as feed:
            async for batch in feed:
                if batch is None:
                    self.overview = overview
                    self._current.set()
                for entry in filter(overview.add, batch or ()):
                    self._take(entry)
                if self._notifier and self._current.is_set():
                    self._notifier.send()

    def _take(self, entry: Entry) -> None:
        self._recent.add(entry)
        if self._current.is_set():
            self.subscriptions.publish(entry)
        if self._notifier:
            self._notifier.note(entry)
        if "policy" in entry.content and self._learns_policy:
            with suppress(PolicyError):
                policy = stored_policy(entry.content["policy"])
                if policy.tables.revision >= self.policy.tables.revision:
                    self.policy = policy
