"""Runs the judge for an in-process guard without blocking the event's caller."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

from handrail.analysis.judges import Judge, JudgeRunner
from handrail.core.envelopes import Reply
from handrail.core.questions import JudgeRequest


class Judging:
    def __init__(self, judge: Judge, *, on_loop: bool) -> None:
        """With `on_loop`, an async judge runs on the caller's loop, where its clients belong."""
        self._runner = JudgeRunner(judge)
        self._on_loop = on_loop
        self._tasks: set[asyncio.Task[None]] = set()

    def __call__(
        self, request: JudgeRequest, seconds: float, reply: Callable[[Reply], None]
    ) -> None:
        loop = None
        if self._on_loop:
            with suppress(RuntimeError):
                loop = asyncio.get_running_loop()
        if loop is None:
            threading.Thread(
                target=lambda: reply(self._runner.run_sync(request, seconds)),
                name="handrail-judging",
                daemon=True,
            ).start()
            return

        async def ask() -> None:
            reply(await self._runner.run(request, seconds))

        task = loop.create_task(ask())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
