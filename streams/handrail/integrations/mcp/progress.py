"""Progress notifications for a call that waits, which keep its client from timing out."""

import asyncio
import itertools
from typing import Self

from handrail.client import AsyncCall
from handrail.integrations.mcp.calls import Notify
from handrail.integrations.mcp.messages import PROGRESS, Message, id_of, meta_of

_INTERVAL_SECONDS = 1
# Progress must rise, and the tool's own comes after this, so it stays close to zero.
_STEP = 1e-9


class WaitProgress:
    """Within its block, it reports once a second if the request asked for progress."""

    def __init__(self, request: Message | None = None, notify: Notify | None = None) -> None:
        self._token, self._notify = id_of(meta_of(request or {}), "progressToken"), notify
        self._call: AsyncCall | None = None
        self._counts = itertools.count(1)
        self._ticking: asyncio.Task[None] | None = None

    async def held(self, call: AsyncCall) -> None:
        self._call = call
        await self._report()

    def __enter__(self) -> Self:
        if self._token is not None:
            self._ticking = asyncio.create_task(self._tick())
        return self

    def __exit__(self, *_: object) -> None:
        if self._ticking:
            self._ticking.cancel()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            await self._report()

    async def _report(self) -> None:
        if self._token is None or self._notify is None:
            return
        call = self._call
        state = call.decision.message if call and call.held else "deciding"
        params = {
            "progressToken": self._token,
            "progress": next(self._counts) * _STEP,
            "message": f"Handrail is {state}",
        }
        await self._notify({"jsonrpc": "2.0", "method": PROGRESS, "params": params}, call)
