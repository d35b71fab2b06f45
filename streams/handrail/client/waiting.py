"""The only part that differs between `Guard` and `AsyncGuard`: how to wait.

All else is written once, as coroutines. Under `Blocking` they never suspend, so `finish` runs them
with no event loop, and `Guard` works as well inside a running loop as outside one.
"""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from handrail.client.decision_future import DecisionFuture
from handrail.core.decisions import Decision

Value = TypeVar("Value")
Orphaned = Callable[["Future[Any]"], None]


class WaitStrategy(Protocol):
    async def change(self, future: DecisionFuture, seen: Decision | None, seconds: float) -> None:
        """Wait until the future has failed or has another decision than `seen`."""

    async def offload(self, work: Callable[[], Value]) -> Value:
        """Do blocking I/O."""

    async def resolve(self, value: Any) -> Any:
        """What a user's function returned, awaited if it is awaitable."""

    async def run(self, function: Callable[[], Any], orphaned: Orphaned | None = None) -> Any:
        """Run a user's function, which may block. `orphaned` gets it if it outlives its caller."""

    async def run_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        """Likewise, but None once the time is up, unless it is blocking the caller's thread."""


class Blocking:
    async def change(self, future: DecisionFuture, seen: Decision | None, seconds: float) -> None:
        changed = threading.Event()
        future.watchers.append(changed.set)
        try:
            if future.decision is seen and future.failure is None:
                changed.wait(min(seconds, threading.TIMEOUT_MAX))
        finally:
            future.watchers.remove(changed.set)

    async def offload(self, work: Callable[[], Value]) -> Value:
        return work()

    async def resolve(self, value: Any) -> Any:
        return _on_new_loop(value).result() if inspect.isawaitable(value) else value

    async def run(self, function: Callable[[], Any], orphaned: Orphaned | None = None) -> Any:
        value = function()
        if not inspect.isawaitable(value):
            return value
        running = _on_new_loop(value)
        try:
            return running.result()
        finally:
            if orphaned and not running.done():
                orphaned(running)

    async def run_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        value = function()
        return await self.resolve(_within(seconds, value) if inspect.isawaitable(value) else value)


class Awaiting:
    async def change(self, future: DecisionFuture, seen: Decision | None, seconds: float) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed, and its waiter is gone.
                loop.call_soon_threadsafe(changed.set)

        future.watchers.append(wake)
        try:
            if future.decision is seen and future.failure is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await changed.wait()
        finally:
            future.watchers.remove(wake)

    async def offload(self, work: Callable[[], Value]) -> Value:
        return await asyncio.to_thread(work)

    async def resolve(self, value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value

    async def run(self, function: Callable[[], Any], orphaned: Orphaned | None = None) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function()
        running = _in_thread(function)
        ending = asyncio.wrap_future(running)
        try:
            value = await asyncio.shield(ending)
        except asyncio.CancelledError:
            # Or asyncio would log the function's error as one that nobody had seen.
            ending.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            if orphaned:
                orphaned(running)
            raise
        return await self.resolve(value)

    async def run_within(self, seconds: float, function: Callable[[], Any]) -> Any:
        return await _within(seconds, self.run(function))


def finish(work: Coroutine[Any, Any, Value]) -> Value:
    try:
        work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a coroutine suspended under Blocking")


async def _within(seconds: float, work: Awaitable[Value]) -> Value | None:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await work
    except TimeoutError:
        if not limit.expired():
            raise
        return None


def _in_thread(work: Callable[[], Value]) -> "Future[Value]":
    def guarded() -> Value:
        try:
            return work()
        except StopIteration as error:
            # asyncio cannot carry this one, and would leave its caller waiting.
            raise RuntimeError("the function raised StopIteration") from error

    # In a shared pool's queue, a tool could wait until its `allow` had expired.
    pool = ThreadPoolExecutor(1, "handrail-tool")
    running = pool.submit(contextvars.copy_context().run, guarded)
    pool.shutdown(wait=False)
    return running


def _on_new_loop(awaitable: Awaitable[Value]) -> "Future[Value]":
    async def wait() -> Value:
        return await awaitable

    return _in_thread(lambda: asyncio.run(wait()))
