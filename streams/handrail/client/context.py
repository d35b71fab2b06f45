"""All that one guard's sessions share: the transport, the way to wait, listeners and tools."""

import copy
import time
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from handrail.client.decision_future import DecisionFuture
from handrail.client.errors import Undecided
from handrail.client.ids import new_id
from handrail.client.notices import Listeners
from handrail.client.session_view import SessionView, SessionViews
from handrail.client.tools import ToolRegistry
from handrail.client.transport import Transport, type_of
from handrail.client.waiting import WaitStrategy
from handrail.core.decisions import Decision
from handrail.core.entries import Entry
from handrail.core.tokens import Order, read_unverified
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted
from handrail.errors import HandrailError


class GuardContext:
    def __init__(
        self,
        transport: Transport,
        views: SessionViews,
        waiting: WaitStrategy,
        timeout_seconds: float,
    ) -> None:
        self.transport = transport
        self.waiting = waiting
        self.timeout_seconds = timeout_seconds
        self.listeners = Listeners()
        self.tools = ToolRegistry()
        self.review: (
            Callable[[GuardContext, DecisionFuture, float | None], Awaitable[None]] | None
        ) = None
        """Puts a call that is held for approval to the host's callback."""
        self._views = views
        # This also runs at exit, so a result that is still in the producer's queue gets out.
        self.close = weakref.finalize(self, transport.close)
        self._original: GuardContext | None = None

    def waiting_by(self, waiting: WaitStrategy) -> "GuardContext":
        twin = copy.copy(self)
        twin.waiting, twin._original = waiting, self
        return twin

    async def tell(self, kind: str, session_id: str, agent_id: str | None, **more: Any) -> None:
        if self.listeners.callbacks:
            await self.listeners.tell(self.waiting, kind, session_id, agent_id, **more)

    def view(self, session_id: str, *, new: bool) -> SessionView:
        with self._views.lock:
            view = self._views.open.get(session_id)
            if view is None:
                view = self._views.open[session_id] = SessionView(new=new)
                if not new and (entries := self.transport.at_hand(session_id)) is not None:
                    view.catch_up(entries)
            return view

    async def entries(self, session_id: str | None) -> list[Entry]:
        return await self.waiting.offload(lambda: list(self.transport.entries(session_id)))

    async def present(self, token: str) -> Decision:
        token = token.strip()
        claims = read_unverified(token)
        kind = "approval" if claims.action in (Order.APPROVE, Order.REJECT) else claims.action.value
        fields = {"type": kind, "session_id": claims.session_id, "id": new_id("order")}
        return await self.decided(self.transport.send(fields | {"token": token}))

    async def decided(
        self,
        future: DecisionFuture,
        timeout_seconds: float | None = None,
        enough: Callable[[Decision], bool] | None = None,
    ) -> Decision:
        """The future's final decision, or the first that is `enough`. Raises Undecided.

        Without a time-out of its own, it waits for the guard's, counted from a hold's deadline.
        """
        deadline = None
        if timeout_seconds is not None:
            deadline = time.monotonic() + checked_seconds(timeout_seconds)
        while True:
            decision = future.decision
            if decision is not None:
                if self.listeners.callbacks:
                    await self._tell(future, decision)
                if decision.verdict is not Verdict.HOLD or (enough and enough(decision)):
                    return decision
            if future.failure:
                raise Undecided(*future.failure, decision)
            until = deadline or time.monotonic() + self._patience(decision)
            while future.decision is decision and future.failure is None:
                if (seconds := until - time.monotonic()) <= 0:
                    raise timed_out(future, decision)
                await self.waiting.change(future, decision, seconds)

    def _patience(self, hold: Decision | None) -> float:
        deadline = (hold and hold.expires_at) or 0
        return max(0, deadline / 1000 - time.time()) + self.timeout_seconds

    async def _tell(self, future: DecisionFuture, decision: Decision) -> None:
        if decision.seq <= future.told or not (decision.final or awaits_approval(decision)):
            return
        future.told = decision.seq
        event = future.event
        kind = type_of(event)
        agent_id, tool = getattr(event, "agent_id", None), getattr(event, "tool", None)
        failed = any(finding.rule == Reason.JUDGE_FAILED for finding in decision.findings)
        for told in ("judge_failed", kind) if failed else (kind,):
            await self.tell(told, event.session_id, agent_id, tool=tool, decision=decision)


def awaits_approval(decision: Decision) -> bool:
    return decision.reason == Reason.AWAITING_APPROVAL


def checked_seconds(seconds: float) -> float:
    if not seconds > 0:
        raise HandrailError(f"timeout_seconds must be more than 0 (found {seconds!r})")
    return seconds


def seconds_until(deadline: float | None) -> float | None:
    """What is left of a caller's time-out, as a time-out."""
    return deadline and max(deadline - time.monotonic(), 0.001)


def timed_out(future: DecisionFuture, hold: Decision | None) -> Undecided:
    name = quoted(future.event.id)
    if hold is None:
        return Undecided(
            f"no decision on {name} came in time; are Kafka and a worker running?", "timeout"
        )
    return Undecided(f"{name} is still held: {hold.message}", "timeout", hold)
