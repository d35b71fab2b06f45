"""The leases in Redis: one method for each script. None waits, and each raises RedisFailed."""

from collections.abc import Iterable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.json import encode
from redis.commands.core import AsyncScript

from handrail.answerers.leases.held import Held
from handrail.answerers.leases.names import Names, lease_id
from handrail.answerers.leases.server import Server
from handrail.core.envelopes import Completed, Conflict, Free, Granted, InDoubt, LeaseReply
from handrail.core.leases import Lease, read_lease
from handrail.core.questions import Ask, Question

CLAIM_MS = 10_000
"""How soon another worker takes over the rebuild of one that has died."""
ENDED_MS = 7 * 24 * 3600 * 1000
"""How long a lease that has ended is remembered, so that its late acquire takes nothing."""

RebuildStep = Literal["trusted", "claim", "force", "renew", "finish", "abandon"]

_SCRIPTS = Path(__file__).with_name("scripts")


class Taken(Struct, frozen=True):
    """Another call holds the key or the lock of this name."""

    name: str
    until: int


class Untrusted(Enum):
    """Redis has not been rebuilt since it lost data."""

    WAIT = "untrusted"
    REFUSE = "unresolved"
    """The rebuild is waiting for this very hold to end."""


class Store:
    def __init__(self, url: str, prefix: str) -> None:
        self.server = Server(url)
        self.names = Names(prefix)
        self.channel = self.names.of("freed")
        self._redis: Any = self.server.client
        self._take, self._end, self._restore, self._rebuild = map(
            self._script, ("take", "end", "restore", "rebuild")
        )

    async def take(self, question: Question, now_ms: int) -> LeaseReply | Taken | Untrusted | None:
        lease = question.lease
        assert lease is not None
        looking = int(question.ask is Ask.LOOKUP)
        arguments = [*_about(lease), encode(lease), looking, now_ms, now_ms + lease.duration_ms]
        with self.server.failures():
            kind, *values = await self._take(self.names.for_script(lease), arguments)
        match kind:
            case "granted":
                own = _held(*values)
                return Granted(own.fence, own.expires_at)
            case "in_doubt":
                holder = _held(*values).lease
                return InDoubt(holder.session_id, holder.call_id)
            case "completed":
                return Completed(*values)
            case "busy":
                return Taken(*values)
            case "conflict":
                return Conflict()
            case "free":
                return Free()
            case "ended":
                return None
        return Untrusted(kind)

    async def end(self, questions: Iterable[Question]) -> None:
        """Completes and releases."""
        calls = []
        for question in questions:
            assert question.lease is not None
            result = [] if question.result is None else [question.result]
            calls.append((question.lease, [ENDED_MS, self.channel, *result]))
        await self._each(self._end, calls)

    async def restore(self, grants: Iterable[Held], token: str) -> None:
        calls = [(g.lease, [encode(g.lease), g.fence, g.expires_at, token]) for g in grants]
        await self._each(self._restore, calls)

    async def rebuild_step(self, step: RebuildStep, token: str = "", fence: int = 0) -> bool:
        with self.server.failures():
            arguments: list[str | int] = [step, token, CLAIM_MS, fence]
            return bool(await self._rebuild(self.names.for_script(), arguments))

    async def trusted(self) -> bool:
        return await self.rebuild_step("trusted")

    async def not_ended(self, leases: Sequence[Lease]) -> list[Lease]:
        with self.server.failures():
            marks = await self._redis.mget(map(self.names.ended, leases)) if leases else []
        return [lease for lease, mark in zip(leases, marks, strict=True) if mark is None]

    async def mark_unresolved(self, leases: Sequence[Lease]) -> None:
        if leases:
            with self.server.failures():
                await self._redis.sadd(self.names.of("unresolved"), *map(lease_id, leases))

    async def held(self) -> list[Held]:
        """Every lease that has not ended, the oldest first."""
        with self.server.failures():
            found = {value async for _, value in self._redis.hscan_iter(self.names.of("held"))}
        return sorted(map(_held, found), key=lambda held: held.fence)

    async def aclose(self) -> None:
        await self.server.client.aclose()

    def _script(self, name: str) -> AsyncScript:
        text = "".join((_SCRIPTS / f"{part}.lua").read_text() for part in ("prelude", name))
        return self.server.client.register_script(text)

    async def _each(self, script: AsyncScript, calls: list[tuple[Lease, list[Any]]]) -> None:
        with self.server.failures():
            async with self._redis.pipeline(transaction=False) as pipeline:
                # A pipeline first asks whether the script is loaded, which one call need not.
                client = pipeline if len(calls) > 1 else None
                for lease, arguments in calls:
                    await script(self.names.for_script(lease), _about(lease) + arguments, client)
                await pipeline.execute()


def _about(lease: Lease) -> list[Any]:
    return [lease_id(lease), lease.binding, int(lease.key is not None), int(lease.lock is not None)]


def _held(record: str) -> Held:
    fence, expires_at, lease = record.split(" ", 2)
    return Held(read_lease(lease), int(fence), int(expires_at))
