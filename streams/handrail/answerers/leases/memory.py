"""Keys, locks and budgets for one process. The Lua in `scripts/` keeps the same rules for Redis."""

from msgspec.structs import replace

from handrail.answerers.leases.budgets import MemoryBudgets
from handrail.answerers.leases.grants import Busy, Resource, granted_at, granted_by
from handrail.answerers.leases.wait_queue import ResourceName, name_of, resources_of
from handrail.core.entries import Entry
from handrail.core.envelopes import (
    Completed,
    Conflict,
    Free,
    Granted,
    InDoubt,
    LeaseReply,
    ResultErased,
)
from handrail.core.erased_leases import Kept, lease_id, read_kept
from handrail.core.leases import Lease
from handrail.core.questions import Ask, Question, questions_of

__all__ = ["Busy", "MemoryLeases"]


class MemoryLeases:
    def __init__(self) -> None:
        self._fence = 0
        self._held: dict[Lease, Granted] = {}
        self._ended: dict[str, Ask] = {}
        self._results: dict[ResourceName, tuple[str, str] | ResultErased] = {}
        self._erased_sessions: set[str] = set()
        self._erased_locks: dict[ResourceName, int] = {}
        """Until when an erased session's call may be running under each."""
        # A name has several holders only while `restore` has yet to reach the end of one of them.
        self._holders: dict[ResourceName, list[Lease]] = {}
        self._budgets = MemoryBudgets()

    def answer(self, question: Question, now_ms: int) -> LeaseReply | Busy | None:
        """None where there is nothing to say: the question needs no answer, or no longer does."""
        lease = question.lease
        if question.ask is Ask.ERASE:
            self._erase(question.session_id, read_kept(question.result or ""))
        elif lease is None or lease.session_id in self._erased_sessions:
            pass
        elif question.ask in (Ask.COMPLETE, Ask.RELEASE):
            self._end(lease, question, now_ms)
        elif question.ask is Ask.DOUBT:
            if grant := self._held.get(lease):
                self._held[lease] = replace(grant, expires_at=min(grant.expires_at, now_ms))
        elif question.deadline is None or now_ms < question.deadline:
            return self._take(lease, now_ms, looking=question.ask is Ask.LOOKUP)
        return None

    def restore(self, entry: Entry) -> None:
        """Take in an entry of an earlier run. Sessions may come in any order."""
        if entry.header.session_id in self._erased_sessions:
            return
        if grant := granted_by(entry):
            self._fence = max(self._fence, grant.fence)
            ended = self._ended.get(lease_id(grant.lease))
            if ended is None and grant.lease not in self._held:
                self._hold(grant.lease, Granted(grant.fence, grant.expires_at))
            if ended is not Ask.RELEASE:
                self._budgets.charge(grant.lease, granted_at(grant))
        for question in questions_of(entry):
            if question.deadline is None:
                self.answer(question, entry.header.time)

    def _take(self, lease: Lease, now_ms: int, *, looking: bool) -> LeaseReply | Busy | None:
        if completed := self._results.get(name_of(lease, "key")):
            if isinstance(completed, ResultErased):
                return completed
            binding, result = completed
            return Completed(result) if binding == lease.binding else Conflict()
        if lease_id(lease) in self._ended:
            return None
        if not looking and lease in self._held:
            return self._held[lease]
        if obstacle := self._obstacle(lease, ("key",) if looking else ("key", "lock"), now_ms):
            return obstacle
        if refusal := self._budgets.refusal(lease, now_ms):
            return refusal
        if looking:
            return Free()
        self._fence += 1
        self._hold(lease, Granted(self._fence, now_ms + lease.duration_ms))
        self._budgets.charge(lease, now_ms)
        return self._held[lease]

    def _obstacle(
        self, lease: Lease, wanted: tuple[Resource, ...], now_ms: int
    ) -> Conflict | InDoubt | Busy | None:
        holders = [
            (resource, holder, self._held[holder].expires_at)
            for resource in wanted
            for holder in self._holders.get(name_of(lease, resource), ())
        ]
        if any(resource == "key" and by.binding != lease.binding for resource, by, _ in holders):
            return Conflict()
        for _, holder, expires_at in holders:
            if expires_at <= now_ms:
                return InDoubt(holder.session_id, holder.call_id)
        waits = [(resource, expires_at) for resource, _, expires_at in holders]
        if self._erased_locks and "lock" in wanted:
            waits.append(("lock", self._erased_locks.get(name_of(lease, "lock"), 0)))
        waits = [(resource, until) for resource, until in waits if now_ms < until]
        if not waits:
            return None
        resources, expiries = zip(*waits, strict=True)
        return Busy(tuple(dict.fromkeys(resources)), min(expiries))

    def _hold(self, lease: Lease, grant: Granted) -> None:
        self._held[lease] = grant
        for name in resources_of(lease):
            self._holders.setdefault(name, []).append(lease)

    def _drop(self, lease: Lease) -> None:
        if self._held.pop(lease, None):
            for name in resources_of(lease):
                self._holders[name].remove(lease)
                if not self._holders[name]:
                    del self._holders[name]

    def _end(self, lease: Lease, ending: Question, now_ms: int) -> None:
        self._drop(lease)
        id = lease_id(lease)
        # A call that was given up may still report that it ran. That word stands, in either order.
        if ending.ask is Ask.RELEASE:
            if self._ended.setdefault(id, Ask.RELEASE) is Ask.RELEASE:
                self._budgets.refund(lease)
            return
        if self._ended.get(id) is Ask.RELEASE:
            self._budgets.charge(lease, now_ms)
        self._ended[id] = Ask.COMPLETE
        if lease.key is not None and ending.result is not None:
            self._results.setdefault(name_of(lease, "key"), (lease.binding, ending.result))

    def _erase(self, session_id: str, kept: Kept) -> None:
        self._erased_sessions.add(session_id)
        self._fence = max(self._fence, kept.fence)
        for lease in [lease for lease in self._held if lease.session_id == session_id]:
            self._drop(lease)
            self._budgets.refund(lease)
        for call in kept.calls:
            if call.key:
                self._results["key", call.key] = ResultErased()
            if call.lock:
                name: ResourceName = "lock", call.lock
                self._erased_locks[name] = max(call.locked_until, self._erased_locks.get(name, 0))
            for position, amount in call.charges:
                self._budgets.add(kept.accounts[position].digest, call.id, amount, call.charged_at)
