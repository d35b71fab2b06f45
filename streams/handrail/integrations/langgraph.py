"""Guards a LangGraph graph's handoffs and tools. Needs the extra `langgraph`."""

import asyncio
import concurrent.futures
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from handrail.client import AsyncGuard, Guard
from handrail.client.tools import KeyRule
from handrail.client.waiting import finish
from handrail.errors import HandrailError
from handrail.integrations.adapter_guard import AdapterGuard
from handrail.integrations.graph_checks import awaitable, check_node, check_tool_call
from handrail.integrations.graph_state import calls_in, merged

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
        untrusted_prompts: bool = False,
    ) -> None:
        """A `Guard` serves `invoke` and `ainvoke`, and an `AsyncGuard` only the second.

        With `untrusted_prompts`, each user's turn is declared as an untrusted source.
        """
        adapted = partial(AdapterGuard, keys=idempotency_keys, untrusted_prompts=untrusted_prompts)
        self._sync = adapted(guard) if isinstance(guard, Guard) else None
        self._async = adapted(guard.as_async() if isinstance(guard, Guard) else guard)

    def agent(self, node: Any, *, name: str | None = None, key: str = "messages") -> Any:
        """The node, with what it writes under `key` checked as a handoff. It raises Refused.

        Where the policy allows retries, the node is first run again with the findings.
        """

        def run(state: Any, *more: Any, **injected: Any) -> Any:
            call = node.invoke if isinstance(node, Runnable) else node
            handler = awaitable(lambda given: call(given, *more, **injected))
            return finish(check_node(self._blocking(), name, key, state, handler))

        async def arun(state: Any, *more: Any, **injected: Any) -> Any:
            call = node.ainvoke if isinstance(node, Runnable) else node
            return await check_node(
                self._async, name, key, state, lambda given: call(given, *more, **injected)
            )

        if isinstance(node, Runnable):
            return RunnableLambda(run, arun, name=node.get_name())
        # LangGraph reads the signature, to learn what to pass.
        is_async = any(map(inspect.iscoroutinefunction, (node, type(node).__call__)))
        return wraps(node, updated=())(arun if is_async else run)

    def tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, Any]:
        """What `ToolNode(tools, **options)` is, with every call guarded."""
        key = options.get("messages_key", "messages")

        def wrap(request: ToolCallRequest, execute: Callable[[Any], Any]) -> Any:
            return finish(check_tool_call(self._blocking(), key, request, awaitable(execute)))

        awrap = partial(check_tool_call, self._async, key)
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

        return HandrailMiddleware(self._blocking, self._async)

    def _blocking(self) -> AdapterGuard:
        if self._sync is None:
            raise HandrailError("an AsyncGuard serves only async nodes and ainvoke; use a Guard")
        return self._sync


def _combined(state: Any, futures: Sequence[Any], key: str) -> Any:
    errors = [error for future in futures if (error := future.exception())]
    for error in errors:
        if not isinstance(error, GraphInterrupt):
            raise error
    if errors:
        raise GraphInterrupt([each for error in errors for each in error.args[0]])
    return merged(state, [future.result() for future in futures], key)
