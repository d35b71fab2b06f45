"""The connection to whichever Redis server is the primary.

For a while after a failover, two servers can both take writes, and each could grant the same key.
Two rules keep that from happening:

1. A command goes to a server only if it was located as the primary less than `CONFIRMED_SECONDS`
   before the command was asked for.
2. A rebuild of a new primary notes the ledger's end only when that long has passed.

A question is in the ledger before it is asked. So the rebuild sees every question that the old
primary can still answer, and waits to read what came of it. No step depends on how long a command
takes, so a worker that is paused half way does no harm.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from redis.asyncio import Redis
from redis.exceptions import (
    AuthenticationError,
    ConnectionError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisError,
)

from handrail.answerers.leases.addresses import (
    TIMEOUT_SECONDS,
    RedisFailed,
    client_for,
    locator_for,
)

CONFIRMED_SECONDS = 1.0
_CLOCK_MARGIN = 1.1


class Primary:
    def __init__(self, url: str) -> None:
        self._locator = locator_for(url)
        self.address = self._locator.address
        self.client = client_for(self._locator.options)
        """Replaced when the primary changes. Use it through `connected`."""
        self.has_changed = False
        self._former: Redis | None = None
        self._identity: str | None = None
        self._first_seen_at = self._confirmed_at = -math.inf
        self._locating: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Redis]:
        asked_at = time.monotonic()
        with self.failures():
            while asked_at - self._confirmed_at >= CONFIRMED_SECONDS:
                if self._locating is None or self._locating.done():
                    self._locating = asyncio.create_task(self._locate())
                    # All who wait for it may have been cancelled by the time it fails.
                    self._locating.add_done_callback(lambda t: t.cancelled() or t.exception())
                await asyncio.shield(self._locating)
            yield self.client

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Raises RedisFailed, in words that never hold the password."""
        try:
            yield
        except (RedisError, OSError) as error:
            self._confirmed_at = -math.inf
            raise RedisFailed(f"Redis at {self.address} {self._describe(error)}") from None

    async def outlast_the_former_primary(self) -> None:
        """Returns once no worker can send a new command to an earlier primary."""
        safe_at = self._first_seen_at + CONFIRMED_SECONDS * _CLOCK_MARGIN
        await asyncio.sleep(safe_at - time.monotonic())

    async def aclose(self) -> None:
        if self._locating is not None and self._locating.cancel():
            await asyncio.wait([self._locating])
        for client in filter(None, (self.client, self._former)):
            await client.aclose()
        await self._locator.aclose()

    async def _locate(self) -> None:
        began = time.monotonic()
        identity = await self._locator.locate()
        if identity != self._identity:
            self.has_changed = self._identity is not None
            self._identity, self._first_seen_at = identity, time.monotonic()
            # The last client stays open until the next change, for the commands that it has begun.
            oldest, self._former = self._former, self.client
            self.client = client_for(self._locator.options)
            if oldest is not None:
                await oldest.aclose()
        self._confirmed_at = began

    def _describe(self, error: Exception) -> str:
        match error:
            case AuthenticationError():
                return "refused the user name or password, or wants one"
            case OutOfMemoryError():
                return "is out of memory; raise its maxmemory"
            case ReadOnlyError():
                return "is a replica, and only a primary can grant"
        cause = str(error) or f"no answer within {TIMEOUT_SECONDS} s"
        hung_up = isinstance(error, ConnectionError) and not _never_connected(error)
        if hung_up and "connection_class" not in self._locator.options:
            cause += " (if it wants TLS, the URL must begin rediss://)"
        return f"failed: {cause}"


def _never_connected(error: ConnectionError) -> bool:
    origin = error.__context__
    return origin is not None and not isinstance(origin, ConnectionResetError | ConnectionError)
