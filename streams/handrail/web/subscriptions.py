"""Hands new entries to the open streams of decisions. A slow reader holds up nobody else."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from handrail.core.entries import Entry

BACKLOG = 10_000


class Subscription:
    def __init__(self, wants: Callable[[str], bool], backlog: int) -> None:
        self._wants, self._backlog = wants, backlog
        self._entries: deque[Entry] = deque()
        self._changed = asyncio.Event()
        self._ended = False

    def offer(self, entry: Entry) -> None:
        if self._ended or not self._wants(entry.header.session_id):
            return
        self._entries.append(entry)
        self._changed.set()
        if len(self._entries) > self._backlog:
            self.end()

    def end(self) -> None:
        """Rather than go on with a gap that the reader could not see."""
        self._ended = True
        self._entries.clear()
        self._changed.set()

    async def next(self) -> Entry | None:
        """None once it has ended."""
        while not (self._entries or self._ended):
            self._changed.clear()
            await self._changed.wait()
        return None if self._ended else self._entries.popleft()


class Subscriptions:
    def __init__(self, backlog: int = BACKLOG) -> None:
        self._backlog = backlog
        self._open: dict[Subscription, str | None] = {}

    def held_by(self, owner: str | None) -> int:
        return sum(name == owner for name in self._open.values())

    @contextmanager
    def open(self, owner: str | None, wants: Callable[[str], bool]) -> Iterator[Subscription]:
        subscription = Subscription(wants, self._backlog)
        self._open[subscription] = owner
        try:
            yield subscription
        finally:
            del self._open[subscription]

    def publish(self, entry: Entry) -> None:
        for subscription in self._open:
            subscription.offer(entry)

    def end_all(self) -> None:
        for subscription in self._open:
            subscription.end()
