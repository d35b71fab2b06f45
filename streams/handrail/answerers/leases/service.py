"""Answers the fold's questions about keys, locks and budgets from Redis, and keeps it rebuilt."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from handrail.answerers.leases.addresses import TIMEOUT_SECONDS, RedisFailed
from handrail.answerers.leases.grants import Busy
from handrail.answerers.leases.rebuild import LeaseEntries, Rebuild, lease_entries
from handrail.answerers.leases.store import RedisLeases, Untrusted
from handrail.answerers.leases.wait_queue import WaitQueues
from handrail.clock import now_ms
from handrail.core.envelopes import LeaseReply, Unavailable
from handrail.core.erased_leases import read_kept
from handrail.core.questions import Ask, Question
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection

__all__ = ["Leases"]

_WATCH_SECONDS = 0.25
_RECHECK_SECONDS = 1.0
"""How long a waiter goes without asking, in case word of a release was lost."""
_REBUILD_WAIT_SECONDS = 3.0
_REBUILD_POLL_SECONDS = 0.05
_AFTER_FAILED_REBUILD_SECONDS = 2.0
_START_SECONDS = 5.0

_NO_REDIS = "the worker was started without --redis"
_REBUILDING = "Redis is new or has lost data, and is being rebuilt from the ledger"

_logger = logging.getLogger("handrail.leases")


class Leases:
    def __init__(
        self,
        redis_url: str | None,
        connection: Connection,
        ledger: Callable[[Connection], LeaseEntries] = lease_entries,
    ) -> None:
        self.fault: str | None = "Redis has not been reached yet" if redis_url else _NO_REDIS
        """Why nothing can be granted, or None."""
        self._store = RedisLeases(redis_url, connection.prefix) if redis_url else None
        self._ledger = partial(ledger, connection)
        self._waiting: WaitQueues[str, asyncio.Event] = WaitQueues()
        self._tasks: list[asyncio.Task[None]] = []
        self._looked = asyncio.Event()
        self._retrying = asyncio.Lock()
        self._rebuild_failure: str | None = None

    async def start(self) -> None:
        """Returns once Redis is ready or known not to be. A long rebuild goes on behind."""
        if self._store is None:
            _logger.warning("calls with a key, a lock or a budget will be blocked: %s", _NO_REDIS)
            return
        self._tasks = [asyncio.create_task(job(self._store)) for job in (self._watch, self._listen)]
        with suppress(TimeoutError):
            await asyncio.wait_for(self._looked.wait(), _START_SECONDS)

    async def close(self) -> None:
        # A cancellation that meets one of redis-py's own time-outs can be swallowed.
        while running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running, timeout=TIMEOUT_SECONDS)
        if self._store is not None:
            await self._store.aclose()

    async def answer(self, question: Question) -> LeaseReply | None:
        """None where there is nothing to say. Safe to cancel, and to repeat at any later time."""
        taking = question.ask in (Ask.LOOKUP, Ask.ACQUIRE)
        if self._store is None:
            return Unavailable(_NO_REDIS) if taking else None
        if not taking:
            await self._tell(self._store, question)
            return None
        seconds_left = ((question.deadline or 0) - now_ms()) / 1000
        if seconds_left <= 0:
            return None
        try:
            async with asyncio.timeout(seconds_left):
                return await self._take(self._store, question)
        except TimeoutError:
            return None
        except RedisFailed as error:
            return Unavailable(str(error))

    async def _take(self, store: RedisLeases, question: Question) -> LeaseReply | None:
        lease = question.lease
        assert lease is not None
        resources = {"key": store.names.key, "lock": store.names.lock}
        turn = asyncio.Event()
        try:
            while isinstance(reply := await self._ask(store, question), Busy):
                names = [resources[resource](lease) for resource in reply.resources]
                name = self._waiting.place_of(turn)
                if name is None or name not in names:
                    name = names[0]
                    self._leave(turn)
                    self._waiting.join(name, turn)
                    if self._waiting.first(name) is turn:
                        # Word of its release may have come before there was anyone to wake.
                        continue
                seconds = min(_RECHECK_SECONDS, (reply.until - now_ms()) / 1000)
                first = self._waiting.first(name) is turn
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds if first else None):
                        await turn.wait()
                turn.clear()
            return reply
        finally:
            self._leave(turn)

    def _leave(self, turn: asyncio.Event) -> None:
        if successor := self._waiting.leave(turn):
            successor.set()

    async def _ask(self, store: RedisLeases, question: Question) -> LeaseReply | Busy | None:
        patience = time.monotonic() + _REBUILD_WAIT_SECONDS
        while True:
            with store.primary.failures():
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    reply = await store.take(question, now_ms())
            if not isinstance(reply, Untrusted):
                return reply
            if reply is Untrusted.REFUSE or time.monotonic() > patience:
                return Unavailable(self._rebuild_failure or _REBUILDING)
            await asyncio.sleep(_REBUILD_POLL_SECONDS)

    async def _tell(self, store: RedisLeases, question: Question) -> None:
        """Tells Redis how a call ended or that a session is erased, for as long as that takes."""
        write = partial(store.record, [(question, now_ms())])
        if question.ask is Ask.ERASE:
            write = partial(_erase, store, question)
        with suppress(RedisFailed):
            return await write()
        # However many are waiting for Redis to come back, only one tries it.
        async with self._retrying:
            while True:
                try:
                    return await write()
                except RedisFailed as error:
                    self._note(str(error))
                await asyncio.sleep(_WATCH_SECONDS)

    async def _watch(self, store: RedisLeases) -> None:
        while True:
            try:
                trusted = await store.ready() or await self._rebuild(store)
            except RedisFailed as error:
                self._note(str(error))
                self._looked.set()
            else:
                if trusted:
                    self._rebuild_failure = None
                    self._note(None)
                    self._looked.set()
            await asyncio.sleep(_WATCH_SECONDS)

    async def _rebuild(self, store: RedisLeases) -> bool:
        self._note(self._rebuild_failure or _REBUILDING)
        try:
            return await Rebuild(store, self._ledger()).run()
        except RedisFailed:
            raise
        except HandrailError as error:
            cause = str(error)
        except Exception as error:
            # The watch must outlive any one attempt, or Redis would never be trusted again.
            _logger.exception("the rebuild of Redis failed")
            cause = type(error).__name__
        self._rebuild_failure = f"Redis could not be rebuilt from the ledger: {cause}"
        self._note(self._rebuild_failure)
        self._looked.set()
        await asyncio.sleep(_AFTER_FAILED_REBUILD_SECONDS)
        return False

    async def _listen(self, store: RedisLeases) -> None:
        while True:
            with suppress(RedisFailed):
                async with (
                    store.primary.connected() as redis,
                    redis.pubsub(ignore_subscribe_messages=True) as freed,
                ):
                    await freed.subscribe(store.channel)
                    while redis is store.primary.client:
                        message = await freed.get_message(timeout=_RECHECK_SECONDS)
                        if message and (turn := self._waiting.first(message["data"])):
                            turn.set()
            await asyncio.sleep(_RECHECK_SECONDS)

    def _note(self, fault: str | None) -> None:
        if fault == self.fault:
            return
        self.fault = fault
        if fault is None:
            _logger.info("Redis is ready to grant keys, locks and budgets")
        else:
            _logger.warning("calls with a key, a lock or a budget are blocked for now: %s", fault)


async def _erase(store: RedisLeases, question: Question) -> None:
    session_id, kept = question.session_id, read_kept(question.result or "")
    await store.erase(session_id, kept, now_ms())
    await store.release_all_of({session_id}, now_ms())
    await store.erase_per(session_id, kept, now_ms())
