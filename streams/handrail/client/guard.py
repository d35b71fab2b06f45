"""The guard with `await`. `blocking.py` gives the same API without."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

from handrail.client import snapshots
from handrail.client.approval_callback import OnApproval, review
from handrail.client.context import GuardContext, awaits_approval, checked_seconds
from handrail.client.erasure import Erasure, erase
from handrail.client.feeds import AsyncFeed, Feed
from handrail.client.ids import new_id
from handrail.client.in_process import InProcess, judging_for, policy_for
from handrail.client.notices import Notice
from handrail.client.reviewer import Reviewer, pending_for
from handrail.client.session import AsyncSession
from handrail.client.session_view import SessionViews
from handrail.client.tools import KeyRule
from handrail.client.transport import Transport
from handrail.client.waiting import Awaiting, WaitStrategy
from handrail.core.decisions import Decision
from handrail.core.entries import Entry
from handrail.core.limits import ID_CHARACTERS
from handrail.core.policy import Policy
from handrail.core.tokens import CALLBACK_REVIEWER
from handrail.errors import HandrailError
from handrail.ledger.projections import Pending

if TYPE_CHECKING:
    from handrail.analysis.judges import Judge
    from handrail.kafka.connection import Connection

Function = TypeVar("Function", bound=Callable[..., Any])
Until = Literal["final", "review", "first"]

_ENOUGH: dict[str, Callable[[Decision], bool] | None] = {
    "final": None,
    "review": awaits_approval,
    "first": lambda _: True,
}


class GuardSetup:
    """What `Guard` and `AsyncGuard` share: all that never waits."""

    _waiting: WaitStrategy

    def __init__(
        self,
        policy: Policy | str | PathLike[str] | None = None,
        *,
        mode: str | None = None,
        judge: "Judge | str | None" = None,
        ledger: str | PathLike[str] | None = None,
        brokers: "str | Connection | None" = None,
        prefix: str | None = None,
        on_approval: OnApproval | None = None,
        timeout_seconds: float = 30,
    ) -> None:
        """Decide in this process, or with `brokers` ask the workers, whose policy then holds.

        `policy` is a TOML file. `ledger` is a JSON Lines file to write to and to carry on from.
        `timeout_seconds` bounds the wait for a decision, counted from a hold's deadline.
        """
        checked_seconds(timeout_seconds)
        views, signer = SessionViews(), None
        transport: Transport
        if brokers is None:
            if prefix is not None:
                raise HandrailError("`prefix` names Kafka topics, so it needs `brokers`")
            rules = policy_for(policy, mode, judge is not None)
            if on_approval is not None:
                signer = Reviewer.generate()
                rules = rules.amended({"reviewers": {CALLBACK_REVIEWER: signer.public_key}})
            judging = judging_for(rules, judge, on_loop=isinstance(self._waiting, Awaiting))
            transport = InProcess(rules, judging, ledger, views.observe)
        else:
            local = {"policy": policy, "mode": mode, "judge": judge, "ledger": ledger}
            if given := [name for name, value in local.items() if value is not None]:
                raise HandrailError(
                    f"with `brokers` the workers decide, so `{given[0]}` would have no effect; "
                    "give it to `handrail worker`"
                )
            from handrail.client.kafka import OverKafka, connection_for

            transport = OverKafka(connection_for(brokers, prefix), views, timeout_seconds)
        self._context = GuardContext(transport, views, self._waiting, timeout_seconds)
        if on_approval is not None:
            self._context.review = partial(review, on_approval, signer)

    @property
    def policy(self) -> Policy | None:
        """The policy in force, or None over Kafka."""
        return self._context.transport.policy

    @property
    def connection(self) -> "Connection | None":
        """How the workers are reached, or None in process."""
        return self._context.transport.connection

    @property
    def ledger_path(self) -> Path | None:
        """The ledger file, or None in memory and over Kafka."""
        return self._context.transport.ledger_path

    @overload
    def tool(self, function: Function, /) -> Function: ...

    @overload
    def tool(
        self,
        function: Function,
        /,
        *,
        name: str | None = None,
        server: str | None = None,
        idempotency_key: KeyRule | None = None,
    ) -> Function: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        server: str | None = None,
        idempotency_key: KeyRule | None = None,
    ) -> Callable[[Function], Function]: ...

    def tool(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        server: str | None = None,
        idempotency_key: KeyRule | None = None,
    ) -> Any:
        """Register a function, sync or async, for `session.tools`. It is returned unchanged.

        `idempotency_key` is a template such as "refund:{order_id}", or a function of the input.
        """

        def register(function: Function) -> Function:
            self._context.tools.add(function, name, server, idempotency_key)
            return function

        return register if function is None else register(function)

    def listen(
        self, listener: Callable[[Notice], object], *, raise_errors: bool = False
    ) -> Callable[[], None]:
        """Tell a function of this guard's events, in their callers' threads. Gives its remover."""
        return self._context.listeners.add(listener, raise_errors)

    def _session(self, session_id: str | None) -> AsyncSession:
        new = session_id is None
        if session_id is None:
            session_id = new_id("session")
        elif not isinstance(session_id, str) or not 0 < len(session_id) <= ID_CHARACTERS:
            raise HandrailError(f"a session's ID must be text of 1 to {ID_CHARACTERS} characters")
        return AsyncSession(self._context, session_id, self._context.view(session_id, new=new))

    async def _resume(self, text: str | bytes) -> AsyncSession:
        snapshot = snapshots.read(text)
        entries = await self._context.entries(snapshot.session_id)
        await self._waiting.offload(lambda: snapshots.check(snapshot, entries))
        session = self._session(snapshot.session_id)
        session._view.catch_up(entries)
        return session

    async def _submit(
        self, event: Mapping[str, Any], until: Until, timeout_seconds: float | None
    ) -> Decision:
        if until not in _ENOUGH:
            raise HandrailError(f"`until` must be one of {', '.join(_ENOUGH)} (found {until!r})")
        if not isinstance(event, Mapping):
            raise HandrailError(f"an event must be a mapping, not {type(event).__name__}")
        future = self._context.transport.send(event)
        return await self._context.decided(future, timeout_seconds, _ENOUGH[until])

    def _pending(self, session_id: str | None, reviewer: Reviewer | str | None) -> Pending:
        return pending_for(self._context.transport.entries(session_id), reviewer)


class AsyncGuard(GuardSetup):
    """Checks handoffs and tool calls, in this process or over Kafka."""

    _waiting = Awaiting()

    def session(self, session_id: str | None = None) -> AsyncSession:
        """A new session, or the one with this ID."""
        return self._session(session_id)

    async def resume(self, snapshot: str | bytes) -> AsyncSession:
        """Verify a snapshot's session in the ledger, and go on from where it stands now."""
        return await self._resume(snapshot)

    async def submit(
        self,
        event: Mapping[str, Any],
        *,
        until: Until = "final",
        timeout_seconds: float | None = None,
    ) -> Decision:
        """Publish an event as it is, and give its decision.

        `until="review"` also returns a hold for approval, and `until="first"` any hold.
        """
        return await self._submit(event, until, timeout_seconds)

    async def present(self, token: str) -> Decision:
        """Publish a reviewer's signed order."""
        return await self._context.present(token)

    async def erase(self, token: str) -> Erasure:
        """Carry out a signed erasure, and say what is left elsewhere. Raises Refused."""
        return await erase(self._context, token)

    async def pending(
        self, session_id: str | None = None, *, reviewer: Reviewer | str | None = None
    ) -> Pending:
        """What is waiting, or only what one reviewer, by key or name, may decide."""
        return await self._waiting.offload(lambda: self._pending(session_id, reviewer))

    async def entries(self, session_id: str | None = None) -> list[Entry]:
        """One session's entries, or the whole ledger's."""
        return await self._context.entries(session_id)

    async def follow_decisions(self, *, from_start: bool = False) -> AsyncFeed[Decision]:
        """Every session's decisions from now on. Over Kafka, one may come twice."""
        reader = await self._waiting.offload(
            lambda: self._context.transport.follow_decisions(from_start)
        )
        return AsyncFeed(Feed(reader), self._waiting)

    async def follow_entries(self, *, from_start: bool = False) -> AsyncFeed[Entry]:
        """Every session's entries from now on. Over Kafka, one may come twice."""
        reader = await self._waiting.offload(
            lambda: self._context.transport.follow_entries(from_start)
        )
        return AsyncFeed(Feed(reader), self._waiting)

    async def close(self) -> None:
        """Send what is queued, and let go of the brokers or the ledger file."""
        await self._waiting.offload(self._context.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
