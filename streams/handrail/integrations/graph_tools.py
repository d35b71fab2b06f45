"""A LangChain tool as the guard must see it: the arguments that it gets, and how its code ended."""

import dataclasses
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.pydantic import get_fields
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode

from handrail.client import is_outcome_unknown
from handrail.client.arguments import defaults_of, json_arguments, mistakes_in, schema_name
from handrail.client.json_schema import WrongArguments, fitted
from handrail.integrations.adapter_guard import Arguments
from handrail.integrations.graph_state import output_in


def validates_itself(tool: BaseTool | None) -> bool:
    return tool is not None and isinstance(tool.args_schema, type)


def resolved_arguments(request: ToolCallRequest, key: str, given: Arguments) -> Arguments:
    """What the tool's function would get, apart from what LangGraph injects."""
    tool = request.tool
    if tool is None:
        return given
    if validates_itself(tool):
        resolved = _validated(request, tool, key, given)
    elif isinstance(tool.args_schema, dict):
        resolved = fitted(given, tool.args_schema)
    else:
        resolved = fitted(given, {"properties": tool.args})
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    shown = {name: value for name, value in defaults_of(function).items() if name in tool.args}
    return shown | resolved


def _validated(request: ToolCallRequest, tool: BaseTool, key: str, given: Arguments) -> Arguments:
    # A validator may read the injected state, so it is given all that the real call will be.
    call = request.tool_call | {"args": given}
    injected = ToolNode([], messages_key=key)._inject_tool_args(call, request.runtime, tool)
    schema: Any = tool.args_schema
    try:
        _, keywords = BaseTool._to_args_and_kwargs(tool, dict(injected["args"]), call["id"])
    except (ValueError, ToolException) as error:
        raise WrongArguments(mistakes_in(error)) from None
    shown = get_fields(tool.tool_call_schema)  # type: ignore[arg-type]
    hidden = {*get_fields(schema).keys() - shown.keys(), *tool._injected_args_keys}
    named = {schema_name(schema, k): value for k, value in keywords.items() if k not in hidden}
    return json_arguments(named, {*given, *(schema_name(schema, name) for name in given)})


class WatchedTool:
    """ToolNode and the tool itself can turn an exception into a message, which hides its kind."""

    def __init__(self, request: ToolCallRequest, arguments: Arguments) -> None:
        self.returned = False
        self.reported_error = False
        """The tool returned a message of its own that says that it failed."""
        self.error: BaseException | None = None
        call: Any = request.tool_call | {"args": arguments}
        tool = request.tool and self._watched(request.tool)
        self.request = dataclasses.replace(request, tool_call=call, tool=tool)

    @property
    def outcome_unknown(self) -> bool:
        return self.error is not None and is_outcome_unknown(self.error)

    def _note(self, value: Any) -> Any:
        self.returned = True
        self.reported_error = output_in(value, self.request.tool_call["id"])[1]
        return value

    def _watched(self, tool: BaseTool) -> BaseTool:
        @wraps(tool._run)
        def run(*given: Any, **named: Any) -> Any:
            try:
                value = tool._run(*given, **named)
            except BaseException as error:
                self.error = error
                raise
            return self._note(value)

        @wraps(tool._arun)
        async def arun(*given: Any, **named: Any) -> Any:
            try:
                value = await tool._arun(*given, **named)
            except BaseException as error:
                self.error = error
                raise
            return self._note(value)

        watched = tool.model_copy()
        vars(watched).update(_run=run, _arun=arun)
        return watched
