"""An agent framework's handoffs and tool calls, made safe to repeat.

Frameworks resume by running a step again, perhaps in another process. So a call's ID comes from the
framework's own name for it: a repeat finds the same decision, and only one attempt can start.
"""

import json
import threading
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from msgspec import Struct

from handrail.client import AsyncCall, AsyncSession, Refused, Undecided, ids, values
from handrail.client.guard import GuardSetup
from handrail.client.reviewer import canonical_input
from handrail.client.tools import KeyRule
from handrail.clock import now_ms
from handrail.core.entries import Entry
from handrail.core.verdicts import Verdict
from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError
from handrail.integrations.calls import SESSIONS_KEPT, Recent, key_for, refusal
from handrail.ledger.stores import LedgerFileError

_ATTEMPTS = 100
_RAISED = "raised "
# The client writes the second for a call that it gave up or could not start.
_WORTH_ANOTHER_ATTEMPT = (_RAISED, "not run: ")


class Step(Struct, frozen=True, kw_only=True):
    """One tool call of a model's."""

    session_id: str
    name: str
    """What the framework calls it, which must be the same when the run is resumed."""
    agent_id: str
    tool: str
    arguments: Mapping[str, Any]


class Held(Struct, frozen=True):
    """A call that was waiting for a reviewer when it was asked about."""

    call: AsyncCall


class Told(Struct, frozen=True):
    """What the model is told in place of running the tool: a refusal or a stored result."""

    text: str
    is_error: bool


class Steps:
    def __init__(self, guard: GuardSetup, keys: Mapping[str, KeyRule] | None) -> None:
        self._guard, self._keys = guard, keys or {}
        self._sessions: Recent[tuple[AsyncSession, threading.Lock]] = Recent(SESSIONS_KEPT)

    async def hand_off(self, session_id: str, agent_id: str, text: str) -> None:
        """Raises Refused if the run may not go on with this text."""
        session, turn = self._open(session_id)
        if turn.acquire(blocking=False):
            try:
                decision = await session.handoff(agent_id, text)
            finally:
                turn.release()
        else:
            # A session takes one handoff at a time, and a parallel branch is having its own judged.
            event = {"type": "handoff", "session_id": session_id, "id": ids.mint("handoff")}
            event |= {"agent_id": agent_id, "text": text}
            decision = await self._guard._submit(event, "final", None)
        if not decision.accepted:
            raise Refused(f"{quoted(agent_id)} may not hand off: {decision.message}", decision)

    async def present(self, token: str) -> None:
        await self._guard._context.present(token)

    async def ask(self, step: Step, *, start: bool) -> AsyncCall | Held | Told:
        """A call is given only if it is allowed. With `start`, it is this caller's to run."""
        session, _ = self._open(step.session_id)
        try:
            key = key_for(self._keys, step.tool, step.arguments)
            facts = json.dumps([step.name, step.tool, canonical_input(step.arguments)])
        except HandrailError as error:
            return Told(refusal(error), True)
        for attempt in range(1, _ATTEMPTS + 1):
            call_id = f"step-{sha256(facts.encode()).hexdigest()[:24]}-{attempt}"
            call = await session.propose(
                step.agent_id, step.tool, step.arguments, idempotency_key=key, id=call_id
            )
            decision = call.decision
            if decision.verdict is Verdict.REUSE:
                return _stored(decision.result or "", False)
            if not decision.final:
                return Held(call)
            if decision.verdict is not Verdict.ALLOW:
                return Told(refusal(decision), True)
            if not start and (decision.expires_at or 0) > now_ms():
                return call
            try:
                await call.start()
                return call
            except Refused as refused:
                if told := _earlier_ending(await session.entries(), call_id, refused):
                    return told
        return Told(refusal(f"it has failed to end in {_ATTEMPTS} attempts"), True)

    def _open(self, session_id: str) -> tuple[AsyncSession, threading.Lock]:
        return self._sessions.get(session_id) or self._sessions.keep(
            session_id, (self._guard._session(session_id), threading.Lock())
        )


async def report(call: AsyncCall, output: str, is_error: bool) -> None:
    # The tool has run. To raise here would lose its value, and the result may yet be recorded.
    try:
        await call.report(output, is_error=is_error)
    except (Undecided, LedgerFileError):
        return


async def report_raised(call: AsyncCall, error: Exception) -> None:
    """The framework may try this call again, which is then guarded afresh."""
    await report(call, clipped(f"{_RAISED}{type(error).__name__}: {error}", 2_000), True)


def _earlier_ending(entries: list[Entry], call_id: str, refused: Refused) -> Told | None:
    """What to tell the model of a call that could not be started, or None to try a new one."""
    results = [e for e in entries if (e.header.type, e.header.call_id) == ("tool_result", call_id)]
    taken = next((e.header for e in results if e.header.verdict is Verdict.ALLOW), None)
    if taken is None:
        if refused.decision.frozen:
            return Told(refusal(refused.decision), True)
        cause = "an earlier attempt started it and has not reported, so it may have run"
        return Told(f"Handrail did not run this call again: {cause}.", True)
    output = next(e.content["output"] for e in results if e.header.event_id == taken.event_id)
    if taken.is_error and output.startswith(_WORTH_ANOTHER_ATTEMPT):
        return None
    return _stored(output, bool(taken.is_error))


def _stored(output: str, is_error: bool) -> Told:
    return Told(output, is_error or not values.is_whole(output))
