"""The entries on the ledger topic that concern leases, read on a thread of their own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import TypeVar

from handrail.core.entries import Entry
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import TopicReader
from handrail.ledger.codecs import decode_entry

T = TypeVar("T")

_BATCH = 500
_POLL_SECONDS = 0.1
# Every lease is stored as JSON with this member, and looking for it is far cheaper than decoding.
_MARK = b'"binding":'


class LedgerTopic:
    def __init__(self, connection: Connection) -> None:
        self.behind = 0
        self._reader = TopicReader(connection, connection.topics.ledger)
        self._resources = ExitStack()
        # With one thread, closing waits its turn behind a read that has been cancelled.
        self._thread = ThreadPoolExecutor(1, "handrail-rebuild")

    async def open(self) -> None:
        await self._run(self._open)

    async def note_end(self) -> None:
        # At least one read follows, since the reader notes the end when it is first asked.
        self.behind = max(1, await self._run(self._reader.unread))
        self._existing = self._reader.read()

    async def read(self) -> list[Entry]:
        return await self._run(self._read)

    async def close(self) -> None:
        self._thread.submit(self._resources.close)
        self._thread.shutdown(wait=False)

    async def _run(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(job))

    def _open(self) -> None:
        reader = self._resources.enter_context(self._reader)
        if any(reader.starts.values()):
            raise HandrailError(
                f"{reader.topic} has lost its oldest records, so it cannot say which keys were "
                "used; restore it from a backup"
            )

    def _read(self) -> list[Entry]:
        if self.behind:
            records = list(islice(self._existing, _BATCH))
            self.behind = max(1, self.behind - _BATCH) if len(records) == _BATCH else 0
        else:
            records = self._reader.poll(_POLL_SECONDS)
        return [decode_entry(record.value) for record in records if _MARK in record.value]
