"""The guard as middleware for LangChain's `create_agent`, which runs each call as its own task."""

from collections.abc import Callable, Iterator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelResponse
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest

from handrail.client.values import output_of
from handrail.integrations.graph_state import new_texts
from handrail.integrations.graph_steps import Execute, GraphSteps


class HandrailMiddleware(AgentMiddleware[Any, Any, Any]):
    def __init__(self, steps: GraphSteps) -> None:
        self._steps = steps

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        response = handler(request)
        self._steps.hand_off(_agent_id(), _texts_in(response))
        return response

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        response = await handler(request)
        await self._steps.ahand_off(_agent_id(), _texts_in(response))
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Execute) -> Any:
        return self._steps.call("messages", request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Execute) -> Any:
        return await self._steps.acall("messages", request, handler)


def _agent_id() -> str:
    return str(get_config()["metadata"].get("lc_agent_name", "agent"))


def _texts_in(response: ModelResponse[Any]) -> Iterator[str]:
    yield from new_texts(set(), response.result, "messages")
    if response.structured_response is not None:
        yield output_of(response.structured_response)
