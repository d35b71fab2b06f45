"""A `tools/call`, from its request to its result, whatever carries it. The rules:

1. A call goes to the server only as a `AdmittedCall`, and only while its client is waiting for it.
2. Its result is recorded before the client sees it, so that the next call can rest on it.
3. If nobody knows how it ended, its key and lock stay taken.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from handrail.client import AsyncCall, AsyncGuard, AsyncSession, Undecided
from handrail.core.decisions import Decision
from handrail.core.verdicts import Reason, Verdict
from handrail.errors import HandrailError
from handrail.integrations.calls import key_for, refusal
from handrail.integrations.mcp.expiring_store import ExpiringStore
from handrail.integrations.mcp.messages import Message, meta_of, table_in
from handrail.integrations.mcp.results import output_of, result_of, text_result
from handrail.integrations.mcp.sessions import PREFIX, CallOrigin, SessionRouter
from handrail.ledger.stores import LedgerFileError
from handrail.printable import printable

_REFUSAL_KEPT_SECONDS = 300
_MARGIN_SECONDS = 2
_NO_REVIEWER = "it needs approval, and no reviewer can reach this proxy"
_STILL_HELD = (
    "This call has not run: Handrail is {}. Tell the user. Make the same call again, with the same "
    "arguments, to go on waiting; it will run once."
)

_log = logging.getLogger("handrail.proxy")
_sorted_json = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class ProxySettings(Struct, frozen=True, kw_only=True):
    session: str | None = None
    agent: str | None = None
    server: str | None = None
    keys: Mapping[str, str] = {}
    hold_seconds: float = 45
    reviewable: bool = True


class AdmittedCall(Struct, eq=False):
    """A call that may go to the server. It ends by `CallGate.finish` or `CallGate.fail`."""

    call: AsyncCall
    session: AsyncSession
    identity: Hashable
    keyed: bool
    ended: bool = False

    def request(self, message: Message) -> Message:
        """The client's message, with what the tool needs to link its own calls to this one."""
        meta = {k: v for k, v in meta_of(message).items() if not k.startswith(PREFIX)}
        meta |= {f"{PREFIX}session": self.session.id, f"{PREFIX}parent": self.call.id}
        return message | {"params": message["params"] | {"_meta": meta}}

    @property
    def stopped(self) -> bool:
        """Whether the session was closed or frozen after the allow, which no reset brings back."""
        return self.session._cursor.stopped_at > self.call.decision.seq

    @property
    def seconds_left(self) -> float:
        return _seconds_left(self.call.decision)


class OwnResult(Struct, frozen=True):
    """The proxy's own result, for a call that does not go to the server."""

    result: Message
    call: AsyncCall | None = None

    def response(self, request: Message) -> Message:
        result = self.result if self.call is None else _marked(self.result, self.call)
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class CallGate:
    def __init__(self, guard: AsyncGuard, settings: ProxySettings) -> None:
        self.sessions = SessionRouter(guard, settings.session)
        self._settings = settings
        self._held: ExpiringStore[AdmittedCall] = ExpiringStore(
            lambda held: self._later(held.call.abandon())
        )
        self._asking: ExpiringStore[AdmittedCall] = ExpiringStore(self._unanswered)
        self._chores: set[asyncio.Task[object]] = set()
        self._watchers: set[asyncio.Task[object]] = set()

    async def admit(self, message: Message, caller: CallOrigin) -> AdmittedCall | OwnResult:
        params = message["params"]
        tool, arguments = params["name"], table_in(params, "arguments")
        # Never the JSON-RPC ID, since a retry or a continuation has a new one.
        identity = (caller, tool, _sorted_json(arguments))
        state = params.get("requestState")
        continues = isinstance(state, str) or (state is None and "inputResponses" in params)
        if continues and (running := self._asking.take((identity, state))):
            if not running.stopped:
                return running
            self._unanswered(running)
        proposed = self._held.take(identity)
        try:
            proposed = proposed or await self._propose(caller, tool, arguments, identity)
            outcome = await self._decided(proposed)
        except BaseException as error:
            if proposed is not None:
                self._later(proposed.call.abandon())
            if not isinstance(error, HandrailError):
                raise
            _log.warning("%s", printable(f"{tool} is refused: {error}"))
            result = text_result(refusal(error), is_error=True)
            return OwnResult(result, proposed.call if proposed else None)
        _tell(tool, proposed.call.decision)
        return outcome

    async def finish(self, running: AdmittedCall, response: Message) -> Message:
        """Record the server's response, and give the one for the client."""
        result = table_in(response, "result")
        running.ended = True
        if result.get("resultType") == "input_required":
            state = result.get("requestState")
            again = msgspec.structs.replace(running, ended=False)
            key = (running.identity, state if isinstance(state, str) else None)
            self._asking.put(key, again, running.seconds_left)
        else:
            await _report(running.call, *output_of(response, whole=running.keyed))
        return response | {"result": _marked(result, running.call)} if result else response

    def fail(self, running: AdmittedCall, cause: str, *, reached: bool) -> None:
        """No response will come. It does nothing if one has."""
        if running.ended:
            return
        running.ended = True
        if reached and running.call.decision.fence is not None:
            call = f"{running.session.id}/{running.call.id}"
            _log.warning("%s is in doubt, and keeps its key or lock: %s", call, printable(cause))
        else:
            output = f"{'outcome unknown' if reached else 'not run'}: {cause}"
            self._later(_report(running.call, output, True))

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        self._held.clear()
        self._asking.clear()
        if self._chores:
            await asyncio.wait(self._chores, timeout=5)

    async def _propose(
        self, caller: CallOrigin, tool: str, arguments: Message, identity: Hashable
    ) -> AdmittedCall:
        settings = self._settings
        key = key_for(settings.keys, tool, arguments) or caller.idempotency_key
        session = await self.sessions.rooted(caller)
        propose = partial(
            session.propose,
            settings.agent or caller.agent or "mcp-client",
            tool,
            arguments,
            server=settings.server,
            idempotency_key=key,
            parents=None if caller.parent is None else [caller.parent],
        )
        call = await propose()
        if call.decision.reason == Reason.NO_SOURCE and caller.parent is None:
            await self.sessions.root(session)
            call = await propose()
        self.sessions.note(session.id, call.id)
        if call.held:
            _tell(tool, call.decision)
        return AdmittedCall(call, session, identity, key is not None)

    async def _decided(self, proposed: AdmittedCall) -> AdmittedCall | OwnResult:
        call = proposed.call
        if call.held and not self._settings.reviewable:
            raise HandrailError(_NO_REVIEWER)
        if call.held and self._settings.hold_seconds:
            with suppress(Undecided):
                await call.wait(self._settings.hold_seconds)
        decision = call.decision
        if not decision.final:
            # Clients time out long before reviewers do, so the call waits here for a retry.
            self._held.put(proposed.identity, proposed, _seconds_left(decision) + 60)
            self._later(self._watch(proposed), self._watchers)
            return OwnResult(text_result(_STILL_HELD.format(decision.message), is_error=True), call)
        if decision.verdict is Verdict.REUSE:
            return OwnResult(result_of(decision.result or ""), call)
        if decision.verdict is not Verdict.ALLOW:
            return OwnResult(text_result(refusal(decision), is_error=True), call)
        await call.start()
        return proposed

    async def _watch(self, held: AdmittedCall) -> None:
        """Keep a call that is decided in its client's absence, but give it up before its doubt."""
        decision = await held.call.wait()
        if self._held.remove(held.identity, held):
            allowed = decision.verdict is Verdict.ALLOW
            seconds = held.seconds_left if allowed else _REFUSAL_KEPT_SECONDS
            self._held.put(held.identity, held, seconds)

    def _unanswered(self, running: AdmittedCall) -> None:
        self.fail(running, "the tool asked for input, and did not get it", reached=False)

    def _later(
        self, work: Coroutine[Any, Any, object], tasks: set[asyncio.Task[object]] | None = None
    ) -> None:
        tasks = self._chores if tasks is None else tasks
        task = asyncio.create_task(work)
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        task.add_done_callback(_log_failure)


async def _report(call: AsyncCall, output: str, is_error: bool) -> None:
    # The tool has run. To fail here would invite a second run.
    try:
        await call.report(output, is_error=is_error)
    except (Undecided, LedgerFileError) as error:
        _log.warning("The result of %s is not recorded yet: %s", call.id, printable(str(error)))


def _marked(result: Message, call: AsyncCall) -> Message:
    decision = call.decision
    own = {
        "session": call.session_id,
        "node": call.id,
        "verdict": decision.verdict.value,
        "reason": decision.reason,
    }
    return result | {"_meta": table_in(result, "_meta") | {PREFIX + k: v for k, v in own.items()}}


def _seconds_left(decision: Decision) -> float:
    seconds = (decision.expires_at or 0) / 1000 - time.time()
    return max(seconds - _MARGIN_SECONDS, seconds / 2)


def _tell(tool: str, decision: Decision) -> None:
    place = f"{decision.session_id}/{decision.event_id}"
    _log.info("%-6s  %s", decision.verdict, printable(f"{place}  {tool}: {decision.message}"))


def _log_failure(task: asyncio.Task[object]) -> None:
    if not task.cancelled() and (error := task.exception()):
        _log.warning("%s", printable(str(error)))
