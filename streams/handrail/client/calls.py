"""One tool call, from its proposal to its result. The rules that this module keeps:

1. A tool runs only after `start`, which succeeds once, on an unexpired `allow`.
2. Where another guard could also start the call, a `tool_start` event settles which of them does.
3. Only the holder of that right says that a call was not run, since that frees its key.
4. A call that was allowed gets a result even if its caller has gone.
"""

import inspect
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from handrail.client import ids, values
from handrail.client.context import GuardContext, awaits_approval
from handrail.client.decision_future import DecisionFuture
from handrail.client.errors import Refused, Undecided
from handrail.client.results import send_result, stored_output
from handrail.client.session_view import SessionView
from handrail.client.unknown_outcomes import is_outcome_unknown
from handrail.clock import now_ms
from handrail.core.decisions import Decision
from handrail.core.events import ToolCall
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError
from handrail.ledger.stores import LedgerFileError

_log = logging.getLogger("handrail.client")
_taking = threading.Lock()
_GIVEN_UP = "not run: its caller gave it up"


class _Taken(Refused):
    """Somebody else has started the call, or given it up."""


class AsyncCall:
    """A tool call that has been proposed. `session.propose` and `session.pick_up` make one."""

    __slots__ = (
        "_arguments",
        "_context",
        "_future",
        "_picked_up",
        "_reported",
        "_started_at",
        "_taken",
        "_view",
    )

    def __init__(
        self,
        context: GuardContext,
        view: SessionView,
        future: DecisionFuture,
        arguments: Any,
        picked_up: bool,
    ) -> None:
        self._context, self._view, self._future = context, view, future
        self._arguments = arguments
        self._picked_up = picked_up
        self._taken = self._reported = False
        self._started_at: float | None = None

    @property
    def id(self) -> str:
        return self._future.event.id

    @property
    def session_id(self) -> str:
        return self._future.event.session_id

    @property
    def decision(self) -> Decision:
        """The latest decision."""
        assert self._future.decision is not None
        return self._future.decision

    @property
    def held(self) -> bool:
        return not self.decision.final

    @property
    def stopped(self) -> bool:
        """Whether the session was frozen or closed after the decision. No reset undoes that."""
        return self._view.stopped_at > self.decision.seq

    @property
    def input(self) -> dict[str, Any]:
        """A copy of the arguments that were asked about. Run the tool on this."""
        return values.keywords(self._arguments)

    async def wait(self, timeout_seconds: float | None = None) -> Decision:
        """The final decision. After a time-out the call is still open: wait on, or abandon it."""
        return await self._context.decided(self._future, timeout_seconds)

    async def start(self) -> None:
        """Wait for the decision, and take the one right to run the tool. Raises Refused."""
        decision = await self.wait()
        if decision.verdict is not Verdict.ALLOW:
            raise self._refused(decision.message)
        if self._picked_up and not self._shared:
            raise self._refused("only the code that asked for it may run it", kind=_Taken)
        if not self._take():
            raise self._refused("it has already been started or given up", kind=_Taken)
        if self._shared:
            await self._claim()
        if self._view.seen_from > decision.seq:
            await self._read_what_was_missed()
        if self.stopped:
            cause = "the session was frozen or closed after it was allowed"
        elif (decision.expires_at or 0) <= now_ms():
            cause = "its allow has expired; propose it again"
        else:
            self._view.running.add(self.id)
            self._started_at = time.monotonic()
            return
        await self._record(f"not run: {cause}", True)
        raise self._refused(cause)

    async def report(
        self, output: str, *, is_error: bool = False, outcome_unknown: bool = False
    ) -> Decision:
        """Record how the tool ended. An error frees its key, unless the outcome is unknown."""
        if not isinstance(output, str):
            raise HandrailError(f"an output must be text, not {type(output).__name__}")
        if self.decision.verdict is not Verdict.ALLOW:
            raise self._refused("it was not allowed, so it can have no result")
        if self._started_at is None and not self._picked_up:
            raise HandrailError("call start() before the tool runs, and report() after it")
        return await self._context.decided(self._send_result(output, is_error, outcome_unknown))

    async def abandon(self) -> None:
        """Promise never to run the tool. If the call is allowed, now or later, its key is freed."""
        if done := self._give_up():
            await self._context.decided(done, enough=lambda _: True)

    async def run(self, function: Callable[..., Any]) -> Any:
        """Wait, run `function(**input)` if that is allowed, record its result and return it.

        A `reuse`, or a call that has already finished, gives the stored result instead.
        """
        try:
            decision = await self.wait()
            if decision.verdict is Verdict.REUSE:
                return values.value_of(decision.result or "", function)
            await self.start()
        except _Taken:
            entries = await self._context.entries(self.session_id)
            if (output := stored_output(entries, self.id)) is None:
                raise
            return values.value_of(output, function)
        except BaseException:
            self._give_up()
            raise
        try:
            value = await self._context.waiting.run(partial(function, **self.input), self._adopt)
        except BaseException as error:
            await self._failed(error)
            raise
        output = values.output_of(value)
        await self._record(output, False)
        keyed = getattr(self._future.event, "idempotency_key", None)
        # Under a key the first caller gets what later ones will, so a retry changes nothing.
        return values.value_of(output, function) if keyed and values.is_whole(output) else value

    def __repr__(self) -> str:
        return f"<call {self.id}: {self.decision.verdict}, {self.decision.reason}>"

    async def _propose(self, timeout_seconds: float | None) -> None:
        """Wait until the decision is final or up to a reviewer."""
        context, future = self._context, self._future
        deadline = timeout_seconds and time.monotonic() + timeout_seconds
        try:
            decision = await context.decided(future, timeout_seconds, awaits_approval)
            if context.review is not None and not decision.final:
                await context.review(context, future, deadline)
        except BaseException:
            # A host that named the call can come back for it.
            if ids.minted_as(self.id) in (ids.CALL, ids.PROPOSAL):
                self._give_up()
            raise

    @property
    def _shared(self) -> bool:
        """Whether another guard may start it. Every guard reads this from the same facts."""
        word, decision = ids.minted_as(self.id), self._future.decision
        if word == ids.PROPOSAL:
            return decision is None or not decision.final or decision.reason == Reason.APPROVED
        return word != ids.CALL

    def _take(self) -> bool:
        with _taking:
            free, self._taken = not self._taken, True
            return free

    def _send_start(self, word: str) -> DecisionFuture:
        fields = {"type": "tool_start", "session_id": self.session_id, "call_id": self.id}
        return self._context.transport.send(fields | {"id": ids.mint(word)})

    async def _claim(self) -> None:
        start = self._send_start(ids.START)
        try:
            decision = await self._context.decided(start)
        except BaseException:
            self._free_if_won(start)
            raise
        if decision.reason in (Reason.ALREADY_STARTED, Reason.RESULT_RECORDED):
            raise self._refused(decision.message, decision, _Taken)
        if decision.reason == Reason.ALLOW_EXPIRED:
            await self._record("not run: its allow had expired", True)
        elif not decision.accepted:
            # A freeze hides whether another guard has started it, so its key is left alone.
            self._taken = False
            raise self._refused(decision.message, decision, _Taken)
        if not decision.accepted:
            raise self._refused(decision.message, decision)

    async def _read_what_was_missed(self) -> None:
        """A freeze, and even its reset, may lie between the allow and now."""
        try:
            self._view.catch_up(await self._context.entries(self.session_id))
        except BaseException:
            self._send_result(_GIVEN_UP, True)
            raise

    def _give_up(self) -> DecisionFuture | None:
        """The fold holds what this sends for as long as the call, so it outlives the caller."""
        failure, decision = self._future.failure, self._future.decision
        if failure and failure.cause != "unreachable":
            return None
        if decision and decision.verdict not in (Verdict.ALLOW, Verdict.HOLD):
            return None
        if (self._picked_up and not self._shared) or not self._take():
            return None
        if self._shared:
            return self._free_if_won(self._send_start(ids.ABANDON))
        return self._send_result(_GIVEN_UP, True)

    def _free_if_won(self, start: DecisionFuture) -> DecisionFuture:
        done = DecisionFuture(start.event)

        def free() -> None:
            decision = start.decision
            won = decision and (decision.accepted or decision.reason == Reason.ALLOW_EXPIRED)
            done.mirror(self._send_result(_GIVEN_UP, True) if won else start)

        def pass_on_a_hold() -> None:
            if (decision := start.decision) is not None and not decision.final:
                done.update(decision)

        start.watchers.append(pass_on_a_hold)
        pass_on_a_hold()
        start.when_settled(free)
        return done

    async def _failed(self, error: BaseException) -> None:
        if self._reported:
            return
        if isinstance(error, Exception):
            await self._record(_described(error), True, is_outcome_unknown(error))
        else:
            self._view.running.discard(self.id)

    def _adopt(self, running: "Future[Any]") -> None:
        """A thread cannot be stopped, so its key stays taken until the tool has really ended."""
        self._reported = True

        def report(ended: "Future[Any]") -> None:
            if error := ended.exception():
                self._send_result(_described(error), True, is_outcome_unknown(error))
            elif inspect.isawaitable(ended.result()):
                self._send_result("not run: its caller was cancelled", True)
            else:
                self._send_result(values.output_of(ended.result()), False)

        running.add_done_callback(report)

    def _send_result(self, output: str, is_error: bool, unknown: bool = False) -> DecisionFuture:
        self._reported = self._taken = True
        fields = {"session_id": self.session_id, "call_id": self.id, "is_error": is_error}
        if unknown:
            fields |= {"is_error": True, "outcome_unknown": True}
        if self._started_at is not None:
            fields["duration_ms"] = round((time.monotonic() - self._started_at) * 1000)
        try:
            return send_result(self._context.transport, self._view, fields, output)
        finally:
            self._view.running.discard(self.id)

    async def _record(self, output: str, is_error: bool, unknown: bool = False) -> None:
        # The tool has run. To raise here would invite a second run, and lose the first's value.
        try:
            await self._context.decided(self._send_result(output, is_error, unknown))
        except (Undecided, LedgerFileError) as error:
            _log.warning("The result of %s is not recorded yet: %s", self.id, error)

    def _refused(
        self, cause: str, decision: Decision | None = None, kind: type[Refused] = Refused
    ) -> Refused:
        event = self._future.event
        name = quoted(event.tool) if isinstance(event, ToolCall) else "the tool"
        return kind(f"{name} may not run: {cause}", decision or self.decision)


def _described(error: BaseException) -> str:
    return clipped(f"{type(error).__name__}: {error}".removesuffix(": "), 2_000)
