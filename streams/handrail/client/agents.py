"""All that an agent is given: its text, and tools that it can only ask for."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

from msgspec import Struct

from handrail.client.waiting import finish
from handrail.core.decisions import Decision
from handrail.core.findings import Finding

Input = Mapping[str, Any] | str
"""A tool's arguments: a mapping, or the JSON text that a model wrote."""

_Tools = TypeVar("_Tools")


class AsyncTools:
    """Asks for registered tools as one agent. It cannot add a source, approve or reset."""

    __slots__ = ("_call", "_check", "names")

    def __init__(
        self,
        names: tuple[str, ...],
        call: Callable[[str, Input | None, str | None, float | None], Awaitable[Any]],
        check: Callable[[str, Input | None], Awaitable[Decision]],
    ) -> None:
        self.names = names
        self._call, self._check = call, check

    async def call(
        self,
        name: str,
        input: Input | None = None,
        *,
        idempotency_key: str | None = None,
        timeout_seconds: float | None = None,
    ) -> Any:
        """Run the tool if it is allowed, and give what it returns. Raises Refused or Undecided."""
        return await self._call(name, input, idempotency_key, timeout_seconds)

    async def check(self, name: str, input: Input | None = None) -> Decision:
        """A dry run. It always gets `block`, and `would_be` says what a real call would get."""
        return await self._check(name, input)


class Tools:
    """Asks for registered tools as one agent. It cannot add a source, approve or reset."""

    __slots__ = ("_tools", "names")

    def __init__(self, tools: AsyncTools) -> None:
        self._tools = tools
        self.names = tools.names

    def call(
        self,
        name: str,
        input: Input | None = None,
        *,
        idempotency_key: str | None = None,
        timeout_seconds: float | None = None,
    ) -> Any:
        """Run the tool if it is allowed, and give what it returns. Raises Refused or Undecided."""
        return finish(
            self._tools.call(
                name, input, idempotency_key=idempotency_key, timeout_seconds=timeout_seconds
            )
        )

    def check(self, name: str, input: Input | None = None) -> Decision:
        """A dry run. It always gets `block`, and `would_be` says what a real call would get."""
        return finish(self._tools.check(name, input))


class Turn(Struct, Generic[_Tools], frozen=True, kw_only=True):
    """The one argument of an agent, which returns the text that it hands on."""

    session_id: str
    agent_id: str
    text: str
    """The last verified source or handoff."""
    guardrail: str | None
    tools: _Tools
    attempt: int = 1
    feedback: str | None = None
    """From the second attempt on: what was wrong with `rejected_text`, written for the model."""
    findings: tuple[Finding, ...] = ()
    rejected_text: str | None = None


class Run(Struct, frozen=True, kw_only=True):
    """How a sequence of agents ended."""

    text: str
    """The last verified text."""
    decisions: tuple[Decision, ...]
    stopped_by: str | None = None
    """The agent whose handoff was refused."""

    @property
    def completed(self) -> bool:
        return self.stopped_by is None
