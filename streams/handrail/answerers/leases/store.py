"""Keys, locks and budgets in Redis: one method for each script. Each raises RedisFailed."""

from collections.abc import Container, Iterable, Sequence
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.json import decode, encode
from msgspec.structs import replace
from redis.commands.core import AsyncScript

from handrail.answerers.leases.budgets import EXACT, plain
from handrail.answerers.leases.grants import Busy, OpenLease, granted_at
from handrail.answerers.leases.names import RedisNames
from handrail.answerers.leases.primary import Primary
from handrail.core.envelopes import (
    Completed,
    Conflict,
    Free,
    Granted,
    InDoubt,
    LeaseReply,
    OverBudget,
    ResultErased,
)
from handrail.core.erased_leases import (
    Kept,
    KeptAccount,
    account_digest,
    key_digest,
    lease_id,
    lock_digest,
)
from handrail.core.leases import Charge, Lease, read_lease
from handrail.core.questions import Ask, Question

CLAIM_MS = 10_000
"""How soon another worker takes over the rebuild of one that has died."""
ENDED_MS = 7 * 24 * 3600 * 1000
"""How long a lease that has ended is remembered, so that its late acquire takes nothing."""

RebuildStep = Literal["trusted", "ready", "claim", "force", "renew", "finish", "abandon"]

_Subject = tuple[list[str], list[Any]]
"""The names and the first arguments of a script about one call, as `scripts/lease.lua` reads."""
_ScriptCall = tuple[AsyncScript, _Subject, list[Any]]
_SCRIPTS = Path(__file__).with_name("scripts")
_WITH_BUDGETS = ("lease", "decimals", "budgets")


class Untrusted(Enum):
    """Redis has not been rebuilt since it lost data."""

    WAIT = "untrusted"
    REFUSE = "unresolved"
    """The rebuild is waiting for this very hold to end."""


class BudgetUse(Struct, frozen=True, omit_defaults=True):
    """One account, with the limit and the window of its newest charge."""

    deployment: str
    budget: str
    per: str
    limit: str
    window_ms: int
    used: str = "0"


class RedisLeases:
    def __init__(self, url: str, prefix: str) -> None:
        self.primary = Primary(url)
        self.names = RedisNames(prefix)
        self.channel = self.names.of("freed")
        self._take = self._script(*_WITH_BUDGETS, "take")
        self._end = self._script(*_WITH_BUDGETS, "end")
        self._doubt = self._script("lease", "doubt")
        self._restore = self._script("lease", "restore")
        self._restore_charges = self._script(*_WITH_BUDGETS, "restore_charges")
        self._erase = self._script(*_WITH_BUDGETS, "erase")
        self._erase_per = self._script(*_WITH_BUDGETS, "erase_per")
        self._rebuild = self._script("rebuild")

    async def take(self, question: Question, now_ms: int) -> LeaseReply | Busy | Untrusted | None:
        """A look-up or an acquire. None if the lease has already ended."""
        lease = question.lease
        assert lease is not None
        looking = int(question.ask is Ask.LOOKUP)
        names, arguments = self._subject(lease)
        arguments += [encode(lease), looking, now_ms, now_ms + lease.duration_ms]
        kind = "again"
        async with self.primary.connected() as redis:
            while kind == "again":
                kind, *values = await self._take(names, arguments, redis)
        match kind:
            case "granted":
                own = _held(*values)
                return Granted(own.fence, own.expires_at)
            case "in_doubt":
                holder = _held(*values).lease
                return InDoubt(holder.session_id, holder.call_id)
            case "over_budget":
                number, used = values
                return OverBudget(lease.charges[number - 1].budget, used)
            case "completed":
                return Completed(*values)
            case "busy":
                resources, until = values
                return Busy(tuple(resources), until)
            case "conflict":
                return Conflict()
            case "erased":
                return ResultErased()
            case "free":
                return Free()
            case "ended":
                return None
        return Untrusted(kind)

    async def record(self, outcomes: Iterable[tuple[Question, int]]) -> None:
        """Completes, releases and doubts, each with its time."""
        calls: list[_ScriptCall] = []
        for question, time_ms in outcomes:
            assert question.lease is not None
            arguments = [ENDED_MS, self.channel, time_ms, int(question.ask is Ask.RELEASE)]
            arguments += [] if question.result is None else [question.result]
            script = self._doubt if question.ask is Ask.DOUBT else self._end
            calls.append((script, self._subject(question.lease), arguments))
        await self._run(calls)

    async def restore(self, grants: Iterable[OpenLease], token: str) -> None:
        await self._run(
            [
                (
                    self._restore,
                    self._subject(g.lease),
                    [encode(g.lease), g.fence, g.expires_at, token],
                )
                for g in grants
            ]
        )

    async def restore_charges(self, grants: Iterable[OpenLease], now_ms: int) -> None:
        """Puts back those of the grants' charges that are still in their windows."""
        calls: list[_ScriptCall] = []
        for grant in grants:
            time_ms = granted_at(grant)
            recent = tuple(c for c in grant.lease.charges if now_ms < time_ms + c.window_ms)
            if recent:
                subject = self._subject(replace(grant.lease, charges=recent))
                calls.append((self._restore_charges, subject, [time_ms]))
        await self._run(calls)

    async def erase(self, session_id: str, kept: Kept, now_ms: int) -> None:
        """Puts what an erasure entry keeps in place of the session's results.

        From the first step on, the session can take nothing and store nothing. Follow this with
        `release_all_of` and `erase_per`.
        """
        async with self.primary.connected() as redis:
            await redis.set(self.names.erased(session_id), "", px=ENDED_MS)
        calls: list[_ScriptCall] = []
        for call in kept.calls:
            charges = [
                (account, amount)
                for account, amount in ((kept.accounts[at], amount) for at, amount in call.charges)
                if now_ms < call.charged_at + account.window_ms
            ]
            subject = self._kept_subject(session_id, call.id, call.key, call.lock, charges)
            times = [call.charged_at, call.locked_until]
            calls.append((self._erase, subject, [now_ms, self.channel, ENDED_MS, *times]))
        await self._run(calls)

    async def release_all_of(self, session_ids: Container[str], now_ms: int) -> None:
        """Drops erased sessions' open leases. What `erase` has kept of them stays."""
        leases = [held.lease for held in await self.held() if held.lease.session_id in session_ids]
        arguments = [ENDED_MS, self.channel, now_ms, 1]
        await self._run([(self._end, self._subject(lease), arguments) for lease in leases])

    async def erase_per(self, session_id: str, kept: Kept, erased_at: int) -> None:
        subjects = (
            self._kept_subject(session_id, "", None, None, [(account, "0")])
            for account in kept.accounts
        )
        await self._run([(self._erase_per, subject, [erased_at]) for subject in subjects])

    async def rebuild_step(self, step: RebuildStep, token: str = "", fence: int = 0) -> bool:
        async with self.primary.connected() as redis:
            arguments: list[str | int] = [step, token, CLAIM_MS, fence]
            return bool(await self._rebuild(self.names.shared(), arguments, redis))

    async def trusted(self) -> bool:
        """Whether Redis has lost nothing since it was last rebuilt."""
        return await self.rebuild_step("trusted")

    async def ready(self) -> bool:
        """The same, but it raises if a grant could not be written."""
        return await self.rebuild_step("ready")

    async def not_ended(self, leases: Sequence[Lease]) -> list[Lease]:
        async with self.primary.connected() as redis:
            marks = await redis.mget(list(map(self.names.ended, leases))) if leases else []
        return [lease for lease, mark in zip(leases, marks, strict=True) if mark is None]

    async def mark_unresolved(self, leases: Sequence[Lease]) -> None:
        if leases:
            async with self.primary.connected() as redis:
                await redis.sadd(self.names.of("unresolved"), *map(lease_id, leases))

    async def held(self) -> list[OpenLease]:
        """Every lease that has not ended, the oldest first."""
        async with self.primary.connected() as redis:
            found = {value async for _, value in redis.hscan_iter(self.names.of("held"))}
        return sorted(map(_held, found), key=lambda held: held.fence)

    async def budgets_used(self, now_ms: int) -> list[BudgetUse]:
        """Writes nothing, so a wrong clock here cannot drop a charge."""
        index = self.names.of("budgets")
        async with self.primary.connected() as redis:
            accounts: Any = await redis.exists(index) and await redis.zrangebyscore(
                index, f"({now_ms}", "+inf"
            )
            found = [await _use_of(redis, account, now_ms) for account in accounts or ()]
        uses = [use for use in found if use and use.used != "0"]
        return sorted(uses, key=lambda use: (use.deployment, use.budget, use.per))

    async def aclose(self) -> None:
        await self.primary.aclose()

    def _subject(self, lease: Lease) -> _Subject:
        id = lease_id(lease)
        key = None if lease.key is None else key_digest(lease)
        lock = None if lease.lock is None else lock_digest(lease)
        accounts = [account_digest(lease, charge) for charge in lease.charges]
        charges = [_for_script(lease.deployment, c, c.amount, c.approved) for c in lease.charges]
        names = self.names.for_call(lease.session_id, id, key, lock, accounts)
        return names, [id, lease.binding, int(bool(key)), int(bool(lock)), encode(charges)]

    def _kept_subject(
        self,
        session_id: str,
        id: str,
        key: str | None,
        lock: str | None,
        amounts: Sequence[tuple[KeptAccount, str]],
    ) -> _Subject:
        charges = [_for_script(each.deployment, each, amount, True) for each, amount in amounts]
        names = self.names.for_call(session_id, id, key, lock, (each.digest for each, _ in amounts))
        return names, [id, "", int(bool(key)), int(bool(lock)), encode(charges)]

    def _script(self, *parts: str) -> AsyncScript:
        text = "".join((_SCRIPTS / f"{part}.lua").read_text() for part in ("prelude", *parts))
        return self.primary.client.register_script(text)

    async def _run(self, calls: Sequence[_ScriptCall]) -> None:
        if not calls:
            return
        async with self.primary.connected() as redis, redis.pipeline(transaction=False) as pipeline:
            # A pipeline first asks whether the script is loaded, which one call need not.
            client = pipeline if len(calls) > 1 else redis
            for script, (names, first), rest in calls:
                await script(names, first + rest, client)
            await pipeline.execute()


def _for_script(
    deployment: str, account: Charge | KeptAccount, amount: str, approved: bool
) -> dict[str, object]:
    limit = plain(account.limit)
    about = BudgetUse(deployment, account.budget, account.per, limit, account.window_ms)
    return {
        "amount": plain(amount),
        "limit": limit,
        "window_ms": account.window_ms,
        "approved": approved,
        "about": encode(about).decode(),
    }


def _held(record: Any) -> OpenLease:
    fence, expires_at, lease = record.split(" ", 2)
    return OpenLease(read_lease(lease), int(fence), int(expires_at))


async def _use_of(redis: Any, account: str, now_ms: int) -> BudgetUse | None:
    summary = await redis.zrangebyscore(account, -1, -1)
    if not summary:
        return None
    use = decode(summary[0].split(" ", 2)[2], type=BudgetUse)
    # One command gives the total and the charges that have left the window but are still in it.
    members = await redis.zrangebyscore(account, -1, max(-1, now_ms - use.window_ms))
    used = Decimal(members[0].split(" ")[0] if members else 0)
    for member in members[1:]:
        used = EXACT.subtract(used, Decimal(member.split(" ")[1]))
    return replace(use, used=plain(used))
