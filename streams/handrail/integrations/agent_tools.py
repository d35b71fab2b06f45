"""An Agents SDK function tool, guarded at the three places where the SDK lets a host in.

1. `needs_approval` proposes the call, and pauses the run while Handrail holds it.
2. An input guardrail gives the model a refusal, which need not fit the tool's output schema.
3. The invocation takes the one right to run, so nothing that skips the first two can run the tool.
"""

import copy
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agents import (
    FunctionTool,
    ItemHelpers,
    RunContextWrapper,
    ToolApprovalItem,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from handrail.client import AsyncCall, Undecided, values
from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.integrations.calls import Recent, refusal
from handrail.integrations.steps import Held, Step, Steps, Told, report, report_raised

_NAME = "handrail"
_PAUSES_KEPT = 10_000
_GRACE_SECONDS = 1
_UNSIGNED = "it needs a reviewer's signed approval, and the SDK's own approval is not one"


class GuardedTools:
    def __init__(self, steps: Steps, session_of: Callable[[Any], str]) -> None:
        self.steps, self.session_of = steps, session_of
        self._paused: Recent[AsyncCall] = Recent(_PAUSES_KEPT)

    def guarded(self, tool: FunctionTool, agent_id: str) -> FunctionTool:
        """A copy, since one tool may serve many agents."""

        def step_of(context: RunContextWrapper[Any], call_id: str, arguments: Any) -> Step:
            return Step(
                session_id=self.session_of(context.context),
                name=call_id,
                agent_id=agent_id,
                tool=tool.qualified_name,
                arguments=arguments,
            )

        async def needs_approval(
            context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
        ) -> bool:
            step = step_of(context, call_id, arguments)
            outcome = await self.steps.ask(step, start=False)
            if isinstance(outcome, Told):
                return False
            own = tool.needs_approval
            wanted = isinstance(outcome, Held) or own
            if callable(wanted):
                answer = wanted(context, arguments, call_id)
                wanted = await answer if inspect.isawaitable(answer) else answer
            if wanted:
                call = outcome.call if isinstance(outcome, Held) else outcome
                self._paused.pop((step.session_id, call_id))
                self._paused.keep((step.session_id, call_id), call)
            return bool(wanted)

        async def decided(context: ToolContext[Any], text: str, start: bool) -> AsyncCall | Told:
            try:
                load_exact(text or "{}")
                step = step_of(context, context.tool_call_id, json.loads(text or "{}"))
            except (json.JSONDecodeError, AmbiguousJson, RecursionError) as error:
                return Told(refusal(f"its arguments cannot be read: {error}"), True)
            return await self._decided(step, start)

        async def guardrail(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
            outcome = await decided(data.context, data.context.tool_arguments, False)
            if isinstance(outcome, Told):
                return ToolGuardrailFunctionOutput.reject_content(outcome.text)
            return ToolGuardrailFunctionOutput.allow()

        async def invoke(context: ToolContext[Any], text: str) -> Any:
            call = await decided(context, text, True)
            if isinstance(call, Told):
                return call.text
            self._paused.pop((call.session_id, context.tool_call_id))
            return await _run(tool, call, context, text)

        guarded = copy.copy(tool)
        guarded.needs_approval, guarded.on_invoke_tool = needs_approval, invoke
        own_guardrails = tool.tool_input_guardrails or []
        guarded.tool_input_guardrails = [*own_guardrails, ToolInputGuardrail(guardrail, _NAME)]
        return guarded

    async def give_up_answered(self, context: RunContextWrapper[Any], items: list[Any]) -> None:
        """A paused call that the host rejected in the SDK is withdrawn from the reviewers."""
        session_id = self.session_of(context.context)
        for item in items:
            answered = item.get("type") == "function_call_output"
            if answered and (call := self._paused.pop((session_id, item.get("call_id")))):
                await call.abandon()

    async def _decided(self, step: Step, start: bool) -> AsyncCall | Told:
        outcome = await self.steps.ask(step, start=start)
        if not isinstance(outcome, Held):
            return outcome
        if not start:  # A run may be set to try guardrails before it pauses.
            return outcome.call
        # An approval may be on its way through Kafka.
        with suppress(Undecided):
            await outcome.call.wait(_GRACE_SECONDS)
        if isinstance(outcome := await self.steps.ask(step, start=True), Held):
            await outcome.call.abandon()
            return Told(refusal(_UNSIGNED), True)
        return outcome


async def is_decided(
    tool: FunctionTool, item: ToolApprovalItem, context: RunContextWrapper[Any]
) -> bool:
    """Whether the item is a call of this guarded tool that has nothing left to wait for."""
    names = [guardrail.name for guardrail in tool.tool_input_guardrails or ()]
    if tool.qualified_name != item.qualified_name or _NAME not in names:
        return False
    try:
        arguments = json.loads(item.arguments or "{}")
    except (ValueError, RecursionError):
        return True  # The SDK pauses what it cannot read, and the guardrail will refuse it.
    needs = tool.needs_approval
    return callable(needs) and not await needs(context, arguments, item.call_id or "")


async def _run(tool: FunctionTool, call: AsyncCall, context: ToolContext[Any], text: str) -> Any:
    failures: list[Exception] = []

    # The SDK turns a tool's exception into text for the model, which would pass for a result.
    async def note(_: RunContextWrapper[Any], error: Exception) -> Any:
        failures.append(error)
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )

    watched = set_function_tool_failure_error_function(copy.copy(tool), note)
    try:
        value = await watched.on_invoke_tool(context, text)
    except Exception as error:
        await report_raised(call, error)
        raise
    await report(call, _text_of(value), bool(failures))
    return value


def _text_of(value: Any) -> str:
    # The SDK says what is content for the model: a tool's own data may have a "type" too.
    parts: Any = ItemHelpers._convert_tool_output_as_structured(value)
    if parts is None:
        return value if isinstance(value, str) else values.output_of(value)
    return "\n".join(p.get("text", f"[{p['type'].removeprefix('input_')}]") for p in parts)
