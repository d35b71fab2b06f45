"""An agent framework's handoffs and tool calls, made safe to repeat.

Frameworks resume by running a step again, perhaps in another process. So a call's ID comes from the
framework's own name for it: a repeat finds the same decision, and only one attempt can start.
"""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from typing import Any

from cachetools import LRUCache
from msgspec import Struct

from handrail.audit.lineage import Graph, Node
from handrail.client import AsyncCall, AsyncSession, Refused, Undecided, values
from handrail.client.guard import GuardSetup
from handrail.client.ids import new_id
from handrail.client.json_schema import WrongArguments
from handrail.client.repair import MOST_TRIES, may_retry
from handrail.client.reviewer import canonical_input
from handrail.client.tools import KeyRule
from handrail.clock import now_ms
from handrail.core.decisions import Decision
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.calls import SESSIONS_KEPT, key_for, refusal

Arguments = dict[str, Any]

_ATTEMPTS = 100
_MAY_HAVE_RUN = "Handrail did not run this call again: an earlier attempt may have run, and {}."


class ModelCall(Struct, frozen=True, kw_only=True):
    """One tool call of a model's."""

    session_id: str
    name: str
    """What the framework calls it, which must be the same when the run is resumed."""
    agent_id: str
    tool: str
    arguments: Arguments
    """As the model wrote them."""
    resolve: Callable[[Arguments], Arguments]
    """Gives what the tool would really get from such arguments. Raises WrongArguments."""
    validates_itself: bool
    """`resolve` is the tool's own validation, so the tool needs no help to get the same."""
    made_after: int | None = -1
    """For a `name` that a model may use again: the session's `seq` when the model made this call.
    A call decided by then is an earlier one. None means the latest, as in a resumed run."""

    def arguments_giving(self, judged: Arguments) -> Arguments | None:
        """What to pass to the tool so that it runs on exactly `judged`, if anything will do.

        A default may come out differently each time, as a new UUID does. It is then passed in.
        """
        own = [self.arguments, _filled(self.arguments, judged)]
        for given in own if self.validates_itself else [judged]:
            try:
                if canonical_input(self.resolve(values.copied(given))) == canonical_input(judged):
                    return given
            except WrongArguments:
                continue
        return None


class AllowedCall(Struct, frozen=True):
    call: AsyncCall
    arguments: Arguments
    """What to pass to the tool."""


class HeldCall(Struct, frozen=True):
    """A call that was waiting for a reviewer when it was asked about."""

    call: AsyncCall


class ToolReply(Struct, frozen=True):
    """What the model is told in place of running the tool: a refusal or a stored result."""

    text: str
    is_error: bool


class _RunSession:
    def __init__(self, session: AsyncSession) -> None:
        self.session = session
        self.handing_off = threading.Lock()
        self.prompt_ids: set[str] = set()


class AdapterGuard:
    def __init__(
        self, guard: GuardSetup, keys: Mapping[str, KeyRule] | None, untrusted_prompts: bool
    ) -> None:
        self._guard, self._keys, self._untrusted_prompts = guard, keys or {}, untrusted_prompts
        self._sessions: LRUCache[str, _RunSession] = LRUCache(SESSIONS_KEPT)
        self._lock = threading.Lock()

    @property
    def may_repair(self) -> bool:
        """Over Kafka the policy is the workers', so it may allow retries."""
        policy = self._guard.policy
        return policy is None or policy.tables.handoffs.retries > 0

    async def record_prompts(self, session_id: str, texts: Iterable[str]) -> None:
        """Under `untrusted_prompts`, declare each user's turn once, as an untrusted source."""
        run = self._open(session_id)
        for text in filter(str.strip, texts if self._untrusted_prompts else ()):
            source_id = f"prompt-{_digest(text)}"
            if source_id not in run.prompt_ids:
                decision = await run.session.source(text, "User", id=source_id, trusted=False)
                if not decision.accepted and decision.reason != Reason.BLANK_TEXT:
                    raise Refused(f"the user's turn was refused: {decision.message}", decision)
                run.prompt_ids.add(source_id)

    async def hand_off(
        self, session_id: str, agent_id: str, texts: list[str], tries: int
    ) -> Decision | None:
        """None if the run may go on, or the refusal that the agent may correct. Raises Refused.

        `tries` counts this one. A correction is judged as one text: were a part of it allowed on
        its own, that would clear the agent's count of retries.
        """
        for text in ["\n\n".join(texts)] if tries > 1 and texts else texts:
            decision = await self._decide_handoff(session_id, agent_id, text)
            if may_retry(decision) and tries < MOST_TRIES:
                return decision
            if not decision.accepted:
                raise refused_handoff(agent_id, decision)
        return None

    async def present(self, token: str) -> None:
        await self._guard._context.present(token)

    async def ask(self, asked: ModelCall, *, start: bool) -> AllowedCall | HeldCall | ToolReply:
        """With `start`, an allowed call is this caller's to run."""
        session = self._open(asked.session_id).session
        try:
            facts = json.dumps([asked.name, asked.tool, canonical_input(asked.arguments)])
            judged = asked.resolve(values.copied(asked.arguments))
            if asked.arguments_giving(judged) is None:
                raise WrongArguments("its arguments come out differently each time they are read")
            key = key_for(self._keys, asked.tool, judged)
        except HandrailError as error:
            return ToolReply(refusal(error), True)
        known = (
            ()
            if asked.made_after is not None
            else {e.header.event_id for e in await session.entries()}
        )
        for attempt in range(1, _ATTEMPTS + 1):
            call_id, next_id = (f"step-{_digest(facts)}-{n}" for n in (attempt, attempt + 1))
            if next_id in known:
                continue
            try:
                call = await session.propose(
                    asked.agent_id, asked.tool, judged, idempotency_key=key, id=call_id
                )
            except Undecided as error:
                if error.cause != "id_conflict":
                    raise
                # It was proposed before, when a default came out differently.
                call = await session.pick_up(call_id)
            if not call.held and call.decision.seq <= (asked.made_after or -1):
                continue
            if outcome := await _outcome_of(session, asked, call, start):
                return outcome
        return ToolReply(refusal(f"it has been made {_ATTEMPTS} times under one ID"), True)

    async def latest_seq(self, session_id: str) -> int:
        session = self._open(session_id).session
        if session._view.seq < 0:
            await session.refresh()
        return session._view.seq

    def has_key(self, tool: str) -> bool:
        return tool.lower() in map(str.lower, self._keys)

    async def _decide_handoff(self, session_id: str, agent_id: str, text: str) -> Decision:
        run = self._open(session_id)
        if run.handing_off.acquire(blocking=False):
            try:
                return await run.session.handoff(agent_id, text)
            finally:
                run.handing_off.release()
        # A session takes one handoff at a time, and a parallel branch is having its own judged.
        event = {"type": "handoff", "session_id": session_id, "id": new_id("handoff")}
        return await self._guard._submit(
            event | {"agent_id": agent_id, "text": text}, "final", None
        )

    def _open(self, session_id: str) -> _RunSession:
        with self._lock:
            if session_id not in self._sessions:
                self._sessions[session_id] = _RunSession(self._guard._session(session_id))
            return self._sessions[session_id]


def refused_handoff(agent_id: str, decision: Decision) -> Refused:
    return Refused(f"{quoted(agent_id)} may not hand off: {decision.message}", decision)


async def report_raised(call: AsyncCall, error: BaseException, *, unknown: bool = False) -> None:
    """For an exception that reaches the framework, which may then try the call again."""
    await call._record_error(error, unknown=unknown, result_id=_exception_id(call.id))


async def _outcome_of(
    session: AsyncSession, asked: ModelCall, call: AsyncCall, start: bool
) -> AllowedCall | HeldCall | ToolReply | None:
    """None if this attempt is over and a new one is due."""
    decision, arguments = call.decision, asked.arguments_giving(call.input)
    if decision.verdict is Verdict.REUSE:
        return _stored(decision.result or "", False)
    if decision.verdict is Verdict.BLOCK:
        replaced = arguments is None and decision.reason == Reason.ABANDONED
        return None if replaced else ToolReply(refusal(decision), True)
    if arguments is None:
        # The tool has changed, and would now run on something other than what was judged.
        await call.abandon()
    elif not decision.final:
        return HeldCall(call)
    elif not start and (decision.expires_at or 0) > now_ms():
        return AllowedCall(call, arguments)
    else:
        try:
            await call.start()
            return AllowedCall(call, arguments)
        except Refused as refused:
            decision = refused.decision
    return _reply_from_ledger(Graph(await session.entries()).nodes[call.id], decision)


def _reply_from_ledger(call: Node, refused: Decision) -> ToolReply | None:
    """What to tell the model of a call that could not be started, or None to try a new one."""
    header, ending = call.last.header, call.ending
    if ending is None:
        if call.start is not None:
            return ToolReply(_MAY_HAVE_RUN.format("it has not reported"), True)
        return ToolReply(refusal(refused), True) if refused.frozen else None
    is_error = ending.last.header.is_error
    if ending.first.outcome_unknown:
        may_have_acted = header.side_effect or header.fence is not None
        return (
            ToolReply(_MAY_HAVE_RUN.format("it gave no answer"), True) if may_have_acted else None
        )
    never_ran = ending.first.not_run or (ending.type == "settle" and is_error)
    if never_ran or ending.id == _exception_id(call.id):
        return None
    return _stored(call.output or "", is_error)


def _exception_id(call_id: str) -> str:
    return f"{call_id}-exception"


def _stored(output: str, is_error: bool) -> ToolReply:
    return ToolReply(output, is_error or not values.is_whole(output))


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def _filled(given: Any, judged: Any) -> Any:
    """What was given, and from `judged` whatever was left out."""
    if isinstance(given, dict) and isinstance(judged, dict):
        return judged | {name: _filled(value, judged.get(name)) for name, value in given.items()}
    if isinstance(given, list) and isinstance(judged, list) and len(given) == len(judged):
        return list(map(_filled, given, judged))
    return given
