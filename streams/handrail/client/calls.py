"""One tool call, from its proposal to its result. The rules that this module keeps:

1. A tool runs only after `start`, which succeeds once, on an unexpired `allow`.
2. Where another guard could also start the call, a `tool_start` event settles which of them does.
3. A key is freed only when the tool is known not to have acted.
4. A call that was allowed gets a result even if its caller has gone.
"""

import inspect
import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import partial
from typing import Any

from handrail.client import values
from handrail.client.context import GuardContext, awaits_approval
from handrail.client.decision_future import DecisionFuture
from handrail.client.errors import Refused, Undecided
from handrail.client.ids import new_id
from handrail.client.results import send_result, stored_output
from handrail.client.run_by import anyone_may_start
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
_GIVEN_UP = "its caller gave it up"
_EXPIRED = "its allow has expired; propose it again"


class _TakenByAnother(Refused):
    """Somebody else has started the call, or given it up."""


class AsyncCall:
    """A tool call that has been proposed. `session.propose` and `session.pick_up` make one."""

    __slots__ = (
        "_arguments",
        "_context",
        "_future",
        "_picked_up",
        "_reported",
        "_run_by",
        "_start_id",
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
        run_by: str | None,
        *,
        picked_up: bool = False,
    ) -> None:
        self._context, self._view, self._future = context, view, future
        self._arguments, self._run_by, self._picked_up = arguments, run_by, picked_up
        self._taken = self._reported = False
        self._start_id: str | None = None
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
        if not self._is_ours:
            raise self._refused("only the code that asked for it may run it", kind=_TakenByAnother)
        if not self._take():
            raise self._refused("it has already been started or given up", kind=_TakenByAnother)
        try:
            start = await self._send_start() if self._shared else None
            if self._view.seen_from > decision.seq:
                # A freeze, and even its reset, may lie between the allow and now.
                self._view.catch_up(await self._context.entries(self.session_id))
        except BaseException:
            self._send_not_run(_GIVEN_UP)
            raise
        if start and start.reason in (Reason.ALREADY_STARTED, Reason.RESULT_RECORDED):
            raise self._refused(start.message, start, _TakenByAnother)
        if start and not start.accepted:
            cause = start.message
        elif self.stopped:
            start, cause = None, "the session was frozen or closed after it was allowed"
        elif (decision.expires_at or 0) <= now_ms():
            start, cause = None, _EXPIRED
        else:
            self._view.running.add(self.id)
            self._started_at = time.monotonic()
            return
        await self._await_recording(partial(self._send_not_run, cause))
        raise self._refused(cause, start)

    async def report(
        self,
        output: str,
        *,
        is_error: bool = False,
        outcome_unknown: bool = False,
        not_run: bool = False,
    ) -> Decision:
        """Record how the tool ended. An error frees its key, unless the outcome is unknown.

        `not_run` says that the request never reached the tool, and `output` then says why.
        """
        if not isinstance(output, str):
            raise HandrailError(f"an output must be text, not {type(output).__name__}")
        if outcome_unknown and not_run:
            raise HandrailError("a call that did not run has a known outcome")
        if self.decision.verdict is not Verdict.ALLOW:
            raise self._refused("it was not allowed, so it can have no result")
        if self._started_at is None and not self._picked_up:
            raise HandrailError("call start() before the tool runs, and report() after it")
        sent = self._send_result(output, is_error, unknown=outcome_unknown, not_run=not_run)
        return await self._context.decided(sent)

    async def abandon(self) -> None:
        """Promise never to run the tool. It leaves the reviewers' queue, and frees its key."""
        if sent := self._give_up():
            await self._context.decided(sent, enough=lambda _: True)

    async def run(self, function: Callable[..., Any]) -> Any:
        """Wait, run `function(**input)` if that is allowed, record its result and return it.

        A `reuse`, or a call that has already finished, gives the stored result instead.
        """
        return await self._run(function, ())

    def __repr__(self) -> str:
        return f"<call {self.id}: {self.decision.verdict}, {self.decision.reason}>"

    async def _run(self, function: Callable[..., Any], defaulted: Collection[str]) -> Any:
        """`defaulted` names the arguments that are the function's own defaults."""
        try:
            decision = await self.wait()
            if decision.verdict is Verdict.REUSE:
                return values.value_of(decision.result or "", function)
            await self.start()
        except _TakenByAnother:
            entries = await self._context.entries(self.session_id)
            if (output := stored_output(entries, self.id)) is None:
                raise
            return values.value_of(output, function)
        except BaseException:
            self._give_up()
            raise
        keywords = {name: value for name, value in self.input.items() if name not in defaulted}
        try:
            value = await self._context.waiting.run(partial(function, **keywords), self._adopt)
        except BaseException as error:
            if not self._reported:
                await self._record_error(error)
            raise
        output = values.output_of(value)
        await self._record(output, False)
        keyed = getattr(self._future.event, "idempotency_key", None)
        # Under a key the first caller gets what later ones will, so a retry changes nothing.
        return values.value_of(output, function) if keyed and values.is_whole(output) else value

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
            if self._run_by is not None:
                self._give_up()
            raise

    @property
    def _shared(self) -> bool:
        return anyone_may_start(self._run_by, self.decision.reason)

    @property
    def _is_ours(self) -> bool:
        """Whether this handle may start the call, or give it up."""
        return not self._picked_up or self._shared

    def _take(self) -> bool:
        with _taking:
            free, self._taken = not self._taken, True
            return free

    async def _send_start(self) -> Decision:
        self._start_id = new_id("start")
        fields = {"type": "tool_start", "session_id": self.session_id, "call_id": self.id}
        sent = self._context.transport.send(fields | {"id": self._start_id})
        return await self._context.decided(sent)

    def _give_up(self) -> DecisionFuture | None:
        """It waits for nothing, so a caller that is being cancelled can do it."""
        failure, decision = self._future.failure, self._future.decision
        if failure and failure.cause != "unreachable":
            return None
        if decision and decision.verdict not in (Verdict.ALLOW, Verdict.HOLD):
            return None
        return self._send_not_run(_GIVEN_UP) if self._is_ours and self._take() else None

    def _adopt(self, running: "Future[Any]") -> None:
        """A thread cannot be stopped, so its key stays taken until the tool has really ended."""
        self._reported = True

        def report(ended: "Future[Any]") -> None:
            if error := ended.exception():
                self._send_result(_described(error), True, unknown=is_outcome_unknown(error))
            elif inspect.isawaitable(ended.result()):
                self._send_not_run("its caller was cancelled")
            else:
                self._send_result(values.output_of(ended.result()), False)

        running.add_done_callback(report)

    def _send_not_run(self, cause: str) -> DecisionFuture:
        return self._send_result(f"not run: {cause}", True, not_run=True)

    def _send_result(
        self,
        output: str,
        is_error: bool,
        *,
        unknown: bool = False,
        not_run: bool = False,
        result_id: str | None = None,
    ) -> DecisionFuture:
        self._reported = self._taken = True
        fields: dict[str, Any] = {"session_id": self.session_id, "call_id": self.id}
        if is_error or unknown or not_run:
            fields |= {"is_error": True, "outcome_unknown": unknown, "not_run": not_run}
        if not_run and self._start_id:
            # The fold takes this only if nobody has started the call, or this very start has.
            fields["parents"] = [self._start_id]
        if self._started_at is not None:
            fields["duration_ms"] = round((time.monotonic() - self._started_at) * 1000)
        try:
            return send_result(self._context.transport, self._view, fields, output, result_id)
        finally:
            self._view.running.discard(self.id)

    async def _record(self, output: str, is_error: bool, *, unknown: bool = False) -> None:
        await self._await_recording(partial(self._send_result, output, is_error, unknown=unknown))

    async def _record_error(
        self, error: BaseException, *, unknown: bool = False, result_id: str | None = None
    ) -> None:
        unknown = unknown or is_outcome_unknown(error)
        send = partial(
            self._send_result, _described(error), True, unknown=unknown, result_id=result_id
        )
        # A caller that is being cancelled or interrupted must not be made to wait.
        await self._await_recording(send, wait=isinstance(error, Exception))

    async def _await_recording(self, send: Callable[[], DecisionFuture], wait: bool = True) -> None:
        # The tool has run. To raise here would invite a second run, and lose the first's value.
        try:
            sent = send()
            if wait:
                await self._context.decided(sent)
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
