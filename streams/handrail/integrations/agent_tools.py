"""An Agents SDK function tool, guarded at the three places where the SDK lets a host in.

1. `needs_approval` proposes the call, and pauses the run while Handrail holds it.
2. An input guardrail gives the model a refusal, which need not fit the tool's output schema.
3. The invocation takes the one right to run, so nothing that skips the first two can run the tool.
"""

import copy
import inspect
import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolApprovalItem,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.tool_context import ToolContext
from cachetools import LRUCache

from handrail.client import AsyncCall, Undecided
from handrail.client.reviewer import canonical_input
from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations import agent_invocation
from handrail.integrations.adapter_guard import (
    AdapterGuard,
    AllowedCall,
    HeldCall,
    ModelCall,
    ToolReply,
)
from handrail.integrations.calls import refusal

_NAME = "handrail"
_CALLS_KEPT = 10_000
_GRACE_SECONDS = 1
_UNSIGNED = "it needs a reviewer's signed approval, and the SDK's own approval is not one"
_RESENT = (
    "it has an idempotency key, but its MCP server has max_retry_attempts, so it could run twice"
)


class GuardedTools:
    def __init__(self, guard: AdapterGuard, session_of: Callable[[Any], str]) -> None:
        self.guard, self.session_of = guard, session_of
        self._paused: LRUCache[tuple[str, str], AsyncCall] = LRUCache(_CALLS_KEPT)
        self._made_after: LRUCache[tuple[str, str], int] = LRUCache(_CALLS_KEPT)
        self._lock = threading.Lock()

    def guarded(self, tool: FunctionTool, agent_id: str) -> FunctionTool:
        """A copy, since one tool may serve many agents."""
        resolve, validates_itself = agent_invocation.resolver_for(tool)
        server = agent_invocation.mcp_server_of(tool)
        if getattr(server, "max_retry_attempts", 0) and self.guard.has_key(tool.qualified_name):
            raise HandrailError(f"{quoted(tool.qualified_name)} cannot be guarded: {_RESENT}")

        def asked_in(context: RunContextWrapper[Any], call_id: str, arguments: Any) -> ModelCall:
            session_id = self.session_of(context.context)
            with self._lock:
                made_after = self._made_after.get((session_id, call_id))
            return ModelCall(
                session_id=session_id,
                name=call_id,
                agent_id=agent_id,
                tool=tool.qualified_name,
                arguments=arguments,
                resolve=resolve,
                validates_itself=validates_itself,
                made_after=made_after,
            )

        async def needs_approval(
            context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
        ) -> bool:
            asked = asked_in(context, call_id, arguments)
            outcome = await self.guard.ask(asked, start=False)
            if isinstance(outcome, ToolReply):
                return False
            wanted = isinstance(outcome, HeldCall) or tool.needs_approval
            if callable(wanted):
                answer = wanted(context, outcome.call.input, call_id)
                wanted = await answer if inspect.isawaitable(answer) else answer
            if wanted:
                with self._lock:
                    self._paused[asked.session_id, call_id] = outcome.call
            return bool(wanted)

        async def decided(
            context: ToolContext[Any], text: str, start: bool
        ) -> AllowedCall | HeldCall | ToolReply:
            try:
                load_exact(text or "{}")
                asked = asked_in(context, context.tool_call_id, json.loads(text or "{}"))
            except (json.JSONDecodeError, AmbiguousJson, RecursionError) as error:
                return ToolReply(refusal(f"its arguments cannot be read: {error}"), True)
            outcome = await self.guard.ask(asked, start=start)
            # A run may be set to try guardrails before it pauses, so only a start needs an answer.
            if start and isinstance(outcome, HeldCall):
                # An approval may be on its way through Kafka.
                with suppress(Undecided):
                    await outcome.call.wait(_GRACE_SECONDS)
                outcome = await self.guard.ask(asked, start=True)
            return outcome

        async def guardrail(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
            outcome = await decided(data.context, data.context.tool_arguments, False)
            if isinstance(outcome, ToolReply):
                return ToolGuardrailFunctionOutput.reject_content(outcome.text)
            return ToolGuardrailFunctionOutput.allow()

        async def invoke(context: ToolContext[Any], text: str) -> Any:
            outcome = await decided(context, text, True)
            if isinstance(outcome, ToolReply):
                return outcome.text
            self._unpause(outcome.call.session_id, context.tool_call_id)
            if isinstance(outcome, HeldCall):
                await outcome.call.abandon()
                return refusal(_UNSIGNED)
            given = canonical_input(outcome.arguments)
            if given != canonical_input(json.loads(text or "{}")):
                text = given
            return await agent_invocation.invoke(tool, outcome.call, context, text)

        guarded = copy.copy(tool)
        guarded.needs_approval, guarded.on_invoke_tool = needs_approval, invoke
        own_guardrails = tool.tool_input_guardrails or []
        guarded.tool_input_guardrails = [*own_guardrails, ToolInputGuardrail(guardrail, _NAME)]
        return guarded

    async def note_new_calls(self, context: RunContextWrapper[Any], output: Sequence[Any]) -> None:
        """Some providers number their calls afresh in each run, so an ID may have been seen."""
        session_id = self.session_of(context.context)
        if call_ids := [item.call_id for item in output if item.type == "function_call"]:
            seq = await self.guard.latest_seq(session_id)
            with self._lock:
                self._made_after.update({(session_id, call_id): seq for call_id in call_ids})

    async def give_up_answered(self, context: RunContextWrapper[Any], items: list[Any]) -> None:
        """A paused call that the host rejected in the SDK is withdrawn from the reviewers."""
        session_id = self.session_of(context.context)
        for item in items:
            answered = item.get("type") == "function_call_output"
            if answered and (call := self._unpause(session_id, item.get("call_id"))):
                await call.abandon()

    def _unpause(self, session_id: str, call_id: str) -> AsyncCall | None:
        with self._lock:
            return self._paused.pop((session_id, call_id), None)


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
