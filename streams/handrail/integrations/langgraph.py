"""Guards a LangGraph graph's handoffs and tools. Needs the extra `langgraph`."""

import asyncio
import concurrent.futures
import inspect
from collections.abc import Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.func import task
from langgraph.prebuilt import ToolNode

from handrail.client import AsyncGuard, Guard
from handrail.client.tools import KeyRule
from handrail.integrations.graph_state import calls_in, merged, new_texts, said_in
from handrail.integrations.graph_steps import GraphSteps

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware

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
        self._steps = GraphSteps(guard, idempotency_keys)

    def agent(self, node: Any, *, name: str | None = None, key: str = "messages") -> Any:
        """The node, with what it writes under `key` checked as a handoff. It raises Refused."""

        def run(state: Any, *more: Any, **injected: Any) -> Any:
            call = node.invoke if isinstance(node, Runnable) else node
            before = said_in(state, key)
            try:
                update = call(state, *more, **injected)
            except ParentCommand as jump:
                self._steps.hand_off(name, new_texts(before, jump.args[0], key))
                raise
            self._steps.hand_off(name, new_texts(before, update, key))
            return update

        async def arun(state: Any, *more: Any, **injected: Any) -> Any:
            call = node.ainvoke if isinstance(node, Runnable) else node
            before = said_in(state, key)
            try:
                update = await call(state, *more, **injected)
            except ParentCommand as jump:
                await self._steps.ahand_off(name, new_texts(before, jump.args[0], key))
                raise
            await self._steps.ahand_off(name, new_texts(before, update, key))
            return update

        if isinstance(node, Runnable):
            return RunnableLambda(run, arun, name=node.get_name())
        # LangGraph reads the signature, to learn what to pass.
        is_async = any(map(inspect.iscoroutinefunction, (node, type(node).__call__)))
        return wraps(node, updated=())(arun if is_async else run)

    def tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, Any]:
        """What `ToolNode(tools, **options)` is, with every call guarded."""
        key = options.get("messages_key", "messages")
        wrap, awrap = partial(self._steps.call, key), partial(self._steps.acall, key)
        node = ToolNode(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

        # Each call is a task, so that it has an interrupt of its own and a checkpointed result.
        @task
        def tool_call(call: Any) -> Any:
            return node.invoke(call)

        @task(name="tool_call")  # type: ignore[arg-type]
        async def atool_call(call: Any) -> Any:
            return await node.ainvoke(call)

        def run(state: Any) -> Any:
            futures = [tool_call(call) for call in calls_in(state, key)]
            concurrent.futures.wait(futures)
            return _combined(state, futures, key)

        async def arun(state: Any) -> Any:
            futures: list[Any] = [atool_call(call) for call in calls_in(state, key)]
            await asyncio.gather(*futures, return_exceptions=True)
            return _combined(state, futures, key)

        return RunnableLambda(run, arun, name=node.name)

    def middleware(self) -> "AgentMiddleware[Any, Any, Any]":
        """Both guards, for LangChain's `create_agent`. Put it last in `middleware=`."""
        from handrail.integrations.graph_middleware import HandrailMiddleware

        return HandrailMiddleware(self._steps)


def _combined(state: Any, futures: Sequence[Any], key: str) -> Any:
    errors = [error for future in futures if (error := future.exception())]
    for error in errors:
        if not isinstance(error, GraphInterrupt):
            raise error
    if errors:
        raise GraphInterrupt([each for error in errors for each in error.args[0]])
    return merged(state, [future.result() for future in futures], key)
