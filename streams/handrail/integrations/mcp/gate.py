"""A `tools/call`, from its request to its result, whatever carries it. The rules:

1. A call goes to the server only once it is admitted, and only while its client is waiting for it.
2. The server gets the arguments that were judged, and no answer that was not.
3. A result is recorded before the client sees it, so that the next call can rest on it.
4. If nobody knows how a call ended, it is recorded so, and its key and lock stay taken.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from msgspec import Struct

from handrail.client import AsyncCall, AsyncGuard, Undecided
from handrail.core.decisions import Decision
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.calls import key_for, refusal
from handrail.integrations.mcp import answers
from handrail.integrations.mcp.arguments import ArgumentMismatch, as_received
from handrail.integrations.mcp.background import BackgroundTasks
from handrail.integrations.mcp.calls import (
    CallRequest,
    Notify,
    OwnResult,
    ProposedCall,
    marked,
    seconds_left,
)
from handrail.integrations.mcp.expiring_store import ExpiringStore
from handrail.integrations.mcp.messages import Message, UpstreamFailure, table_in
from handrail.integrations.mcp.policy_view import PolicyView, terms_for
from handrail.integrations.mcp.progress import WaitProgress
from handrail.integrations.mcp.results import (
    CallOutcome,
    outcome_of,
    output_of,
    reused_result,
    text_result,
    whole_output_of,
)
from handrail.integrations.mcp.server_link import AccessRefused, ServerLink
from handrail.integrations.mcp.sessions import NAME_A_SESSION, CallOrigin, SessionRouter
from handrail.integrations.mcp.tool_catalog import ToolCatalog
from handrail.ledger.stores import LedgerFileError
from handrail.printable import printable

_REFUSAL_KEPT_SECONDS = 300
_CLOSING_SECONDS = 5
_NO_REVIEWER = "it needs approval, and no reviewer can reach this proxy"
_STILL_HELD = (
    "This call has not run: Handrail is {}. Tell the user. Make the same call again, with the same "
    "arguments, to go on waiting; it will run once."
)

_log = logging.getLogger("handrail.proxy")


class ProxySettings(Struct, frozen=True, kw_only=True):
    session: str | None = None
    agent: str | None = None
    server: str | None = None
    keys: Mapping[str, str] = {}
    hold_seconds: float = 45
    reviewable: bool = True
    trusted_prompts: bool = True


class _NeedsItsOwnCall(HandrailError):
    """Answers that cannot be decided beside their call, which holds the lock or is counted."""


class CallGate:
    def __init__(self, guard: AsyncGuard, settings: ProxySettings) -> None:
        self.sessions = SessionRouter(guard, settings.session, settings.trusted_prompts)
        self.policies, self.catalog = PolicyView(guard), ToolCatalog()
        self.running: set[ProposedCall] = set()
        """Admitted, and not ended."""
        self._settings = settings
        self._reports, self._watchers = BackgroundTasks(), BackgroundTasks()
        self._held: ExpiringStore[ProposedCall] = ExpiringStore(self._abandon)
        self._paused: ExpiringStore[ProposedCall] = ExpiringStore(self._give_up)
        """Admitted calls that are not at the server: between rounds, or waiting for a retry."""

    async def admit(
        self, message: Message, origin: CallOrigin, link: ServerLink, notify: Notify
    ) -> ProposedCall | OwnResult:
        """Raises UpstreamFailure if the tool's schema is needed, and cannot be had."""
        params = message["params"]
        try:
            request = await self._request_for(params, origin, link)
            with WaitProgress(message, notify) as progress:
                outcome = await self._admit(request, params, progress)
        except HandrailError as error:
            return _refused(params["name"], error)
        if isinstance(outcome, ProposedCall):
            outcome.request = request
            self.running.add(outcome)
        return outcome

    async def refusal_of(self, running: ProposedCall, given: Message) -> str | None:
        """Why these answers may not go to a tool that is running, or None if they may."""
        try:
            refused = await self._judge_answers(running, given, WaitProgress())
        except HandrailError as error:
            refused = _refused(running.request.tool, error)
        return None if refused is None else output_of({"result": refused.result})

    async def finish(self, running: ProposedCall, response: Message) -> Message:
        """Record the server's response, and give the one for the client."""
        result = table_in(response, "result")
        self.running.discard(running)
        if result.get("resultType") == "input_required":
            running.has_asked, state = True, result.get("requestState")
            key = (running.identity, state if isinstance(state, str) else None)
            self._paused.put(key, running, running.seconds_left)
        else:
            running.ended, outcome = True, outcome_of(response)
            whole = running.keyed and outcome is CallOutcome.SUCCEEDED
            owner = running.request.origin.user
            output = whole_output_of(result, owner) if whole else output_of(response)
            await self._reported(running.call, output, outcome)
        return response | {"result": marked(result, running.call)} if result else response

    def fail(self, running: ProposedCall, cause: str, *, reached: bool) -> None:
        """No response will come. It does nothing if one has."""
        if running in self.running:
            self.running.discard(running)
            running.ended = True
            outcome = CallOutcome.UNKNOWN if reached else CallOutcome.NOT_RUN
            output = f"{'outcome unknown' if reached else 'not run'}: {cause}"
            self._reports.start(_report(running.call, output, outcome))

    def turn_away(self, running: ProposedCall, cause: str) -> None:
        """The server wants new credentials. The retry that has them needs no second approval."""
        if running.call.decision.reason == Reason.APPROVED or running.allowed_answers:
            self._keep_for_retry(running)
        else:
            self.fail(running, cause, reached=False)

    async def close(self) -> None:
        self._watchers.cancel()
        self._held.clear()
        self._paused.clear()
        for running in list(self.running):
            self.fail(running, "the proxy stopped first", reached=True)
        await self._reports.wait(_CLOSING_SECONDS)

    async def _request_for(
        self, params: Message, origin: CallOrigin, link: ServerLink
    ) -> CallRequest:
        tool, arguments = params["name"], table_in(params, "arguments")
        terms = terms_for(await self.policies.current(), tool)
        if terms.needs_session and not self.sessions.has_session(origin):
            raise HandrailError(f"the rules for {quoted(tool)} need a session. {NAME_A_SESSION}")
        schemas: Message = {}
        try:
            schemas = {} if terms.denied else await self.catalog.schemas_of(tool, link)
            arguments = as_received(table_in(schemas, "inputSchema"), arguments)
        except (UpstreamFailure, ArgumentMismatch) as error:
            if terms.needs_exact_input or isinstance(error, AccessRefused):
                raise
        return CallRequest(
            tool=tool, arguments=arguments, origin=origin, link=link, terms=terms, schemas=schemas
        )

    async def _admit(
        self, request: CallRequest, params: Message, progress: WaitProgress
    ) -> ProposedCall | OwnResult:
        given = table_in(params, answers.MEMBER)
        answered = answers.judged_with(request.arguments, given).input if given else None
        admitted = await self._resumed(request, params)
        # 1. The arguments alone, even if answers come with them: a tool may ignore its answers.
        if admitted is None and not (answered and request.identity(answered) in self._held):
            outcome = await self._decide(request, request.arguments, progress)
            if isinstance(outcome, OwnResult):
                return outcome
            admitted = outcome
        # 2. The answers, beside the call that they belong to.
        if admitted is not None:
            try:
                refused = await self._judge_answers(admitted, given, progress) if given else None
            except _NeedsItsOwnCall:
                await self._withdraw(admitted)
            except BaseException:
                self._give_up(admitted)
                raise
            else:
                if refused and refused.call and refused.call.held:
                    self._keep_for_retry(admitted)
                elif refused:
                    self._give_up(admitted)
                return refused or admitted
        # 3. Where that cannot be, both as one new call.
        assert answered is not None
        outcome = await self._decide(request, answered, progress)
        if isinstance(outcome, ProposedCall):
            outcome.allowed_answers.add(outcome.identity)
            outcome.identity = request.identity(request.arguments)
        return outcome

    async def _resumed(self, request: CallRequest, params: Message) -> ProposedCall | None:
        """The admitted call that this request is a later round or a retry of."""
        identity, state = request.identity(request.arguments), params.get("requestState")
        continues = state is not None or params.get(answers.MEMBER) is not None
        earlier = self._paused.take((identity, state)) if continues else None
        earlier = earlier or self._paused.take(identity)
        if earlier and earlier.call.stopped:
            await self._withdraw(earlier)
            return None
        return earlier

    async def _judge_answers(
        self, running: ProposedCall, given: Message, progress: WaitProgress
    ) -> OwnResult | None:
        """Record them as a dry run under their call, and ask a reviewer if it says to."""
        request, terms = running.request, running.request.terms
        judged = answers.judged_with(request.arguments, given)
        trial = await self._propose(request, judged.input, running, dry_run=True)
        decision = trial.call.decision
        if not terms.enforced:
            return None
        if (would_be := decision.would_be) is None:
            return OwnResult(text_result(refusal(decision), is_error=True), trial.call)
        if running.call.stopped:
            raise _NeedsItsOwnCall("the session was frozen after the call was allowed")
        if request.identity(judged.input) in running.allowed_answers:
            return None
        if not judged.has_data or (would_be.verdict is Verdict.ALLOW and not judged.changed):
            return None
        if would_be.reason == Reason.CAP_EXCEEDED and not judged.changed:
            # The trial was counted on top of its own call.
            unread = terms.arguments_read is not None and not terms.arguments_read & judged.names
            if unread and running.call.decision.reason != Reason.APPROVED:
                return None
        if would_be.verdict is Verdict.BLOCK:
            raise _NeedsItsOwnCall(f"{decision.message} [{would_be.reason}]")
        if terms.has_lock:
            raise _NeedsItsOwnCall("its answers need a decision, and it holds the tool's lock")
        outcome = await self._decide(request, judged.input, progress, running)
        if isinstance(outcome, OwnResult):
            return outcome
        running.allowed_answers.add(request.identity(judged.input))
        output = f"no result of its own: these answers went to the call {running.call.id}"
        await self._reported(outcome.call, output, CallOutcome.FAILED)
        return None

    async def _decide(
        self,
        request: CallRequest,
        judged: Message,
        progress: WaitProgress,
        parent: ProposedCall | None = None,
    ) -> ProposedCall | OwnResult:
        proposed = self._held.take(request.identity(judged, answers_only=parent is not None))
        try:
            if proposed is None:
                proposed = await self._propose(request, judged, parent)
            else:
                await self.sessions.record_prompt(proposed.session, request.origin)
            outcome = await self._decided(proposed, progress)
        except BaseException as error:
            if proposed is None:
                raise
            self._abandon(proposed)
            if not isinstance(error, HandrailError):
                raise
            return _refused(request.tool, error, proposed.call)
        _tell(request.tool, proposed.call.decision)
        return outcome

    async def _propose(
        self,
        request: CallRequest,
        judged: Message,
        parent: ProposedCall | None,
        *,
        dry_run: bool = False,
    ) -> ProposedCall:
        origin, settings = request.origin, self._settings
        key = None
        if parent is None:
            key = key_for(settings.keys, request.tool, judged) or origin.idempotency_key
        session = parent.session if parent else await self.sessions.rooted(origin)
        parent_id = parent.call.id if parent else origin.parent
        propose = partial(
            session.propose,
            settings.agent or origin.agent or "mcp-client",
            request.tool,
            judged,
            server=settings.server,
            idempotency_key=key,
            dry_run=dry_run,
            parents=None if parent_id is None else [parent_id],
        )
        call = await propose()
        if call.decision.reason == Reason.NO_SOURCE and parent_id is None:
            await self.sessions.root(session)
            call = await propose()
        self.sessions.note(session.id, call.id)
        if call.held:
            _tell(request.tool, call.decision)
        identity = request.identity(judged, answers_only=parent is not None)
        return ProposedCall(request, call, session, identity, key is not None)

    async def _decided(
        self, proposed: ProposedCall, progress: WaitProgress
    ) -> ProposedCall | OwnResult:
        call, request = proposed.call, proposed.request
        if call.held and not self._settings.reviewable:
            raise HandrailError(_NO_REVIEWER)
        if call.held and self._settings.hold_seconds:
            await progress.held(call)
            with suppress(Undecided):
                await call.wait(self._settings.hold_seconds)
        decision = call.decision
        if not decision.final:
            # Clients time out long before reviewers do, so the call waits here for a retry.
            self._held.put(proposed.identity, proposed, seconds_left(decision) + 60)
            self._watchers.start(self._watch(proposed))
            return OwnResult(text_result(_STILL_HELD.format(decision.message), is_error=True), call)
        if decision.verdict is Verdict.REUSE:
            schema = table_in(request.schemas, "outputSchema")
            output = decision.result or ""
            return OwnResult(reused_result(output, schema, request.origin.user), call)
        if decision.verdict is not Verdict.ALLOW:
            text, ungrounded = refusal(decision), decision.reason == Reason.UNGROUNDED_ARGUMENT
            if ungrounded and not self.sessions.has_session(request.origin):
                text += f" Earlier results count only within a session. {NAME_A_SESSION}"
            return OwnResult(text_result(text, is_error=True), call)
        await call.start()
        return proposed

    async def _watch(self, held: ProposedCall) -> None:
        """Keep a call that is decided in its client's absence, but give it up before its doubt."""
        key = held.identity
        decision = await held.call.wait()
        if self._held.remove(key, held):
            allowed = decision.verdict is Verdict.ALLOW
            self._held.put(key, held, held.seconds_left if allowed else _REFUSAL_KEPT_SECONDS)

    async def _reported(self, call: AsyncCall, output: str, outcome: CallOutcome) -> None:
        """The report goes on even if the request that waits for it is cancelled."""
        await asyncio.shield(self._reports.start(_report(call, output, outcome)))

    async def _withdraw(self, admitted: ProposedCall) -> None:
        await self._reported(admitted.call, "not run: it is proposed again", CallOutcome.NOT_RUN)

    def _keep_for_retry(self, admitted: ProposedCall) -> None:
        self.running.discard(admitted)
        self._paused.put(admitted.identity, admitted, admitted.seconds_left)

    def _abandon(self, proposed: ProposedCall) -> None:
        self._reports.start(proposed.call.abandon())

    def _give_up(self, paused: ProposedCall) -> None:
        if paused.has_asked:
            output, outcome = "the tool asked for input, and did not get it", CallOutcome.FAILED
        else:
            output, outcome = "not run: its client did not go on with it", CallOutcome.NOT_RUN
        self._reports.start(_report(paused.call, output, outcome))


async def _report(call: AsyncCall, output: str, outcome: CallOutcome) -> None:
    unknown = outcome is CallOutcome.UNKNOWN
    if unknown and call.decision.fence is not None:
        place = f"{call.session_id}/{call.id}"
        _log.warning("%s is in doubt, and keeps its key or lock: %.200s", place, printable(output))
    # The tool may have run. To fail here would invite a second run.
    try:
        await call.report(
            output,
            is_error=outcome is not CallOutcome.SUCCEEDED,
            outcome_unknown=unknown,
            not_run=outcome is CallOutcome.NOT_RUN,
        )
    except (Undecided, LedgerFileError) as error:
        _log.warning("The result of %s is not recorded yet: %s", call.id, printable(str(error)))


def _refused(tool: str, error: HandrailError, call: AsyncCall | None = None) -> OwnResult:
    _log.warning("%s", printable(f"{tool} is refused: {error}"))
    return OwnResult(text_result(refusal(error), is_error=True), call)


def _tell(tool: str, decision: Decision) -> None:
    place = f"{decision.session_id}/{decision.event_id}"
    _log.info("%-6s  %s", decision.verdict, printable(f"{place}  {tool}: {decision.message}"))
