"""One node, model call or tool call inside a running LangGraph graph.

Each check is written once, as a coroutine. Under `invoke` it never suspends, and `finish` runs it.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from handrail.client.values import output_of
from handrail.core.tokens import InvalidToken
from handrail.errors import HandrailError
from handrail.integrations import graph_state
from handrail.integrations.adapter_guard import (
    AdapterGuard,
    HeldCall,
    ModelCall,
    ToolReply,
    refused_handoff,
    report_raised,
)
from handrail.integrations.graph_repair import NodeRetries, correction
from handrail.integrations.graph_state import StateBefore
from handrail.integrations.graph_tools import WatchedTool, resolved_arguments, validates_itself

Handler = Callable[[Any], Awaitable[Any]]


def awaitable(function: Callable[[Any], Any]) -> Handler:
    async def call(given: Any) -> Any:
        return function(given)

    return call


async def check_node(
    guard: AdapterGuard, agent_id: str | None, key: str, state: Any, node: Handler
) -> Any:
    config = get_config()
    agent_id = agent_id or str(config["metadata"]["langgraph_node"])
    session_id, before = _session_of(config), StateBefore(state, key)
    await guard.record_prompts(session_id, graph_state.prompts_in(before.messages))
    retries = NodeRetries(before)
    for tries in count(1):
        try:
            update, for_parent = await node(state), False
        except ParentCommand as jump:
            update, for_parent = jump.args[0], True
        update = retries.cleaned(update)
        texts = before.new_texts(update)
        decision = await guard.hand_off(session_id, agent_id, texts, tries)
        if decision is None:
            break
        if not retries.possible:
            raise refused_handoff(agent_id, decision)
        state = retries.next_state(update, texts, decision)
    if for_parent:
        raise ParentCommand(update)
    return update


async def check_model_call(guard: AdapterGuard, request: Any, handler: Handler) -> Any:
    config = get_config()
    agent_id, session_id = (
        str(config["metadata"].get("lc_agent_name", "agent")),
        _session_of(config),
    )
    await guard.record_prompts(session_id, graph_state.prompts_in(request.state["messages"]))
    for tries in count(1):
        response = await handler(request)
        texts = StateBefore([], "messages").new_texts(response.result)
        if response.structured_response is not None:
            texts.append(output_of(response.structured_response))
        decision = await guard.hand_off(session_id, agent_id, texts, tries)
        if decision is None:
            break
        request = request.override(messages=[*request.messages, *correction(texts, decision)])
    return response


async def check_tool_call(
    guard: AdapterGuard, key: str, request: ToolCallRequest, execute: Handler
) -> Any:
    asked, call_id = _model_call_of(request, key), request.tool_call["id"]
    while isinstance(outcome := await guard.ask(asked, start=True), HeldCall):
        answer = interrupt(_question(asked, outcome))
        # Only a signed token counts. Any other answer just makes the call look again.
        if isinstance(answer, str):
            with suppress(InvalidToken):
                await guard.present(answer)
    if isinstance(outcome, ToolReply):
        status = "error" if outcome.is_error else "success"
        return ToolMessage(outcome.text, name=asked.tool, tool_call_id=call_id, status=status)
    call, watched = outcome.call, WatchedTool(request, outcome.arguments)
    try:
        result = await execute(watched.request)
    except ParentCommand as jump:
        await call._record(*graph_state.output_in(jump.args[0], call_id))
        raise
    except BaseException as error:
        await report_raised(call, error, unknown=watched.returned or watched.outcome_unknown)
        raise
    output, is_error = graph_state.output_in(result, call_id)
    # The tool's code may have returned, and LangChain then refused the shape of its value.
    spoiled = is_error and watched.returned and not watched.reported_error
    await call._record(output, is_error, unknown=spoiled or watched.outcome_unknown)
    return result


def _model_call_of(request: ToolCallRequest, key: str) -> ModelCall:
    call, config = request.tool_call, request.runtime.config
    turn = graph_state.turn_of(request.state, key, call["id"])
    # Some models number their calls afresh in each turn, so the call's own ID is not enough.
    place = (turn and turn.id) or config["configurable"]["checkpoint_ns"]
    return ModelCall(
        session_id=_session_of(config),
        name=f"{place}/{call['id']}",
        agent_id=(turn and turn.name) or "agent",
        tool=call["name"],
        arguments=call["args"],
        resolve=partial(resolved_arguments, request, key),
        validates_itself=validates_itself(request.tool),
    )


def _question(asked: ModelCall, held: HeldCall) -> dict[str, Any]:
    decision = held.call.decision
    return {
        "session_id": asked.session_id,
        "call_id": held.call.id,
        "tool": asked.tool,
        "input": held.call.input,
        "message": decision.message,
        "expires_at": decision.expires_at,
    }


def _session_of(config: RunnableConfig) -> str:
    named = config.get("configurable", {})
    session_id = named.get("handrail_session") or named.get("thread_id")
    if session_id is None:
        raise HandrailError('give the run a session: config={"configurable": {"thread_id": ...}}')
    return str(session_id)
