"""Keys and locks for one process. The scripts in `scripts/` are the same rules for Redis."""

from msgspec import Struct

from handrail.answerers.leases.held import granted_by
from handrail.core.entries import Entry
from handrail.core.envelopes import Completed, Conflict, Free, Granted, InDoubt, LeaseReply
from handrail.core.leases import Lease
from handrail.core.questions import Ask, Question, questions_of

__all__ = ["Busy", "MemoryLeases"]

_Name = tuple[str, str | None]


class Busy(Struct, frozen=True):
    """Another call holds the key or the lock. Ask again when a lease ends, or at `until`."""

    until: int


class MemoryLeases:
    def __init__(self) -> None:
        self._fence = 0
        self._held: dict[Lease, Granted] = {}
        self._ended: set[Lease] = set()
        self._results: dict[_Name, tuple[str, str]] = {}
        # A name has several holders only while `restore` has yet to reach the end of one of them.
        self._keys: dict[_Name, list[Lease]] = {}
        self._locks: dict[_Name, list[Lease]] = {}

    def answer(self, question: Question, now_ms: int) -> LeaseReply | Busy | None:
        """None where there is nothing to say: the question needs no answer, or no longer does."""
        lease = question.lease
        assert lease is not None
        if question.ask in (Ask.COMPLETE, Ask.RELEASE):
            self._end(lease, question.result)
            return None
        if question.deadline is not None and question.deadline <= now_ms:
            return None
        return self._take(lease, now_ms, looking=question.ask is Ask.LOOKUP)

    def holds(self, lease: Lease) -> bool:
        return lease in self._held

    def restore(self, entry: Entry) -> None:
        """Take in an entry of an earlier run. Sessions may come in any order."""
        if (held := granted_by(entry)) and held.lease not in self._ended:
            self._fence = max(self._fence, held.fence)
            self._hold(held.lease, Granted(held.fence, held.expires_at))
        for question in questions_of(entry):
            if question.lease and question.ask in (Ask.COMPLETE, Ask.RELEASE):
                self._end(question.lease, question.result)

    def _take(self, lease: Lease, now_ms: int, *, looking: bool) -> LeaseReply | Busy | None:
        key, lock = (lease.deployment, lease.key), (lease.deployment, lease.lock)
        if completed := self._results.get(key):
            binding, result = completed
            return Completed(result) if binding == lease.binding else Conflict()
        if lease in self._ended:
            return None
        if not looking and lease in self._held:
            return self._held[lease]
        users = self._keys.get(key, [])
        if any(user.binding != lease.binding for user in users):
            return Conflict()
        holders = users if looking else users + self._locks.get(lock, [])
        for holder in holders:
            if self._held[holder].expires_at <= now_ms:
                return InDoubt(holder.session_id, holder.call_id)
        if holders:
            return Busy(min(self._held[holder].expires_at for holder in holders))
        if looking:
            return Free()
        self._fence += 1
        self._hold(lease, Granted(self._fence, now_ms + lease.duration_ms))
        return self._held[lease]

    def _hold(self, lease: Lease, grant: Granted) -> None:
        if lease not in self._held:
            self._held[lease] = grant
            for holders, name in self._places(lease):
                holders.setdefault(name, []).append(lease)

    def _end(self, lease: Lease, result: str | None) -> None:
        self._ended.add(lease)
        if self._held.pop(lease, None):
            for holders, name in self._places(lease):
                holders[name].remove(lease)
                if not holders[name]:
                    del holders[name]
        if lease.key is not None and result is not None:
            self._results.setdefault((lease.deployment, lease.key), (lease.binding, result))

    def _places(self, lease: Lease) -> list[tuple[dict[_Name, list[Lease]], _Name]]:
        places = ((self._keys, lease.key), (self._locks, lease.lock))
        return [(place, (lease.deployment, name)) for place, name in places if name is not None]
