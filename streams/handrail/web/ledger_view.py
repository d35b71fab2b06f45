"""The server's picture of the ledger, kept current by one task for all requests."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, suppress

from cachetools import TTLCache
from msgspec.structs import replace

from handrail import audit
from handrail.audit import Fault
from handrail.core.entries import Entry
from handrail.core.policy import Policy, PolicyError, stored_policy
from handrail.errors import HandrailError
from handrail.ledger.erasures import erasure_in, flaw_in
from handrail.web.damage import DamageLog, lost
from handrail.web.entry_cache import EntryCache
from handrail.web.labels import LabelStore
from handrail.web.notifier import Notifier
from handrail.web.overview import Overview
from handrail.web.problems import ApiError, no_session
from handrail.web.stored_ledger import Milestone, StoredLedger, published_policies
from handrail.web.subscriptions import Subscriptions
from handrail.web.webhook import Webhook

READ_ONLY = (
    "the ledger file did not verify, so this server decides nothing. Run handrail verify on the "
    "file, restore it from a backup or move it aside, and start the server again"
)

_READY_SECONDS = 3
_RETRY_SECONDS = 2
_POLICY_SECONDS = 10
_SCANS = 4
_NOT_FOUND_KEPT, _NOT_FOUND_SECONDS = 1_000, 60
_STARTING = "the server is still reading the ledger"

log = logging.getLogger(__name__)


class LedgerView:
    def __init__(
        self,
        stored: StoredLedger,
        policy: Policy | None,
        webhook: Webhook | None,
        labels: LabelStore,
    ) -> None:
        self.stored, self._labels = stored, labels
        self.overview = Overview()
        self.subscriptions = Subscriptions()
        self.reading = secrets.token_hex(8)
        """Changes whenever the ledger is read anew, so that no earlier answer passes as current."""
        own = stored.guard.policy if stored.guard else None
        self.policy = own or policy or Policy()
        """The policy in force: the guard's own, or else the newest that the workers have used."""
        self._policy_age = None if own else (0, 0)
        self._policy_for_traces = own or policy
        self._cache = EntryCache()
        self._not_found: TTLCache[str, None] = TTLCache(_NOT_FOUND_KEPT, _NOT_FOUND_SECONDS)
        self._notifier = webhook and Notifier(webhook, lambda e: self.overview.still_waits(e))
        self._current = asyncio.Event()
        self._trouble = _STARTING
        self._scans = asyncio.Semaphore(_SCANS)
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def policy_for_traces(self) -> Policy:
        return self._policy_for_traces or self.policy

    def start(self) -> None:
        if not self._tasks:
            jobs = (
                self._follow_for_ever(),
                self._follow_policies(),
                self._check_checkpoints(),
                self._erase_archived_labels(),
            )
            self._tasks = [asyncio.create_task(job) for job in jobs]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._notifier:
            await self._notifier.close()

    async def current(self) -> None:
        """Raises ApiError unless the picture is up to date: a stale queue would look like none."""
        self.start()
        # Only a server that has just started is worth waiting for.
        with suppress(TimeoutError):
            async with asyncio.timeout(_READY_SECONDS if self._trouble is _STARTING else 0):
                await self._current.wait()
        if not self._current.is_set():
            raise ApiError(503, "unavailable", self._trouble, {"Retry-After": str(_RETRY_SECONDS)})

    def damage_in(self, session_id: str) -> Fault | None:
        return self.overview.damage.sessions.get(session_id)

    async def entries(self, session_id: str) -> list[Entry]:
        """A session's entries, from memory if they are there. Raises ApiError if it has none."""
        await self.current()
        if entries := self._cache.get(session_id):
            return entries
        # An archived session is in no list, and only a look for it can tell it from none.
        seen = self.overview.end_of(session_id)
        unlisted = not (seen and seen.entries)
        may_hold = self.stored.connection or self.overview.may_hold(session_id)
        if not unlisted or (may_hold and session_id not in self._not_found):
            async with self._scanning():
                entries = await self.stored.entries(session_id)
            if unlisted and not entries:
                self._not_found[session_id] = None
        if not entries:
            raise self._absent(session_id)
        # What the follower passed meanwhile would otherwise be missing from memory for good.
        seen = self.overview.end_of(session_id)
        if seen is None or 0 < seen.entries <= entries[-1].header.seq + 1:
            self._cache.put(session_id, entries)
        return entries

    async def history(self, session_id: str) -> audit.History:
        """Read afresh from where it is stored, verified, and compared with what was read before."""
        seen = self.overview.end_of(session_id)
        try:
            async with self._scanning():
                history = await self.stored.history(session_id)
        except audit.NotFound:
            if seen and seen.entries:
                self.overview.damage.add(lost(session_id, seen, 0))
            raise self._absent(session_id) from None
        outcome, hashes = history.verification, {entry.hash for entry in history.entries}
        if outcome.ok and seen and seen.entries and seen.hash not in hashes:
            fault = lost(session_id, seen, len(hashes))
            history.verification = replace(outcome, ok=False, faults=(fault,), fault_count=1)
        for fault in history.verification.faults:
            self.overview.damage.add(fault)
        return history

    async def find(self, where: audit.Filter) -> Iterator[audit.SessionSummary]:
        async with self._scanning():
            return await self.stored.find(where)

    def _absent(self, session_id: str) -> ApiError:
        fault = self.damage_in(session_id)
        return ApiError(409, "damaged", str(fault)) if fault else no_session(session_id)

    @asynccontextmanager
    async def _scanning(self) -> AsyncIterator[None]:
        async with self._scans:
            try:
                yield
            except audit.NotFound:
                raise
            except HandrailError as error:
                raise ApiError(503, "unavailable", str(error)) from None

    async def _follow_for_ever(self) -> None:
        while True:
            try:
                await self._follow()
            except Exception as error:
                log.error("%s", error, exc_info=not isinstance(error, HandrailError))
                # Health shows this to callers with no key, so it names no address.
                self._trouble = "the ledger cannot be read; the server's log says why"
            else:
                self._trouble = _STARTING
            self._current.clear()
            self.subscriptions.end_all()
            await asyncio.sleep(0 if self._trouble is _STARTING else _RETRY_SECONDS)

    async def _follow(self) -> None:
        overview, self._cache = Overview(), EntryCache()
        async with aclosing(self.stored.batches(await self._labelled())) as batches:
            async for batch in batches:
                if batch is Milestone.CAUGHT_UP:
                    self.overview, self.reading = overview, secrets.token_hex(8)
                    self._current.set()
                elif batch is Milestone.PARTIAL:
                    overview.partial = True
                elif batch is Milestone.FILE_CHANGED:
                    await self._verify_all(DamageLog())
                else:
                    for item in batch:
                        if isinstance(item, Fault):
                            overview.damage.add(item)
                        elif overview.add(item):
                            if item.is_erasure and not flaw_in(item):
                                await self._erase_labels(item.header.session_id)
                            self._take(item, sound=overview.is_sound(item.header.session_id))
                if self._notifier and self._current.is_set():
                    self._notifier.send()

    def _take(self, entry: Entry, *, sound: bool) -> None:
        self._cache.add(entry)
        if not sound:
            return
        if self._current.is_set():
            self.subscriptions.publish(entry)
        if self._notifier:
            self._notifier.note(entry)
        if entry.policy_text is not None:
            with suppress(PolicyError):
                self._learn(stored_policy(entry.policy_text), entry.header.time)

    async def _labelled(self) -> set[str]:
        """These may have been erased while no server ran, and then their labels must go."""
        try:
            labels = await asyncio.to_thread(self._labels.all, "")
        except HandrailError as error:
            log.error("%s", error)
            return set()
        return {label.session_id for label in labels if label.session_id}

    async def _erase_labels(self, session_id: str) -> None:
        try:
            await asyncio.to_thread(self._labels.remove_session, session_id)
        except HandrailError as error:
            log.error("an erased session's labels remain: %s", error)

    async def _erase_archived_labels(self) -> None:
        """The follower never meets an erasure that was trimmed from the topic before it began."""
        await self._current.wait()
        for session_id in await self._labelled():
            if self.overview.end_of(session_id) is None:
                try:
                    erasure = erasure_in(await self.stored.entries(session_id))
                except HandrailError as error:
                    log.error("a labelled session cannot be read: %s", error)
                    continue
                if erasure and not flaw_in(erasure):
                    await self._erase_labels(session_id)

    def _learn(self, policy: Policy, time: int) -> None:
        age = (policy.tables.revision, time)
        if self._policy_age is not None and age >= self._policy_age:
            self.policy, self._policy_age = policy, age

    async def _verify_all(self, damage: DamageLog) -> None:
        for fault in await asyncio.to_thread(self.stored.faults, self.overview.ends()):
            damage.add(fault)
        self.overview.damage, self.reading = damage, secrets.token_hex(8)

    async def _follow_policies(self) -> None:
        """A reviewer whom a new policy lists is in no entry until some session goes on."""
        while self.stored.connection:
            with suppress(HandrailError):
                for found in await asyncio.to_thread(published_policies, self.stored.connection):
                    self._learn(*found)
            await asyncio.sleep(_POLICY_SECONDS)

    async def _check_checkpoints(self) -> None:
        """Only a checkpoint shows what was cut or deleted before this server started."""
        if self.stored.checkpoints and (self.stored.connection or self.stored.path):
            await self._current.wait()
            try:
                await self._verify_all(self.overview.damage)
            except HandrailError as error:
                log.error("%s", error)
