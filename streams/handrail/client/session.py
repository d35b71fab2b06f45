"""One run of agents. It fills in each event's ID and parents, and waits for the decision."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from handrail.client import snapshots, values
from handrail.client.agents import AsyncTools, Input, Run, Turn
from handrail.client.calls import AsyncCall
from handrail.client.context import GuardContext, awaits_approval, checked_seconds, seconds_until
from handrail.client.decision_future import DecisionFuture
from handrail.client.errors import Refused, Undecided
from handrail.client.ids import new_id
from handrail.client.repair import MOST_TRIES, feedback_for, may_retry
from handrail.client.run_by import CALLER, CALLER_UNLESS_APPROVED, stored_run_by
from handrail.client.session_view import Parents, SessionView
from handrail.core.decisions import Decision, Recovery
from handrail.core.entries import Entry
from handrail.core.events import ToolCall
from handrail.core.recording import event_of
from handrail.core.tokens import CALLBACK_REVIEWER, Order
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.erasures import erasure_in

Parent = Decision | str
"""An earlier event: its decision, or its ID."""
AsyncAgent = Callable[[Turn[AsyncTools]], str | Awaitable[str]]


class AsyncSession:
    """`guard.session()` makes one. Keep it from the agents: it can declare a source."""

    def __init__(self, context: GuardContext, session_id: str, view: SessionView) -> None:
        self.id = session_id
        self._context, self._view = context, view

    @property
    def frozen(self) -> bool:
        """As of the last decision that this guard has seen."""
        return self._view.frozen

    @property
    def freeze(self) -> Decision | None:
        """The decision that froze the session, which `Reviewer.reset` takes."""
        return self._view.freeze

    @property
    def recovery(self) -> Recovery | None:
        """While it is frozen, how to go on."""
        freeze = self._view.freeze
        return None if freeze is None else freeze.recovery

    @property
    def text(self) -> str | None:
        """The last verified source or handoff."""
        return self._view.text

    @property
    def sources(self) -> tuple[str, ...]:
        """The IDs of the allowed sources, oldest first."""
        return self._view.sources

    async def refresh(self) -> None:
        """Bring the properties above up to date, if others have added to the session."""
        if not self._view.whole or self._context.transport.connection is not None:
            await self._catch_up()

    async def source(
        self,
        text: str,
        label: str | None = None,
        guardrail: str | None = None,
        *,
        parents: Iterable[Parent] = (),
        id: str | None = None,
        trusted: bool = True,
    ) -> Decision:
        """Declare a prompt or a document. A guardrail binds the whole session.

        One that is not `trusted` may be quoted, but grounds no argument and proves no approval.
        """
        if not isinstance(trusted, bool):
            raise HandrailError(f"`trusted` must be True or False (found {trusted!r})")
        fields = {"text": text, "label": label, "guardrail": guardrail, "trusted": trusted}
        decision = await self._context.decided(self._send("source", id, _ids_of(parents), fields))
        if decision.accepted:
            self._view.reach(decision.seq, text, guardrail, decision.event_id)
        return decision

    async def handoff(
        self,
        agent_id: str,
        text: str,
        *,
        parents: Iterable[Parent] | None = None,
        claims: Mapping[Any, str] | None = None,
        id: str | None = None,
        dry_run: bool = False,
    ) -> Decision:
        """Check what an agent hands on. `claims` maps a parent to its part of the text.

        The same `id` with the same content gives the same decision again. A dry run changes
        nothing: it gets `block`, with its findings and `would_be`.
        """
        if dry_run:
            return await self._handoff(agent_id, text, parents, claims, id, dry_run=True)
        with self._one_handoff():
            return await self._handoff(agent_id, text, parents, claims, id)

    async def propose(
        self,
        agent_id: str,
        tool: str,
        input: Input | None = None,
        *,
        server: str | None = None,
        idempotency_key: str | None = None,
        dry_run: bool = False,
        parents: Iterable[Parent] | None = None,
        id: str | None = None,
        timeout_seconds: float | None = None,
    ) -> AsyncCall:
        """Ask to run a tool. It returns when the decision is final or is up to a reviewer.

        The same `id` with the same content gives the same call again, which starts only once.
        """
        fields = {"agent_id": agent_id, "tool": tool, "input": values.arguments_of(input)}
        if server is not None or idempotency_key is not None or dry_run:
            fields |= {"server": server, "idempotency_key": idempotency_key, "dry_run": dry_run}
        named = None if parents is None else _ids_of(parents)
        if id is None:
            return await self._ask(CALLER_UNLESS_APPROVED, fields, timeout_seconds, named)
        try:
            # A repeat must name the same parents, and to name none is to follow the leaves.
            return await self._ask(None, fields, timeout_seconds, named, id)
        except Undecided as error:
            if error.cause != "id_conflict":
                raise
            raise Undecided(f"{error}; to go on with that call, use pick_up", error.cause) from None

    async def pick_up(self, call_id: str) -> AsyncCall:
        """A call that this or another process proposed, as after a restart."""
        first = _first_entry_of(await self._catch_up(), call_id)
        if first is None or not isinstance(event := event_of(first), ToolCall):
            raise HandrailError(f"session {quoted(self.id)} has no tool call {quoted(call_id)}")
        # To repeat an event changes nothing, and brings its latest decision and all later ones.
        future = self._context.transport.send(to_builtins(event))
        await self._context.decided(future, enough=awaits_approval)
        run_by = stored_run_by(first)
        return AsyncCall(self._context, self._view, future, event.input, run_by, picked_up=True)

    def tools(self, agent_id: str) -> AsyncTools:
        """The restricted client to give to one agent."""
        call, check = partial(self._call_tool, agent_id), partial(self._check_tool, agent_id)
        return AsyncTools(self._context.tools.names, call, check)

    async def run_agent(self, agent_id: str, agent: AsyncAgent) -> Decision:
        """Give an agent the last verified text and its tools, and check what it returns.

        While the policy's `retries` allow, an agent that drifts is run again with the findings.
        """
        with self._one_handoff():
            turn = await self._turn_for(agent_id)
            while True:
                text = await self._take_turn(agent, turn)
                decision = await self._handoff(agent_id, text, None, None, None)
                if not may_retry(decision) or turn.attempt >= MOST_TRIES:
                    return decision
                turn = replace(
                    turn,
                    attempt=turn.attempt + 1,
                    feedback=feedback_for(decision),
                    findings=decision.findings,
                    rejected_text=text,
                )

    async def run_sequence(
        self, agents: Mapping[str, AsyncAgent] | Iterable[tuple[str, AsyncAgent]]
    ) -> Run:
        """Run agents in turn, until one's handoff is refused."""
        decisions: list[Decision] = []
        stopped_by = None
        for agent_id, agent in agents.items() if isinstance(agents, Mapping) else agents:
            decisions.append(await self.run_agent(agent_id, agent))
            if not decisions[-1].accepted:
                stopped_by = agent_id
                break
        last = decisions[-1] if decisions else None
        await self._context.tell("sequence_ended", self.id, stopped_by, decision=last)
        return Run(text=self.text or "", decisions=tuple(decisions), stopped_by=stopped_by)

    async def snapshot(self) -> str:
        """A line of JSON that names the session's place in the ledger, for `guard.resume`."""
        self._refuse_if_busy()
        entries = await self._context.entries(self.id)
        self._refuse_if_busy()
        if not entries:
            raise snapshots.SnapshotError("the session has no event yet")
        return snapshots.write(entries[-1])

    async def entries(self) -> list[Entry]:
        return await self._context.entries(self.id)

    async def close(self) -> Decision:
        """End the session for good."""
        parents = self._view.parents_for("close")
        return await self._context.decided(self._send("close", None, parents, {}))

    def __repr__(self) -> str:
        return f"<session {self.id}{', frozen' if self.frozen else ''}>"

    def _send(
        self, kind: str, event_id: str | None, parents: Parents, fields: dict[str, Any]
    ) -> DecisionFuture:
        if event_id is None:
            event_id = new_id(kind)
        self._view.expect(event_id, kind, parents)
        fields.update(type=kind, session_id=self.id, id=event_id, parents=parents)
        return self._context.transport.send(fields)

    @contextmanager
    def _one_handoff(self) -> Iterator[None]:
        if not self._view.handing_off.acquire(blocking=False):
            raise HandrailError(
                f"another handoff is under way in session {quoted(self.id)}; wait for its decision"
            )
        try:
            yield
        finally:
            self._view.handing_off.release()

    async def _handoff(
        self,
        agent_id: str,
        text: str,
        parents: Iterable[Parent] | None,
        claims: Mapping[Any, str] | None,
        event_id: str | None,
        *,
        dry_run: bool = False,
    ) -> Decision:
        view = self._view
        parts = None if claims is None else dict(zip(_ids_of(claims), claims.values(), strict=True))
        named = view.parents_for("handoff") if parents is None else _ids_of(parents)
        if parents is None and parts and named is not None:
            named = tuple(dict.fromkeys((*named, *parts)))
        if parents is None and event_id is not None:
            named = view.parents_of.setdefault(event_id, named)
        fields = {"agent_id": agent_id, "text": text, "claims": parts, "dry_run": dry_run}
        try:
            decision = await self._context.decided(self._send("handoff", event_id, named, fields))
        except Undecided as error:
            if error.cause != "id_conflict" or parents is not None or event_id is None:
                raise
            # Another process sent it first, and filled in the parents as they stood then.
            entry = _first_entry_of(await self._catch_up(), event_id)
            first = named if entry is None else entry.named_parents
            if first == named:
                raise
            view.parents_of[event_id] = first
            decision = await self._context.decided(self._send("handoff", event_id, first, fields))
        if decision.accepted:
            view.reach(decision.seq, text, None, None)
        return decision

    async def _turn_for(self, agent_id: str) -> Turn[AsyncTools]:
        view = self._view
        if not view.whole:
            await self._catch_up()
        if freeze := view.freeze:
            cause = f"{quoted(agent_id)} may not run while the session is frozen: {freeze.message}"
            raise Refused(cause, freeze)
        if view.text is None:
            raise HandrailError("an agent needs something to work on: call session.source first")
        return Turn(
            session_id=self.id,
            agent_id=agent_id,
            text=view.text,
            guardrail="\n".join(view.guardrails) or None,
            tools=self.tools(agent_id),
        )

    async def _take_turn(self, agent: AsyncAgent, turn: Turn[AsyncTools]) -> str:
        await self._context.tell("agent_started", self.id, turn.agent_id)
        try:
            text = await self._context.waiting.run(partial(agent, turn))
            if not isinstance(text, str):
                kind = type(text).__name__
                raise HandrailError(f"{quoted(turn.agent_id)} must return text, not {kind}")
        except Exception as error:
            await self._context.tell("agent_failed", self.id, turn.agent_id, error=error)
            raise
        return text

    async def _ask(
        self,
        run_by: str | None,
        fields: dict[str, Any],
        seconds: float | None,
        parents: Parents = None,
        call_id: str | None = None,
    ) -> AsyncCall:
        if seconds is not None:
            checked_seconds(seconds)
        if call_id is None:
            call_id, fields["run_by"] = new_id("call"), run_by
            parents = self._view.parents_for("tool_call") if parents is None else parents
        future = self._send("tool_call", call_id, parents, fields)
        call = AsyncCall(self._context, self._view, future, fields["input"], run_by)
        await call._propose(seconds)
        return call

    async def _call_tool(
        self, agent_id: str, name: str, given: Input | None, key: str | None, seconds: float | None
    ) -> Any:
        tool = self._context.tools.named(name)
        arguments, began = tool.arguments_from(given), time.monotonic()
        call = await self._ask(CALLER, tool.call_fields(agent_id, arguments, key), seconds)
        try:
            policy = self._context.transport.policy
            if (
                call.held
                and policy
                and policy.reviewers_for(Order.APPROVE, name) <= {CALLBACK_REVIEWER}
            ):
                raise call._refused(
                    "it needs approval, and the policy names no reviewer to wait for"
                )
            await call.wait(seconds_until(seconds and began + seconds))
        except BaseException:
            call._give_up()
            raise
        return await call._run(tool.function, tool.defaults.keys() - arguments.keys())

    async def _check_tool(self, agent_id: str, name: str, given: Input | None) -> Decision:
        tool = self._context.tools.named(name)
        fields = tool.call_fields(agent_id, tool.arguments_from(given), None)
        return (await self._ask(CALLER, fields | {"dry_run": True}, None)).decision

    async def _catch_up(self) -> list[Entry]:
        entries = await self._context.entries(self.id)
        self._view.catch_up(entries)
        return entries

    def _refuse_if_busy(self) -> None:
        if self._view.running:
            raise snapshots.SnapshotError("a tool is running; take the snapshot when it has ended")
        if self._view.handing_off.locked():
            raise snapshots.SnapshotError("a handoff is under way; wait for its decision")


def _ids_of(parents: Iterable[Parent]) -> tuple[str, ...]:
    if isinstance(parents, str | Decision):
        parents = [parents]
    return tuple(p.event_id if isinstance(p, Decision) else p for p in parents)


def _first_entry_of(entries: list[Entry], event_id: str) -> Entry | None:
    if erasure_in(entries):
        raise HandrailError(f"the session {quoted(entries[0].header.session_id)} was erased")
    return next((entry for entry in entries if entry.header.event_id == event_id), None)
