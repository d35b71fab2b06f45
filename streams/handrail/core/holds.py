"""The events of one session that are waiting, indexed by what can end the wait."""

from heapq import heappop, heappush

from handrail.core.entries import Entry

Cause = tuple[str, ...]
"""Something whose change is worth another look at a held event, such as ("event", ID)."""


class Holds:
    __slots__ = ("_awaited", "_by_seq", "_causes", "_deadlines", "_watchers", "entries")

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        """Each held event's latest entry."""
        self._by_seq: dict[int, Entry] = {}
        self._causes: dict[str, list[Cause]] = {}
        self._awaited: dict[str, set[str]] = {}
        self._watchers: dict[Cause, dict[str, None]] = {}
        self._deadlines: list[tuple[int, int]] = []

    def add(self, entry: Entry, causes: list[Cause], awaited_parents: set[str]) -> None:
        header = entry.header
        self.entries[header.event_id] = self._by_seq[header.seq] = entry
        self._causes[header.event_id] = causes
        self._awaited[header.event_id] = awaited_parents
        for cause in causes:
            self._watchers.setdefault(cause, {})[header.event_id] = None
        heappush(self._deadlines, (header.expires_at or 0, header.seq))

    def remove(self, event_id: str) -> None:
        del self._by_seq[self.entries.pop(event_id).header.seq]
        del self._awaited[event_id]
        for cause in self._causes.pop(event_id):
            watchers = self._watchers[cause]
            del watchers[event_id]
            if not watchers:
                del self._watchers[cause]

    def decided(self, event_id: str) -> None:
        for child_id in self._watchers.get(("event", event_id), ()):
            self._awaited[child_id].discard(event_id)

    def awaits_a_parent(self, event_id: str) -> bool:
        return bool(self._awaited.get(event_id))

    def watching(self, cause: Cause) -> list[str]:
        """In the order in which they were held."""
        return list(self._watchers.get(cause, ()))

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
