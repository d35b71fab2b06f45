"""Where calls wait for a key or a lock. Only the first in each line asks Redis again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


class Line:
    def __init__(self) -> None:
        self.length = 0
        self.front = asyncio.Lock()
        self.freed = asyncio.Event()

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.freed.wait()
        self.freed.clear()


class Lines:
    def __init__(self) -> None:
        self._lines: dict[str, Line] = {}

    @asynccontextmanager
    async def front_of(self, name: str) -> AsyncIterator[Line]:
        line = self._lines.setdefault(name, Line())
        line.length += 1
        try:
            async with line.front:
                yield line
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[name]

    def wake(self, name: str) -> None:
        if line := self._lines.get(name):
            line.freed.set()
