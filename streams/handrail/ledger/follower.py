"""Following the ledger topic as it is written.

A follower gives entries as they lie, so one that a recovering worker wrote again comes again. For
each entry once, with gaps and forks reported, use `LedgerReader`.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from typing import Self, TypeVar

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from handrail.core.entries import Entry
from handrail.kafka.connection import Connection, Unreachable
from handrail.ledger.index.offsets import Selection
from handrail.ledger.reader import LedgerDamage
from handrail.ledger.records import Stored
from handrail.ledger.topic_entries import EntryTopic

T = TypeVar("T")

_BATCH = 500
_POLL_SECONDS = 0.1
_QUIET_SECONDS = 5

log = logging.getLogger(__name__)


def log_damage(damage: LedgerDamage) -> None:
    """An `on_damage` for readers that must go on. `handrail verify` reports the damage in full."""
    log.warning("Skipped %s", damage)


class LedgerFollower:
    """Connects when it is opened or entered. Use it from one thread at a time.

    `pieces` skips, without decoding them, the entries whose content has none of them. Damage is
    raised, or else passed to `on_damage`. With `check_broker`, `poll` raises Unreachable once Kafka
    has gone; otherwise it waits for Kafka to come back. With a `selection`, other sessions may come
    without their earlier entries. Of an archived session, only its erasure comes.
    """

    def __init__(
        self,
        connection: Connection,
        *,
        from_end: bool = False,
        pieces: Collection[str] = (),
        on_damage: Callable[[LedgerDamage], None] | None = None,
        check_broker: bool = False,
        selection: Selection | None = None,
    ) -> None:
        self._selection = selection
        self._connection, self._from_end, self._pieces = connection, from_end, pieces
        self._on_damage, self._check_broker = on_damage, check_broker
        self.closed = True

    def open(self) -> Self:
        self._topic = EntryTopic(
            self._connection,
            from_end=self._from_end,
            pieces=self._pieces,
            selection=self._selection,
            late_erasures=True,
        )
        self._heard_at, self.closed = time.monotonic(), False
        return self

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._topic.close()

    __enter__ = open

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_trimmed(self) -> bool:
        return self._topic.retained is not None

    def unread(self) -> int:
        """About how many records lie ahead."""
        return self._topic.unread()

    @property
    def records_read(self) -> int:
        return self._topic.records_read

    def read(self) -> Iterator[Entry]:
        """The unread entries up to the present end."""
        return self._entries(self._topic.read())

    def poll(self, seconds: float) -> list[Entry]:
        """The next entries, as soon as there are any, or none after this long."""
        before = self.records_read
        entries = list(self._entries(self._topic.poll(seconds)))
        if self.records_read > before:
            self._heard_at = time.monotonic()
        elif self._check_broker and time.monotonic() - self._heard_at > _QUIET_SECONDS:
            self._probe()
        return entries

    def _entries(self, stored: Iterable[Stored]) -> Iterator[Entry]:
        for entry in stored:
            if isinstance(entry, Entry):
                yield entry
                continue
            damage = LedgerDamage(self._topic.place, *entry)
            if self._on_damage is None:
                raise damage
            self._on_damage(damage)

    @cached_property
    def _admin(self) -> AdminClient:
        return AdminClient(self._connection.librdkafka_options() | {"log_level": 0})

    def _probe(self) -> None:
        """To a consumer, a quiet topic and a cluster that has gone look the same."""
        try:
            self._admin.list_topics(self._connection.topics.ledger, _QUIET_SECONDS)
        except KafkaException:
            raise Unreachable(f"Kafka at {self._connection.brokers} does not answer") from None
        self._heard_at = time.monotonic()


class AsyncFollower:
    """A follower on a thread of its own, so that closing waits behind a read that was cancelled."""

    def __init__(self, follower: LedgerFollower) -> None:
        self.behind = 0
        """About how many records lie before the noted end; 0 only once it has been reached."""
        self._follower = follower
        self._thread = ThreadPoolExecutor(1, "handrail-ledger")

    async def open(self) -> None:
        await self._run(self._follower.open)

    async def note_end(self) -> None:
        # At least one read follows, since the follower notes the end when it is first asked.
        self.behind = max(1, await self._run(self._follower.unread))
        self._existing = self._follower.read()

    async def read(self) -> list[Entry]:
        """The next entries. Past the noted end, none after a short wait if there are none."""
        return await self._run(self._read)

    async def close(self) -> None:
        self._thread.submit(self._follower.close)
        self._thread.shutdown(wait=False)

    async def _run(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(job))

    def _read(self) -> list[Entry]:
        if not self.behind:
            return self._follower.poll(_POLL_SECONDS)
        before = self._follower.records_read
        entries = list(islice(self._existing, _BATCH))
        passed = self._follower.records_read - before
        self.behind = max(1, self.behind - passed) if len(entries) == _BATCH else 0
        return entries
