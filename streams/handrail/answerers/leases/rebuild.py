"""Bringing Redis back into line with the ledger. The order of the steps is the guarantee:

1. Claim the rebuild. From then on Redis grants nothing.
2. Note where the ledger ends, and read up to there, putting back results and budgets' charges. A
   question is asked only once its hold is in the ledger, so every lease that Redis ever granted
   has its hold before that point.
3. Do so once more when a former primary can no longer be asked (see `primary.py`).
4. Read on until each of those holds has ended, since its grant may still be on its way.
5. Read to the end again. A session's content goes only after its erasure entry is written, so this
   finds the erasure of each entry that was read with no content.
6. Put back the leases that have no result, raise the fence, and trust Redis again.

Nothing is deleted that the ledger does not show as ended, so a rebuild can be repeated or given up
at any point. Entries may come twice and out of order, as they do after a worker's crash.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from handrail.answerers.leases.addresses import RedisFailed
from handrail.answerers.leases.grants import OpenLease, granted_by
from handrail.answerers.leases.store import CLAIM_MS, RebuildStep, RedisLeases
from handrail.clock import now_ms
from handrail.core.entries import Entry
from handrail.core.erased_leases import Kept, read_kept
from handrail.core.leases import Lease
from handrail.core.questions import Ask, Question, questions_of
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.ledger.follower import AsyncFollower, LedgerFollower

_BATCH = 500
_LEASE_PIECES = ("lease", "complete", "release", "doubt", "kept")


class LeaseEntries(Protocol):
    behind: int
    """About how many records are still to be read; 0 only once the noted end has been reached."""

    async def open(self) -> None: ...

    async def note_end(self) -> None: ...

    async def read(self) -> Iterable[Entry]:
        """The next entries that concern leases; none, after a short wait, if there are none."""

    async def close(self) -> None: ...


def lease_entries(connection: Connection) -> LeaseEntries:
    return AsyncFollower(LedgerFollower(connection, pieces=_LEASE_PIECES))


class RebuildInterrupted(HandrailError):
    """The claim was lost, so Redis may lack some of what has been written."""


class Rebuild:
    def __init__(
        self,
        store: RedisLeases,
        ledger: LeaseEntries,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._store, self._ledger, self._report = store, ledger, report
        self._token = secrets.token_hex(16)
        self._asked: set[Lease] = set()
        self._granted: dict[Lease, OpenLease] = {}
        self._erased: set[str] = set()
        self._fence = 0
        self._any_lease = False

    async def run(self, *, force: bool = False) -> bool:
        """False if Redis needs no rebuild, or another process is at it."""
        if not await self._store.rebuild_step("force" if force else "claim", self._token):
            return False
        renewing = asyncio.create_task(self._renew())
        try:
            await self._ledger.open()
            await self._read_to_the_end(note_holds=True)
            # A deployment's first start has no former primary to wait for.
            if self._any_lease or self._store.primary.has_changed:
                await self._store.primary.outlast_the_former_primary()
                await self._read_to_the_end(note_holds=True)
            await self._wait_for_open_holds()
            await self._read_to_the_end(note_holds=False)
            await self._restore()
        except BaseException:
            with suppress(RedisFailed):
                await self._store.rebuild_step("abandon", self._token)
            raise
        finally:
            renewing.cancel()
            await self._ledger.close()
        return True

    async def _read_to_the_end(self, *, note_holds: bool) -> None:
        await self._ledger.note_end()
        while self._ledger.behind:
            self._report(f"{self._ledger.behind:,} ledger records are still to be read")
            await self._read(note_holds=note_holds)

    async def _wait_for_open_holds(self) -> None:
        # A hold that was written again after its lease had ended only looks open. Or it was granted
        # and ended just now, and then the last reading will find its fence and its charges.
        unresolved = await self._store.not_ended(list(self._asked))
        await self._store.mark_unresolved(unresolved)
        self._asked = set(unresolved)
        while self._asked:
            self._report(f"{len(self._asked):,} held calls are still to be decided by a worker")
            await self._read(note_holds=False)

    async def _restore(self) -> None:
        if self._erased:
            await self._store.release_all_of(self._erased, now_ms())
        grants = list(self._granted.values())
        for start in range(0, len(grants), _BATCH):
            await self._store.restore(grants[start : start + _BATCH], self._token)
        await self._step("finish")

    async def _read(self, *, note_holds: bool) -> None:
        outcomes: list[tuple[Question, int]] = []
        grants: list[OpenLease] = []
        for entry in await self._ledger.read():
            self._any_lease = True
            if entry.kept is not None:
                await self._erase(entry.header.session_id, read_kept(entry.kept), entry.header.time)
            if entry.header.session_id in self._erased:
                continue
            if held := granted_by(entry):
                grants.append(held)
                self._fence = max(self._fence, held.fence)
                self._granted[held.lease] = held
                self._asked.discard(held.lease)
            for question in questions_of(entry):
                if question.lease is None:
                    continue
                if question.deadline is None:
                    outcomes.append((question, entry.header.time))
                if question.ask in (Ask.COMPLETE, Ask.RELEASE):
                    self._asked.discard(question.lease)
                    self._granted.pop(question.lease, None)
                elif note_holds and question.ask is Ask.ACQUIRE:
                    self._note_hold(question.lease)
        await self._store.restore_charges(grants, now_ms())
        await self._store.record(outcomes)
        await self._step("renew")

    async def _erase(self, session_id: str, kept: Kept, erased_at: int) -> None:
        self._erased.add(session_id)
        self._asked = {lease for lease in self._asked if lease.session_id != session_id}
        self._fence = max(self._fence, kept.fence)
        await self._store.erase(session_id, kept, now_ms())
        await self._store.erase_per(session_id, kept, erased_at)

    def _note_hold(self, lease: Lease) -> None:
        if lease not in self._granted:
            self._asked.add(lease)

    async def _step(self, step: RebuildStep) -> None:
        if not await self._store.rebuild_step(step, self._token, self._fence):
            raise RebuildInterrupted(
                "Redis lost data again, or another process took over the rebuild"
            )

    async def _renew(self) -> None:
        """Keeps the claim while Kafka is slow."""
        while True:
            await asyncio.sleep(CLAIM_MS / 4000)
            with suppress(RedisFailed):
                await self._store.rebuild_step("renew", self._token)
