"""Guards a LangGraph graph's handoffs and tools. Needs the extra `langgraph`."""

import asyncio
import concurrent.futures
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.func import task
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from handrail.client import AsyncGuard, Guard
from handrail.client.tools import KeyRule
from handrail.client.waiting import finish
from handrail.errors import HandrailError
from handrail.integrations import graph_state
from handrail.integrations.steps import Held, Step, Steps, Told, report, report_raised

__all__ = ["GraphGuard"]


class GraphGuard:
    """Makes guarded nodes. A run's session is its `thread_id`, or else its `handrail_session`."""

    def __init__(
        self,
        guard: Guard | AsyncGuard,
        *,
        idempotency_keys: Mapping[str, KeyRule] | None = None,
    ) -> None:
        """A `Guard` serves `invoke` and `ainvoke`, and an `AsyncGuard` only the second."""
        blocking = isinstance(guard, Guard)
        self._sync = Steps(guard, idempotency_keys) if blocking else None
        self._async = Steps(
            guard.as_async() if isinstance(guard, Guard) else guard, idempotency_keys
        )

    def agent(self, node: Any, *, name: str | None = None, key: str = "messages") -> Any:
        """The node, with what it writes under `key` checked as a handoff. It raises Refused."""

        async def checked(steps: Steps, state: Any, update: Any) -> Any:
            config = get_config()
            for text in graph_state.new_texts(state, update, key):
                agent_id = name or config["metadata"]["langgraph_node"]
                await steps.hand_off(_session_of(config), agent_id, text)
            return update

        def run(state: Any, *more: Any, **injected: Any) -> Any:
            steps, call = self._blocking(), node.invoke if isinstance(node, Runnable) else node
            try:
                return finish(checked(steps, state, call(state, *more, **injected)))
            except ParentCommand as jump:
                finish(checked(steps, state, jump.args[0]))
                raise

        async def arun(state: Any, *more: Any, **injected: Any) -> Any:
            call = node.ainvoke if isinstance(node, Runnable) else node
            try:
                return await checked(self._async, state, await call(state, *more, **injected))
            except ParentCommand as jump:
                await checked(self._async, state, jump.args[0])
                raise

        if isinstance(node, Runnable):
            return RunnableLambda(run, arun, name=node.get_name())
        # LangGraph reads the signature, to learn what to pass.
        is_async = any(map(inspect.iscoroutinefunction, (node, type(node).__call__)))
        return wraps(node, updated=())(arun if is_async else run)

    def tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, Any]:
        """What `ToolNode(tools, **options)` is, with every call guarded."""
        key = options.get("messages_key", "messages")

        def wrap(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any]) -> Any:
            async def run() -> Any:
                return execute(request)

            return finish(_guarded(self._blocking(), request, key, run))

        async def awrap(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any]) -> Any:
            return await _guarded(self._async, request, key, lambda: execute(request))

        node = ToolNode(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

        # Each call is a task, so that it has an interrupt of its own and a checkpointed result.
        @task
        def tool_call(call: Any) -> Any:
            return node.invoke(call)

        @task(name="tool_call")  # type: ignore[arg-type]
        async def atool_call(call: Any) -> Any:
            return await node.ainvoke(call)

        def run(state: Any) -> Any:
            futures = [tool_call(call) for call in graph_state.calls_in(state, key)]
            concurrent.futures.wait(futures)
            return _combined(state, futures, key)

        async def arun(state: Any) -> Any:
            futures: list[Any] = [atool_call(call) for call in graph_state.calls_in(state, key)]
            await asyncio.gather(*futures, return_exceptions=True)
            return _combined(state, futures, key)

        return RunnableLambda(run, arun, name=node.name)

    def _blocking(self) -> Steps:
        if self._sync is None:
            raise HandrailError("an AsyncGuard serves only async nodes and ainvoke; use a Guard")
        return self._sync


async def _guarded(
    steps: Steps, request: ToolCallRequest, key: str, execute: Callable[[], Awaitable[Any]]
) -> Any:
    step, asked = _step_of(request, key), request.tool_call
    while isinstance(call := await steps.ask(step, start=True), Held):
        answer = interrupt(_question(step, call))
        # Only a signed token counts. Any other answer just makes the call look again.
        if isinstance(answer, str) and answer.count(".") == 2:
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


def _combined(state: Any, futures: Sequence[Any], key: str) -> Any:
    errors = [error for future in futures if (error := future.exception())]
    for error in errors:
        if not isinstance(error, GraphInterrupt):
            raise error
    if errors:
        raise GraphInterrupt([each for error in errors for each in error.args[0]])
    return graph_state.merged(state, [future.result() for future in futures], key)
