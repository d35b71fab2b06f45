"""Following decisions or entries as they are written."""

import threading
from collections.abc import AsyncIterator, Iterator
from typing import Generic, Self

from handrail.client.transport import Item, Reader
from handrail.client.waiting import WaitStrategy

_POLL_SECONDS = 0.25


class Feed(Generic[Item]):
    """Iterate over it, or `poll` it. It ends when it or its guard is closed."""

    def __init__(self, reader: Reader[Item]) -> None:
        self._reader = reader
        self._lock = threading.Lock()
        self._unread: list[Item] = []
        self._closing = False

    @property
    def closed(self) -> bool:
        return self._closing or self._reader.closed

    def poll(self, timeout_seconds: float = _POLL_SECONDS) -> list[Item]:
        """What is new, as soon as there is any, or nothing after this long."""
        self._fetch(timeout_seconds)
        return self._take()

    def close(self) -> None:
        self._closing = True
        with self._lock:
            self._reader.close()

    def __iter__(self) -> Iterator[Item]:
        while not self.closed:
            yield from self.poll()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fetch(self, seconds: float) -> None:
        with self._lock:
            if not self._unread and not self.closed:
                self._unread += self._reader.poll(seconds)

    def _take(self) -> list[Item]:
        items = self._unread[:]
        del self._unread[: len(items)]
        return items


class AsyncFeed(Generic[Item]):
    """Iterate over it, or `poll` it. A cancelled `poll` loses nothing."""

    def __init__(self, feed: Feed[Item], waiting: WaitStrategy) -> None:
        self._feed, self._waiting = feed, waiting

    @property
    def closed(self) -> bool:
        return self._feed.closed

    async def poll(self, timeout_seconds: float = _POLL_SECONDS) -> list[Item]:
        """What is new, as soon as there is any, or nothing after this long."""
        await self._waiting.offload(lambda: self._feed._fetch(timeout_seconds))
        return self._feed._take()

    async def close(self) -> None:
        await self._waiting.offload(self._feed.close)

    async def __aiter__(self) -> AsyncIterator[Item]:
        while not self.closed:
            for item in await self.poll():
                yield item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
