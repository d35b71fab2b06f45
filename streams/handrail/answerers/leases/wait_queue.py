"""Where calls wait for a key or a lock, in their order of arrival.

Only the first in each queue asks the store again, so that N waiters cost N questions, and not N for
each one that gets its turn. A call that needs both joins its key's queue, since the key's result
may end its wait. It changes queue only when what it is queueing for is free and the other is not.
"""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from handrail.answerers.leases.grants import Resource
from handrail.core.erased_leases import key_digest, lock_digest
from handrail.core.leases import Lease

Name = TypeVar("Name", bound=Hashable)
Waiter = TypeVar("Waiter", bound=Hashable)

ResourceName = tuple[Resource, str | None]
"""With its digest, which is all that an erasure leaves of it."""


def name_of(lease: Lease, resource: Resource) -> ResourceName:
    if resource == "key":
        return resource, None if lease.key is None else key_digest(lease)
    return resource, None if lease.lock is None else lock_digest(lease)


def resources_of(lease: Lease) -> list[ResourceName]:
    return [name for name in (name_of(lease, "key"), name_of(lease, "lock")) if name[1]]


class WaitQueues(Generic[Name, Waiter]):
    """A waiter is in one queue at a time."""

    def __init__(self) -> None:
        # A plain dict takes longer to find its first item with each one that has been removed.
        self._queues: dict[Name, OrderedDict[Waiter, None]] = {}
        self._places: dict[Waiter, Name] = {}

    def first(self, name: Name) -> Waiter | None:
        return next(iter(self._queues.get(name, ())), None)

    def names(self) -> list[Name]:
        return list(self._queues)

    def place_of(self, waiter: Waiter) -> Name | None:
        return self._places.get(waiter)

    def join(self, name: Name, waiter: Waiter) -> None:
        self._places[waiter] = name
        self._queues.setdefault(name, OrderedDict())[waiter] = None

    def leave(self, waiter: Waiter) -> Waiter | None:
        """The waiter that this makes the first of its queue, if any."""
        name = self._places.pop(waiter, None)
        if name is None:
            return None
        was_first = self.first(name) == waiter
        del self._queues[name][waiter]
        if not self._queues[name]:
            del self._queues[name]
        return self.first(name) if was_first else None
