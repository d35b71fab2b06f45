"""An Agents SDK tool as the guard must see it: the arguments that it gets, and how it ended.

The SDK gives a model text for an exception and for an MCP server's error alike. Either would pass
for a result, so each is caught on its way.
"""

import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from agents import FunctionTool, ItemHelpers, RunContextWrapper, UserError
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from handrail.client import AsyncCall, is_outcome_unknown, values
from handrail.client.arguments import mistakes_in, model_arguments
from handrail.client.json_schema import WrongArguments, fitted
from handrail.integrations.adapter_guard import Arguments, report_raised

_mcp_errors: ContextVar[list[bool]] = ContextVar("handrail_mcp_errors")
"""The `isError` of the MCP result that the running tool has had, once it has had one."""


def resolver_for(tool: FunctionTool) -> tuple[Callable[[Arguments], Arguments], bool]:
    """A `ModelCall`'s `resolve` and `validates_itself`."""
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    schema = (
        inspect.getclosurevars(invoke).nonlocals.get("schema")
        if inspect.isfunction(invoke)
        else None
    )
    model = getattr(schema, "params_pydantic_model", None)
    if model is None:
        return partial(fitted, schema=tool.params_json_schema), False
    return partial(_validated, model), True


def mcp_server_of(tool: FunctionTool) -> Any:
    return tool._mcp_server_ref and tool._mcp_server_ref()


async def invoke(tool: FunctionTool, call: AsyncCall, context: ToolContext[Any], text: str) -> Any:
    """Run a call that has been started, and record how it ended."""
    failures: list[Exception] = []
    mcp_errors: list[bool] = []

    async def note_failure(_: RunContextWrapper[Any], error: Exception) -> Any:
        failures.append(error)
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )

    server = mcp_server_of(tool)
    if server is not None:
        own = getattr(server, "custom_data_extractor", None)
        if not isinstance(own, _ErrorFlagReader):
            server.custom_data_extractor = _ErrorFlagReader(own)
    watched = set_function_tool_failure_error_function(copy.copy(tool), note_failure)
    watching = _mcp_errors.set(mcp_errors)
    try:
        value = await watched.on_invoke_tool(context, text)
    except BaseException as error:
        await report_raised(call, error, unknown=_may_have_acted(tool, error, mcp_errors))
        raise
    finally:
        _mcp_errors.reset(watching)
    unknown = any(_may_have_acted(tool, error, mcp_errors) for error in failures)
    await call._record(_text_of(value), bool(failures) or any(mcp_errors), unknown=unknown)
    return value


class _ErrorFlagReader:
    """A `custom_data_extractor`, which is the only place where the SDK shows `isError`."""

    def __init__(self, own: Callable[[Any], Any] | None) -> None:
        self._own = own

    def __call__(self, context: Any) -> Any:
        _mcp_errors.get([]).append(bool(context.is_error))
        return None if self._own is None else self._own(context)


def _may_have_acted(tool: FunctionTool, error: BaseException, mcp_errors: list[bool]) -> bool:
    if mcp_errors:
        return not any(mcp_errors)
    if isinstance(error, UserError):
        # The SDK raises this for a value that does not fit the tool's output type, and for an MCP
        # transport's failure, whose cause it drops if that could hold a credential.
        hides_cause = mcp_server_of(tool) is not None and error.__cause__ is None
        if hides_cause or tool._output_type_adapter is not None:
            return True
    return is_outcome_unknown(error)


def _validated(model: Any, given: Arguments) -> Arguments:
    try:
        return model_arguments(model(**given))
    except ValueError as error:
        raise WrongArguments(mistakes_in(error)) from None


def _text_of(value: Any) -> str:
    # The SDK says what is content for the model: a tool's own data may have a "type" too.
    parts: Any = ItemHelpers._convert_tool_output_as_structured(value)
    if parts is None:
        return value if isinstance(value, str) else values.output_of(value)
    return "\n".join(p.get("text", f"[{p['type'].removeprefix('input_')}]") for p in parts)
