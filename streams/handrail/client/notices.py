"""What a guard tells its listeners."""

import logging
from collections.abc import Callable
from itertools import count

from msgspec import Struct

from handrail.client.waiting import WaitStrategy
from handrail.clock import now_ms
from handrail.core.decisions import Decision

_log = logging.getLogger("handrail.client")


class Notice(Struct, frozen=True, kw_only=True):
    seq: int
    """Counts one guard's notices from 0."""
    time: int
    """Unix milliseconds."""
    kind: str
    """A decided event's type, or agent_started, agent_failed, judge_failed or sequence_ended."""
    session_id: str
    agent_id: str | None = None
    tool: str | None = None
    decision: Decision | None = None
    error: BaseException | None = None


class Listeners:
    def __init__(self) -> None:
        self.callbacks: dict[object, tuple[Callable[[Notice], object], bool]] = {}
        self._seq = count()

    def add(self, callback: Callable[[Notice], object], raise_errors: bool) -> Callable[[], None]:
        handle = object()
        self.callbacks[handle] = (callback, raise_errors)

        def stop() -> None:
            self.callbacks.pop(handle, None)

        return stop

    async def tell(
        self,
        waiting: WaitStrategy,
        kind: str,
        session_id: str,
        agent_id: str | None = None,
        *,
        tool: str | None = None,
        decision: Decision | None = None,
        error: BaseException | None = None,
    ) -> None:
        notice = Notice(
            seq=next(self._seq),
            time=now_ms(),
            kind=kind,
            session_id=session_id,
            agent_id=agent_id,
            tool=tool,
            decision=decision,
            error=error,
        )
        for callback, raise_errors in list(self.callbacks.values()):
            try:
                await waiting.resolve(callback(notice))
            except Exception:
                if raise_errors:
                    raise
                _log.exception("A listener failed on a %s notice", kind)
