"""Asks a judge within a time-out, and turns every way of failing into an answer."""

import asyncio
import contextvars
import inspect
import logging
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from handrail.analysis.judges.objections import one_line, read_objections
from handrail.analysis.judges.protocol import Judge, JudgeError
from handrail.core.envelopes import Judged, JudgeFailed
from handrail.core.questions import JudgeRequest

_log = logging.getLogger(__name__)
_Value = TypeVar("_Value")


class JudgeRunner:
    """Runs at most `concurrency` calls of one judge at once, for any threads and event loops.

    An async judge runs on the caller's loop and is cancelled at the time-out. A sync judge runs in
    a thread, which Python cannot stop: its late answer is dropped, and it keeps its slot until it
    returns, so a judge that hangs cannot pile up threads.
    """

    def __init__(self, judge: Judge, concurrency: int = 4) -> None:
        if not callable(judge):
            raise JudgeError(f"a judge must be callable; got {type(judge).__name__}")
        if concurrency < 1:
            raise JudgeError(f"a judge's concurrency must be at least 1; got {concurrency}")
        self._judge = judge
        self._is_async = any(map(inspect.iscoroutinefunction, (judge, type(judge).__call__)))
        self._slots = _Slots(concurrency)
        self._tasks: set[asyncio.Task[Judged | JudgeFailed]] = set()

    async def run(self, request: JudgeRequest, timeout_seconds: float) -> Judged | JudgeFailed:
        """The judge's findings, or why there are none. The wait for a slot counts as time."""
        if timeout_seconds > 0:
            # A task of its own, because a judge may swallow its cancellation and carry on.
            task = asyncio.create_task(self._outcome(request))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            try:
                await asyncio.wait([task], timeout=timeout_seconds)
                if task.done():
                    return task.result()
            finally:
                task.cancel()
        return JudgeFailed(f"the judge timed out after {max(timeout_seconds, 0):.3g} s")

    def run_sync(self, request: JudgeRequest, timeout_seconds: float) -> Judged | JudgeFailed:
        """`run` for a caller that blocks. An async judge gets a new event loop for the call."""
        outcome: Future[Judged | JudgeFailed] = Future()

        async def ask() -> None:
            # Answered from inside the loop, as closing it waits for a judge that will not stop.
            outcome.set_result(await self.run(request, timeout_seconds))

        _in_thread(lambda: asyncio.run(ask()))
        try:
            return outcome.result(min(max(timeout_seconds, 0) + 1, threading.TIMEOUT_MAX))
        except TimeoutError:
            return JudgeFailed(f"the judge timed out after {timeout_seconds:.3g} s")

    async def _outcome(self, request: JudgeRequest) -> Judged | JudgeFailed:
        try:
            return Judged(read_objections(await self._answer(request), request))
        except JudgeError as error:
            return JudgeFailed(one_line(str(error)))
        except asyncio.CancelledError:
            return JudgeFailed("the judge was cancelled")
        except (Exception, SystemExit) as error:
            # The error's message may quote an agent, so it goes to the ledger and not to the log.
            _log.warning(
                "The judge raised %s on event %r\n%s",
                type(error).__name__,
                request.event_id,
                "".join(traceback.format_tb(error.__traceback__)).rstrip(),
            )
            return JudgeFailed(one_line(f"the judge raised {type(error).__name__}: {error}"))

    async def _answer(self, request: JudgeRequest) -> object:
        await self._slots.acquire()
        call: Future[object] | None = None
        try:
            if self._is_async:
                answer: object = self._judge(request)
            else:
                call = _in_thread(lambda: self._judge(request))
                answer = await asyncio.wrap_future(call)
            return await answer if inspect.isawaitable(answer) else answer
        finally:
            if call is None:
                self._slots.release()
            else:
                call.add_done_callback(lambda _: self._slots.release())


def _in_thread(work: Callable[[], _Value]) -> Future[_Value]:
    """Unlike an executor's, this thread does not keep the process from exiting."""
    result: Future[_Value] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except StopIteration:
            # asyncio refuses to carry this one, and would leave the caller waiting.
            result.set_exception(JudgeError("the judge raised StopIteration"))
        except BaseException as error:
            result.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[run], name="handrail-judge", daemon=True).start()
    return result


class _Slots:
    """A first-come semaphore. asyncio's belongs to one loop, and threading's blocks it."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    async def acquire(self) -> None:
        turn: Future[None] = Future()
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            with self._lock:
                granted = turn not in self._waiting and not turn.cancelled()
                if turn in self._waiting:
                    self._waiting.remove(turn)
            if granted:
                self.release()
            raise

    def release(self) -> None:
        with self._lock:
            while self._waiting:
                turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1
