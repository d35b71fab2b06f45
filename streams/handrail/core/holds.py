"""The events of one session that are waiting, indexed by what they wait for."""

from enum import Enum, auto
from heapq import heappop, heappush

from handrail.core.entries import Entry


class WaitList(Enum):
    """The lists that a held event can be on. Each comment names what the list is kept for."""

    PARENT = auto()
    """An event's ID: those that follow it."""
    JUDGE = auto()
    """The handoffs that a judge is reading."""
    EARLIER_HANDOFF = auto()
    """The side effects that wait for those handoffs."""
    SCOPE = auto()
    """A scope: the calls that a reviewer could refuse."""
    APPROVAL = auto()
    """A scope: the calls that wait for a reviewer."""
    KEY = auto()
    """An idempotency key: every call that has it."""
    KEY_UNTAKEN = auto()
    """A key: the calls that have yet to find it taken."""
    KEY_LEASE = auto()
    """A key: the call that is asking Redis for it."""
    KEY_QUEUE = auto()
    """A key: the calls that wait their turn for it."""


Watch = tuple[WaitList, object]


class Holds:
    __slots__ = ("_awaited", "_by_seq", "_deadlines", "_watchers", "_watches", "entries")

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        """Each held event's latest entry."""
        self._by_seq: dict[int, Entry] = {}
        self._watches: dict[str, set[Watch]] = {}
        self._awaited: dict[str, set[str]] = {}
        self._watchers: dict[Watch, dict[str, None]] = {}
        self._deadlines: list[tuple[int, int]] = []

    def add(self, entry: Entry, watches: set[Watch], awaited_parents: set[str]) -> None:
        """An event that is held anew keeps its place on the lists that it stays on."""
        header = entry.header
        if header.event_id in self.entries:
            self.remove(header.event_id, keeping=watches)
        self.entries[header.event_id] = self._by_seq[header.seq] = entry
        self._watches[header.event_id] = watches
        self._awaited[header.event_id] = awaited_parents
        for watch in watches:
            self._watchers.setdefault(watch, {})[header.event_id] = None
        heappush(self._deadlines, (header.expires_at or 0, header.seq))

    def remove(self, event_id: str, keeping: set[Watch] | frozenset[Watch] = frozenset()) -> None:
        del self._by_seq[self.entries.pop(event_id).header.seq]
        del self._awaited[event_id]
        for watch in self._watches.pop(event_id) - keeping:
            watchers = self._watchers[watch]
            del watchers[event_id]
            if not watchers:
                del self._watchers[watch]

    def decided(self, event_id: str) -> None:
        for child_id in self._watchers.get((WaitList.PARENT, event_id), ()):
            self._awaited[child_id].discard(event_id)

    def awaits_a_parent(self, event_id: str) -> bool:
        return bool(self._awaited.get(event_id))

    def watching(self, wait: WaitList, subject: object = None) -> list[str]:
        """In the order in which they joined the list."""
        return list(self._watchers.get((wait, subject), ()))

    def first(self, wait: WaitList, subject: object = None) -> str | None:
        return next(iter(self._watchers.get((wait, subject), ())), None)

    def asked_at(self, seq: int) -> Entry | None:
        """The hold with this number, unless it has ended."""
        return self._by_seq.get(seq)

    def earliest(self) -> Entry | None:
        """The hold with the first deadline."""
        while self._deadlines:
            if entry := self._by_seq.get(self._deadlines[0][1]):
                return entry
            heappop(self._deadlines)
        return None
