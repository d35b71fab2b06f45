"""The ledger where it is stored: on Kafka's topic, in a guard, or in a file that no guard has."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from handrail import audit
from handrail.audit import Fault
from handrail.audit.checkpoints import CheckpointFolder
from handrail.audit.signed_notes import BadCheckpoint, load_note, public_key_from, read_checkpoint
from handrail.audit.verifying import Verifier
from handrail.client import AsyncGuard
from handrail.core.entries import Entry
from handrail.core.policy import Policy, PolicyError, stored_policy
from handrail.core.wording import clipped
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import TopicReader
from handrail.ledger.follower import AsyncFollower, LedgerFollower
from handrail.ledger.index.catalogue import open_catalogue
from handrail.ledger.index.database import IndexUnusable
from handrail.ledger.index.offsets import Selection
from handrail.ledger.reader import LedgerDamage, LedgerReader, Source
from handrail.web.damage import ChainEnd, lost

RECENT_SESSIONS = 2_000
"""How many are read at the start, besides those that may wait for a reviewer."""
_BATCH = 500
_FILE_POLL_SECONDS = 0.25


class Milestone(Enum):
    CAUGHT_UP = "all that was written before the start has been given"
    PARTIAL = "some sessions are left out, and may go on without their start"
    FILE_CHANGED = "something other than the guard has written to its file"


Batch = list[Entry | Fault] | Milestone


class Checkpoints(Struct, frozen=True, kw_only=True):
    """The signed checkpoints to verify against, as `handrail verify` takes them."""

    checkpoints: Path
    public_key: str | None = None
    since: Path | None = None

    def check(self) -> None:
        """Raises HandrailError unless the key signed the folder's checkpoint."""
        key = None if self.public_key is None else public_key_from(self.public_key)
        read_checkpoint(load_note(CheckpointFolder(self.checkpoints).note_path), key)


class StoredLedger:
    def __init__(self, guard: AsyncGuard | Path, checkpoints: Checkpoints | None) -> None:
        self.guard = None if isinstance(guard, Path) else guard
        self.path = guard if isinstance(guard, Path) else guard.ledger_path
        self.connection = self.guard.connection if self.guard else None
        self.checkpoints = checkpoints
        self._inode = self._stamp()[0]
        # A guard finds its entries by their places in the file, which an edit can move.
        self._guard_reads_it = self.guard is not None

    def batches(self, needed: Collection[str] = ()) -> AsyncGenerator[Batch, None]:
        """The ledger and then what is added. It ends if it must be read from its start.

        On Kafka, old sessions that are finished and not `needed` may be left out.
        """
        if self.connection:
            return _from_kafka(self.connection, needed)
        if self.path and not (self.guard and self._guard_reads_it):
            return self._from_file(self.path)
        assert self.guard is not None
        return self._from_guard(self.guard)

    async def entries(self, session_id: str) -> list[Entry]:
        """The session's entries that can be read. Damage is for `history` to report."""
        source = await self._source(session_id)

        def read() -> list[Entry]:
            with LedgerReader(source, session_id, lambda _: None) as ledger:
                return list(ledger.read(growing=True))

        return await asyncio.to_thread(read)

    async def find(self, where: audit.Filter) -> Iterator[audit.SessionSummary]:
        """Damage is passed over, since it must not hide the other sessions."""
        source: Source | None = self.connection or self.path
        if source is None:
            assert self.guard is not None
            source = await self.guard.entries()
        return await asyncio.to_thread(audit.sessions, source, where, on_damage=lambda _: None)

    async def history(self, session_id: str) -> audit.History:
        """Read afresh, and verified."""
        source = await self._source(session_id)
        history = await asyncio.to_thread(self._history, source, session_id)
        if not history.verification.ok and self.path and source != self.path:
            # Only the file can say on which line.
            return await asyncio.to_thread(self._history, self.path, session_id)
        return history

    def faults(self, seen: Mapping[str, ChainEnd]) -> list[Fault]:
        """Verify every session, and that what the server has read is still there. This blocks."""
        options = asdict(self.checkpoints) if self.checkpoints else {}
        verifier, unmet, lengths = Verifier(None, **options), dict(seen), {}
        for entry in verifier.read(self.connection or self.path or ()):
            session_id = entry.header.session_id
            if session_id in unmet:
                lengths[session_id] = entry.header.seq + 1
                if entry.hash == unmet[session_id].hash:
                    del unmet[session_id]
        found = [fault for fault in verifier.result().faults if fault.session_id or fault.place]
        return found + [lost(name, end, lengths.get(name, 0)) for name, end in unmet.items()]

    def _history(self, source: Source, session_id: str) -> audit.History:
        if self.checkpoints is None:
            return audit.history(source, session_id)
        # A session that began after the last checkpoint is not at fault for being absent from it.
        with suppress(BadCheckpoint):
            self.checkpoints.check()
            if CheckpointFolder(self.checkpoints.checkpoints).prove(session_id) is None:
                return audit.history(source, session_id)
        return audit.history(source, session_id, **asdict(self.checkpoints))

    async def _source(self, session_id: str) -> Source:
        if self.connection:
            return self.connection
        if self.guard and self._guard_reads_it and self._stamp()[0] == self._inode:
            try:
                return await self.guard.entries(session_id)
            except HandrailError:
                if self.path is None:
                    raise
        assert self.path is not None
        return self.path

    async def _from_guard(self, guard: AsyncGuard) -> AsyncGenerator[Batch, None]:
        caught_up, quiet_stamp = False, None
        try:
            async with await guard.follow_entries(from_start=True) as feed:
                while not feed.closed:
                    stamp = self._stamp()
                    if entries := await (feed.poll() if quiet_stamp else feed.poll(0)):
                        quiet_stamp = None
                        if any(entry.is_erasure for entry in entries):
                            # The guard itself has put a new file in the old one's place.
                            self._inode = self._stamp()[0]
                        yield list(entries)
                    elif not caught_up and not feed.closed:
                        caught_up, quiet_stamp = True, stamp
                        yield Milestone.CAUGHT_UP
                    else:
                        # Had the guard written before that stamp, its entries would have come.
                        changed, quiet_stamp = quiet_stamp not in (None, stamp), stamp
                        self._guard_reads_it &= not changed
                        yield Milestone.FILE_CHANGED if changed else []
        except HandrailError:
            if self.path is None:
                raise
            self._guard_reads_it = False
            return
        raise HandrailError("the guard has been closed")

    async def _from_file(self, path: Path) -> AsyncGenerator[Batch, None]:
        stamp, damage = self._stamp(), list[LedgerDamage]()
        with LedgerReader(path, on_damage=damage.append) as ledger:
            unread = ledger.read()
            while entries := await asyncio.to_thread(lambda: list(islice(unread, _BATCH))):
                yield [*_drained(damage), *entries]
            yield [*_drained(damage)]
        yield Milestone.CAUGHT_UP
        while self._stamp() == stamp:
            await asyncio.sleep(_FILE_POLL_SECONDS)

    def _stamp(self) -> tuple[int, int, int]:
        if self.path:
            with suppress(OSError):
                status = self.path.stat()
                return status.st_ino, status.st_size, status.st_mtime_ns
        return 0, 0, 0


def _worth_reading(connection: Connection, needed: Collection[str]) -> Selection | None:
    """None for all of it. This blocks."""
    with suppress(IndexUnusable), open_catalogue(connection) as catalogue:
        if len(catalogue) > RECENT_SESSIONS:
            live = catalogue.live(RECENT_SESSIONS)
            return Selection({*live.sessions, *needed}, live.new_from)
    return None


async def _from_kafka(
    connection: Connection, needed: Collection[str]
) -> AsyncGenerator[Batch, None]:
    damage: list[LedgerDamage] = []
    selection = await asyncio.to_thread(_worth_reading, connection, needed)
    topic = LedgerFollower(
        connection, on_damage=damage.append, check_broker=True, selection=selection
    )
    follower = AsyncFollower(topic)
    try:
        await follower.open()
        if selection or topic.is_trimmed:
            yield Milestone.PARTIAL
        await follower.note_end()
        while True:
            was_behind = follower.behind
            entries = await follower.read()
            yield [*_drained(damage), *entries]
            if was_behind and not follower.behind:
                yield Milestone.CAUGHT_UP
    finally:
        await follower.close()


def _drained(damage: list[LedgerDamage]) -> Iterator[Fault]:
    for each in damage:
        yield Fault(clipped(each.problem, 300), each.place, each.session_id, each.seq)
    damage.clear()


def published_policies(connection: Connection) -> list[tuple[Policy, int]]:
    """Each policy that a worker has started with, and when. This blocks."""
    found = []
    with TopicReader(connection, connection.topics.policies) as reader:
        for record in reader.read():
            with suppress(PolicyError, UnicodeDecodeError):
                found.append((stored_policy(record.value.decode()), record.timestamp))
    return found
