"""The guard as middleware for LangChain's `create_agent`, which runs each call as its own task."""

from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.prebuilt.tool_node import ToolCallRequest

from handrail.client.waiting import finish
from handrail.integrations.adapter_guard import AdapterGuard
from handrail.integrations.graph_checks import awaitable, check_model_call, check_tool_call


class HandrailMiddleware(AgentMiddleware[Any, Any, Any]):
    def __init__(self, blocking: Callable[[], AdapterGuard], awaiting: AdapterGuard) -> None:
        self._blocking, self._awaiting = blocking, awaiting

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return finish(check_model_call(self._blocking(), request, awaitable(handler)))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return await check_model_call(self._awaiting, request, handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return finish(check_tool_call(self._blocking(), "messages", request, awaitable(handler)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return await check_tool_call(self._awaiting, "messages", request, handler)
