"""One handoff or tool call inside a running LangGraph graph, with and without `await`."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from handrail.client import AsyncGuard, Guard
from handrail.client.tools import KeyRule
from handrail.client.waiting import finish
from handrail.core.tokens import InvalidToken
from handrail.errors import HandrailError
from handrail.integrations import graph_state
from handrail.integrations.steps import Held, Step, Steps, Told, report, report_raised

Execute = Callable[[ToolCallRequest], Any]


class GraphSteps:
    def __init__(self, guard: Guard | AsyncGuard, keys: Mapping[str, KeyRule] | None) -> None:
        self._sync = Steps(guard, keys) if isinstance(guard, Guard) else None
        self._async = Steps(guard.as_async() if isinstance(guard, Guard) else guard, keys)

    def hand_off(self, agent_id: str | None, texts: Iterable[str]) -> None:
        finish(_hand_off(self._blocking(), agent_id, texts))

    async def ahand_off(self, agent_id: str | None, texts: Iterable[str]) -> None:
        await _hand_off(self._async, agent_id, texts)

    def call(self, key: str, request: ToolCallRequest, execute: Execute) -> Any:
        async def run() -> Any:
            return execute(request)

        return finish(_guarded(self._blocking(), request, key, run))

    async def acall(self, key: str, request: ToolCallRequest, execute: Execute) -> Any:
        return await _guarded(self._async, request, key, lambda: execute(request))

    def _blocking(self) -> Steps:
        if self._sync is None:
            raise HandrailError("an AsyncGuard serves only async nodes and ainvoke; use a Guard")
        return self._sync


async def _hand_off(steps: Steps, agent_id: str | None, texts: Iterable[str]) -> None:
    config = get_config()
    agent_id = agent_id or config["metadata"]["langgraph_node"]
    for text in texts:
        await steps.hand_off(_session_of(config), agent_id, text)


async def _guarded(
    steps: Steps, request: ToolCallRequest, key: str, execute: Callable[[], Awaitable[Any]]
) -> Any:
    step, asked = _step_of(request, key), request.tool_call
    while isinstance(call := await steps.ask(step, start=True), Held):
        answer = interrupt(_question(step, call))
        # Only a signed token counts. Any other answer just makes the call look again.
        if isinstance(answer, str):
            with suppress(InvalidToken):
                await steps.present(answer)
    if isinstance(call, Told):
        status = "error" if call.is_error else "success"
        return ToolMessage(call.text, name=step.tool, tool_call_id=asked["id"], status=status)
    try:
        outcome = await execute()
    except ParentCommand as jump:
        await report(call, *graph_state.output_in(jump.args[0], asked["id"]))
        raise
    except Exception as error:
        await report_raised(call, error)
        raise
    await report(call, *graph_state.output_in(outcome, asked["id"]))
    return outcome


def _step_of(request: ToolCallRequest, key: str) -> Step:
    call, config = request.tool_call, request.runtime.config
    turn = graph_state.turn_of(request.state, key, call["id"])
    # Some models number their calls afresh in each turn, so the call's own ID is not enough.
    place = (turn and turn.id) or config["configurable"]["checkpoint_ns"]
    return Step(
        session_id=_session_of(config),
        name=f"{place}/{call['id']}",
        agent_id=(turn and turn.name) or "agent",
        tool=call["name"],
        arguments=call["args"],
    )


def _question(step: Step, held: Held) -> dict[str, Any]:
    decision = held.call.decision
    return {
        "session_id": step.session_id,
        "call_id": held.call.id,
        "tool": step.tool,
        "input": dict(step.arguments),
        "message": decision.message,
        "expires_at": decision.expires_at,
    }


def _session_of(config: RunnableConfig) -> str:
    named = config.get("configurable", {})
    session_id = named.get("handrail_session") or named.get("thread_id")
    if session_id is None:
        raise HandrailError('give the run a session: config={"configurable": {"thread_id": ...}}')
    return str(session_id)
