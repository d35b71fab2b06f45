"""The API without `await`. Each method runs its async twin, which never suspends here."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Self

from msgspec.structs import replace

from handrail.client.agents import AsyncTools, Input, Run, Tools, Turn
from handrail.client.calls import AsyncCall
from handrail.client.erasure import Erasure, erase
from handrail.client.feeds import Feed
from handrail.client.guard import AsyncGuard, GuardSetup, Until
from handrail.client.reviewer import Reviewer
from handrail.client.session import AsyncAgent, AsyncSession, Parent
from handrail.client.waiting import Blocking, finish
from handrail.core.decisions import Decision, Recovery
from handrail.core.entries import Entry
from handrail.ledger.projections import Pending

Agent = Callable[[Turn[Tools]], str | Awaitable[str]]


class Call:
    """A tool call that has been proposed. `session.propose` and `session.pick_up` make one."""

    __slots__ = ("_call",)

    def __init__(self, call: AsyncCall) -> None:
        self._call = call

    @property
    def id(self) -> str:
        return self._call.id

    @property
    def session_id(self) -> str:
        return self._call.session_id

    @property
    def decision(self) -> Decision:
        """The latest decision."""
        return self._call.decision

    @property
    def held(self) -> bool:
        return self._call.held

    @property
    def input(self) -> dict[str, Any]:
        """A copy of the arguments that were asked about. Run the tool on this."""
        return self._call.input

    def wait(self, timeout_seconds: float | None = None) -> Decision:
        """The final decision. After a time-out the call is still open: wait on, or abandon it."""
        return finish(self._call.wait(timeout_seconds))

    def start(self) -> None:
        """Wait for the decision, and take the one right to run the tool. Raises Refused."""
        finish(self._call.start())

    def report(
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
        ending = {"is_error": is_error, "outcome_unknown": outcome_unknown, "not_run": not_run}
        return finish(self._call.report(output, **ending))

    def abandon(self) -> None:
        """Promise never to run the tool. It leaves the reviewers' queue, and frees its key."""
        finish(self._call.abandon())

    def run(self, function: Callable[..., Any]) -> Any:
        """Wait, run `function(**input)` if that is allowed, record its result and return it.

        A `reuse`, or a call that has already finished, gives the stored result instead.
        """
        return finish(self._call.run(function))

    def __repr__(self) -> str:
        return repr(self._call)


class Session:
    """`guard.session()` makes one. Keep it from the agents: it can declare a source."""

    def __init__(self, session: AsyncSession) -> None:
        self.id = session.id
        self._session = session

    @property
    def frozen(self) -> bool:
        """As of the last decision that this guard has seen."""
        return self._session.frozen

    @property
    def freeze(self) -> Decision | None:
        """The decision that froze the session, which `Reviewer.reset` takes."""
        return self._session.freeze

    @property
    def recovery(self) -> Recovery | None:
        """While it is frozen, how to go on."""
        return self._session.recovery

    @property
    def text(self) -> str | None:
        """The last verified source or handoff."""
        return self._session.text

    @property
    def sources(self) -> tuple[str, ...]:
        """The IDs of the allowed sources, oldest first."""
        return self._session.sources

    def refresh(self) -> None:
        """Bring the properties above up to date, if others have added to the session."""
        finish(self._session.refresh())

    def source(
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
        return finish(
            self._session.source(text, label, guardrail, parents=parents, id=id, trusted=trusted)
        )

    def handoff(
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
        return finish(
            self._session.handoff(
                agent_id, text, parents=parents, claims=claims, id=id, dry_run=dry_run
            )
        )

    def propose(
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
    ) -> Call:
        """Ask to run a tool. It returns when the decision is final or is up to a reviewer.

        The same `id` with the same content gives the same call again, which starts only once.
        """
        proposing = self._session.propose(
            agent_id,
            tool,
            input,
            server=server,
            idempotency_key=idempotency_key,
            dry_run=dry_run,
            parents=parents,
            id=id,
            timeout_seconds=timeout_seconds,
        )
        return Call(finish(proposing))

    def pick_up(self, call_id: str) -> Call:
        """A call that this or another process proposed, as after a restart."""
        return Call(finish(self._session.pick_up(call_id)))

    def tools(self, agent_id: str) -> Tools:
        """The restricted client to give to one agent."""
        return Tools(self._session.tools(agent_id))

    def run_agent(self, agent_id: str, agent: Agent) -> Decision:
        """Give an agent the last verified text and its tools, and check what it returns.

        While the policy's `retries` allow, an agent that drifts is run again with the findings.
        """
        return finish(self._session.run_agent(agent_id, _with_blocking_tools(agent)))

    def run_sequence(self, agents: Mapping[str, Agent] | Iterable[tuple[str, Agent]]) -> Run:
        """Run agents in turn, until one's handoff is refused."""
        pairs = agents.items() if isinstance(agents, Mapping) else agents
        adapted = ((agent_id, _with_blocking_tools(agent)) for agent_id, agent in pairs)
        return finish(self._session.run_sequence(adapted))

    def snapshot(self) -> str:
        """A line of JSON that names the session's place in the ledger, for `guard.resume`."""
        return finish(self._session.snapshot())

    def entries(self) -> list[Entry]:
        return finish(self._session.entries())

    def close(self) -> Decision:
        """End the session for good."""
        return finish(self._session.close())

    def __repr__(self) -> str:
        return repr(self._session)


class Guard(GuardSetup):
    """Checks handoffs and tool calls, in this process or over Kafka. Threads may share one."""

    _waiting = Blocking()

    def session(self, session_id: str | None = None) -> Session:
        """A new session, or the one with this ID."""
        return Session(self._session(session_id))

    def resume(self, snapshot: str | bytes) -> Session:
        """Verify a snapshot's session in the ledger, and go on from where it stands now."""
        return Session(finish(self._resume(snapshot)))

    def submit(
        self,
        event: Mapping[str, Any],
        *,
        until: Until = "final",
        timeout_seconds: float | None = None,
    ) -> Decision:
        """Publish an event as it is, and give its decision.

        `until="review"` also returns a hold for approval, and `until="first"` any hold.
        """
        return finish(self._submit(event, until, timeout_seconds))

    def present(self, token: str) -> Decision:
        """Publish a reviewer's signed order."""
        return finish(self._context.present(token))

    def erase(self, token: str) -> Erasure:
        """Carry out a signed erasure, and say what is left elsewhere. Raises Refused."""
        return finish(erase(self._context, token))

    def pending(
        self, session_id: str | None = None, *, reviewer: Reviewer | str | None = None
    ) -> Pending:
        """What is waiting, or only what one reviewer, by key or name, may decide."""
        return self._pending(session_id, reviewer)

    def entries(self, session_id: str | None = None) -> list[Entry]:
        """One session's entries, or the whole ledger's."""
        return finish(self._context.entries(session_id))

    def follow_decisions(self, *, from_start: bool = False) -> Feed[Decision]:
        """Every session's decisions from now on. Over Kafka, one may come twice."""
        return Feed(self._context.transport.follow_decisions(from_start))

    def follow_entries(self, *, from_start: bool = False) -> Feed[Entry]:
        """Every session's entries from now on. Over Kafka, one may come twice."""
        return Feed(self._context.transport.follow_entries(from_start))

    def as_async(self) -> AsyncGuard:
        """The same guard, with its sessions, tools and listeners, for use with `await`."""
        twin = AsyncGuard.__new__(AsyncGuard)
        twin._context = self._context.waiting_by(twin._waiting)
        return twin

    def close(self) -> None:
        """Send what is queued, and let go of the brokers or the ledger file."""
        self._context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _with_blocking_tools(agent: Agent) -> AsyncAgent:
    def adapted(turn: Turn[AsyncTools]) -> str | Awaitable[str]:
        return agent(replace(turn, tools=Tools(turn.tools)))  # type: ignore[arg-type]

    return adapted
