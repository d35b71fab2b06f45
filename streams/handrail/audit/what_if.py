"""Which past decisions another policy, or today's detector, would change."""

from collections.abc import Iterator
from heapq import heappop, heappush

from msgspec import Struct

from handrail.answerers.leases.memory import MemoryLeases
from handrail.audit.faults import Fault
from handrail.audit.replaying import FORGERY_ERRORS, VerifiedLedger, unreplayable
from handrail.audit.rerun import Rerun
from handrail.audit.verifying import Progress
from handrail.core.entries import Entry
from handrail.core.policy import Policy
from handrail.core.verdicts import Reason, Verdict
from handrail.ledger.reader import Source

_KNOCK_ON = {
    Reason.SESSION_FROZEN,
    Reason.SESSION_RESET,
    Reason.PARENT_REFUSED,
    Reason.PARENT_DISCARDED,
    Reason.NOT_A_CALL,
    Reason.NOT_FROZEN,
}


class Ruling(Struct, frozen=True):
    verdict: Verdict
    reason: str
    message: str


class Change(Struct, frozen=True, kw_only=True):
    session_id: str
    event_id: str
    before: Ruling
    after: Ruling | None
    """None if it cannot be known, or if the session would be full and the event a dead letter."""
    needs: str | None = None
    """The answer that the new policy would need, and that was never recorded."""
    knock_on: bool = False
    """It changes only because another event's decision does."""
    supposed: bool = False
    """It comes after an event that `needs` something, and supposes that that went as it did."""


class WhatIf:
    """Iterate it, once, for the changes. The counts are complete when that ends.

    Recorded findings are used again wherever the question is the same, unless `redetect` is set.
    """

    def __init__(
        self,
        source: Source,
        policy: Policy | None = None,
        session_id: str | None = None,
        *,
        redetect: bool = False,
        progress: Progress | None = None,
    ) -> None:
        self.events = self.sessions = 0
        self.other_engine = 0
        """Sessions of another engine version, where a change may not be the policy's doing."""
        self._policy, self._redetect = policy, redetect
        self._progress = progress or (lambda done: None)
        self._session_id = session_id
        # What a session may spend depends on what all the others have.
        read = None if policy and policy.tables.budgets else session_id
        self._ledger = VerifiedLedger(source, read, lambda done: self._progress(done / 3))

    @property
    def faults(self) -> tuple[Fault, ...]:
        """Why sessions were passed over, or that there were none."""
        return tuple(self._ledger.faults.listed)

    @property
    def fault_count(self) -> int:
        return self._ledger.faults.count

    def __iter__(self) -> Iterator[Change]:
        done = 0
        for session_id, rerun in self._reruns():
            done += rerun.entries
            self._progress((1 + 2 * done / self._ledger.size) / 3)
            if self._session_id in (None, session_id):
                self.sessions += 1
                self.events += len(rerun.past.nodes)
                self.other_engine += rerun.of_another_engine
                yield from _changes(rerun, rerun.latest)

    def _reruns(self) -> Iterator[tuple[str, Rerun]]:
        """Sessions share budgets, so they are run together, in order of time. Only those that
        overlap are in memory at once."""
        ledger, budgets = self._ledger, MemoryLeases()
        due: list[tuple[int, str]] = sorted(
            (ledger.first(session_id).header.time, session_id)
            for session_id in ledger.sessions()
            if not ledger.faults.has(session_id)
        )
        running: dict[str, tuple[Rerun, Iterator[int]]] = {}
        while due:
            _, session_id = heappop(due)
            try:
                if session_id not in running:
                    recorded = [ledger.decode(stored) for stored in ledger.stored(session_id)]
                    if any(entry.is_erasure for entry in recorded):
                        continue
                    rerun = Rerun(recorded, self._policy, budgets, redetect=self._redetect)
                    running[session_id] = rerun, rerun.run()
                time = next(running[session_id][1], None)
            except FORGERY_ERRORS as error:
                ledger.faults.add(unreplayable(session_id, error))
                running.pop(session_id, None)
                continue
            if time is None:
                yield session_id, running.pop(session_id)[0]
            else:
                heappush(due, (time, session_id))


def _changes(rerun: Rerun, latest: dict[str, Entry]) -> Iterator[Change]:
    supposed = False
    for node in rerun.past.nodes.values():
        if node.last.is_archival:
            continue
        needs, entry = rerun.unknown.get(node.id), latest.get(node.id)
        before = _ruling(node.last)
        after = _ruling(entry) if entry and needs is None else None
        if after is None or after.verdict is not before.verdict:
            yield Change(
                session_id=node.last.header.session_id,
                event_id=node.id,
                before=before,
                after=after,
                needs=needs,
                knock_on=after is not None
                and not _KNOCK_ON.isdisjoint({before.reason, after.reason}),
                supposed=supposed,
            )
        supposed |= needs is not None


def _ruling(entry: Entry) -> Ruling:
    header, message = entry.header, entry.message
    # A dry run is always blocked. What it was told is the part that a policy changes.
    if header.reason == Reason.DRY_RUN and header.would_verdict:
        return Ruling(header.would_verdict, header.would_reason or "", message)
    return Ruling(header.verdict, header.reason, message)
