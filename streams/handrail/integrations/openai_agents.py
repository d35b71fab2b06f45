"""Guards the OpenAI Agents SDK's handoffs and tools. Needs the extra `openai-agents`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from agents import (
    Agent,
    AgentHooks,
    CodeInterpreterTool,
    FileSearchTool,
    FunctionTool,
    Handoff,
    ImageGenerationTool,
    ItemHelpers,
    ModelResponse,
    RunContextWrapper,
    RunState,
    Tool,
    ToolSearchTool,
    WebSearchTool,
)

from handrail.client import AsyncGuard, Guard
from handrail.client.tools import KeyRule
from handrail.core.decisions import Decision
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations import agent_repair
from handrail.integrations.adapter_guard import AdapterGuard, refused_handoff
from handrail.integrations.agent_tools import GuardedTools, is_decided

__all__ = ["protect", "release"]

# These run at the model's provider, out of any guard's reach, and change nothing of the host's.
_HOSTED = (CodeInterpreterTool, FileSearchTool, ImageGenerationTool, ToolSearchTool, WebSearchTool)


def protect(
    agents: Agent[Any] | Sequence[Agent[Any]],
    guard: Guard | AsyncGuard,
    *,
    session_id: Callable[[Any], str] | None = None,
    idempotency_keys: Mapping[str, KeyRule] | None = None,
    unguarded: Collection[str] = (),
    untrusted_prompts: bool = False,
) -> None:
    """Guard the agents, in place, and every agent that they hand off to or use as a tool.

    `session_id` takes a run's context and gives its session. By default that is the context's
    `session_id`. `unguarded` names tools that are to run without a check. With
    `untrusted_prompts`, each user's turn is declared as an untrusted source.
    """
    awaiting = guard.as_async() if isinstance(guard, Guard) else guard
    adapted = AdapterGuard(awaiting, idempotency_keys, untrusted_prompts)
    tools = GuardedTools(adapted, session_id or _session_in)
    team = list(_team_of([agents] if isinstance(agents, Agent) else agents, set()))
    for member in team:
        if isinstance(member.hooks, _Hooks):
            raise HandrailError(f"the agent {quoted(member.name)} is protected already")
        for tool in member.tools:
            if not (isinstance(tool, (FunctionTool, *_HOSTED)) or tool.name in unguarded):
                raise HandrailError(
                    f"{quoted(member.name)} has the {type(tool).__name__} {quoted(tool.name)}, "
                    "and only function tools can be guarded; to keep it, name it in unguarded="
                )
    for member in team:
        _protect_one(member, tools, unguarded)
    if adapted.may_repair:
        agent_repair.install(_repairing_check_for)


async def release(state: RunState[Any, Any]) -> None:
    """Let a paused run go on with each call that reviewers have decided. The rest stay paused."""
    context = state._context
    assert context is not None
    for item in state.get_interruptions():
        if context.is_tool_approved(item.qualified_name or "", item.call_id or "") is not None:
            continue
        for tool in await item.agent.get_all_tools(context):
            # A rejected call is let through too, so that the model gets the reviewer's note.
            if isinstance(tool, FunctionTool) and await is_decided(tool, item, context):
                state.approve(item)


def _protect_one(agent: Agent[Any], tools: GuardedTools, unguarded: Collection[str]) -> None:
    def guarded(tool: Tool) -> Tool:
        if isinstance(tool, FunctionTool) and not (_agent_in(tool) or tool.name in unguarded):
            return tools.guarded(tool, agent.name)
        return tool

    async def get_mcp_tools(context: RunContextWrapper[Any]) -> list[Tool]:
        return list(map(guarded, await listed(context)))

    listed = agent.get_mcp_tools
    agent.get_mcp_tools = get_mcp_tools  # type: ignore[method-assign,assignment]
    agent.tools = list(map(guarded, agent.tools))
    agent.hooks = _Hooks(agent, tools)


class _Hooks(AgentHooks[Any]):
    """Checks what a model says before the SDK acts on it, and keeps the agent's own hooks."""

    def __init__(self, agent: Agent[Any], tools: GuardedTools) -> None:
        self._own: AgentHooks[Any] = agent.hooks or AgentHooks()
        self.tools, self._protected = tools, _powers_of(agent)
        for name in ("on_start", "on_end", "on_handoff", "on_tool_start", "on_tool_end"):
            setattr(self, name, getattr(self._own, name))

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[Any],
    ) -> None:
        known = set(map(id, self._protected))
        bare_servers = agent.mcp_servers and "get_mcp_tools" not in vars(agent)
        if bare_servers or not known.issuperset(map(id, _powers_of(agent))):
            raise HandrailError(
                f"{quoted(agent.name)} has tools or handoffs that protect() did not see; "
                "call it when the agents are complete"
            )
        await self.tools.give_up_answered(context, input_items)
        session_id = self.tools.session_of(context.context)
        await self.tools.guard.record_prompts(session_id, _prompts_in(input_items))
        if model := agent_repair.current_model.get():
            model.context = context
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        model = agent_repair.current_model.get()
        if model and model.context is context and model.checked:
            model.checked = False
            if model.error:
                raise model.error
        elif decision := await self.check(agent, context, response.output, 1):
            raise refused_handoff(agent.name, decision)
        await self.tools.note_new_calls(context, response.output)
        await self._own.on_llm_end(context, agent, response)

    async def check(
        self, agent: Agent[Any], context: RunContextWrapper[Any], output: Sequence[Any], tries: int
    ) -> Decision | None:
        to_agents = {each.tool_name for each in agent.handoffs if isinstance(each, Handoff)}
        to_agents |= {tool.name for tool in agent.tools if _agent_in(tool)}
        texts = []
        for item in output:
            if item.type == "function_call":
                text = item.arguments if item.name in to_agents else ""
            else:
                text = ItemHelpers.extract_text(item) or ""
            if text.strip("{} \t\r\n"):
                texts.append(text)
        session_id = self.tools.session_of(context.context)
        return await self.tools.guard.hand_off(session_id, agent.name, texts, tries)


def _repairing_check_for(agent: Agent[Any]) -> agent_repair.Check | None:
    hooks = agent.hooks
    if isinstance(hooks, _Hooks) and hooks.tools.guard.may_repair:
        return partial(hooks.check, agent)
    return None


def _prompts_in(items: list[Any]) -> Iterator[str]:
    for item in items:
        if item.get("role") == "user":
            content = item.get("content") or ""
            parts = [{"text": content}] if isinstance(content, str) else content
            yield "\n".join(part["text"] for part in parts if "text" in part)


def _powers_of(agent: Agent[Any]) -> list[object]:
    return [*agent.tools, *agent.handoffs]


def _team_of(agents: Sequence[Agent[Any]], seen: set[int]) -> Iterator[Agent[Any]]:
    for agent in agents:
        if id(agent) not in seen:
            seen.add(id(agent))
            yield agent
            yield from _team_of(list(map(_target_of, agent.handoffs)), seen)
            yield from _team_of(list(filter(None, map(_agent_in, agent.tools))), seen)


def _target_of(handoff: Agent[Any] | Handoff[Any, Any]) -> Agent[Any]:
    if isinstance(handoff, Agent):
        return handoff
    target = handoff._agent_ref and handoff._agent_ref()
    if not isinstance(target, Agent):
        raise HandrailError("a Handoff that was built by hand hides its agent; use handoff(agent)")
    return target


def _agent_in(tool: Tool) -> Agent[Any] | None:
    """An agent that is used as a tool is handed off to, since its answer is not evidence."""
    return tool._agent_instance if isinstance(tool, FunctionTool) else None


def _session_in(context: Any) -> str:
    named = getattr(context, "session_id", None)
    named = context.get("session_id") if isinstance(context, Mapping) else named
    if not isinstance(named, str):
        raise HandrailError('give the run a session: context={"session_id": ...}')
    return named
