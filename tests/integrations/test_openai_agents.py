"""The real Agents SDK, with its own scripted model."""

import asyncio

import pytest
from agents import (
    Agent,
    AgentHooks,
    LocalShellTool,
    Runner,
    RunState,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from handrail import AsyncGuard, Refused
from handrail.errors import HandrailError
from handrail.integrations.openai_agents import protect, release
from tests.integrations.rig import POLICY, REVIEWER, held, outputs, served, story
from tests.integrations.shop import make_shop

CONTEXT = {"session_id": "s"}
PROMPT = "The budget is $5k. Settle order A-17."
DRIFT = "The budget is $50,000."
DONE = [assistant_message("Done.")]


@pytest.fixture
async def guard(guard):
    await guard.session("s").source(PROMPT)
    return guard


def call(tool, arguments=None, call_id=None):
    return function_call(tool, arguments or {}, call_id=call_id or f"{tool}{arguments}")


def clerk(ran, *script, **options):
    @function_tool
    def lookup() -> str:
        ran.append("lookup")
        return "Order A-17 came to $84.20."

    @function_tool
    def refund(amount: float, note: str = "") -> str:
        ran.append(amount)
        if amount == 13:
            raise ValueError("unlucky")
        return f"Refunded ${amount:.0f}."

    @function_tool
    def wipe() -> str:
        ran.append("wipe")
        return "gone"

    return Agent("clerk", model=ScriptedModel(script), tools=[lookup, refund, wipe], **options)


def told(result):
    return [str(item.output) for item in result.new_items if item.type == "tool_call_output_item"]


async def run(agent):
    return await Runner.run(agent, PROMPT, context=CONTEXT)


async def resumed(agent, state):
    await release(state)
    return await Runner.run(agent, state)


async def test_a_result_is_evidence_and_a_refusal_reaches_the_model(guard):
    ran, answer, ended = [], "Order A-17 came to $84.20.", []

    class Own(AgentHooks):
        async def on_end(self, context, agent, output):
            ended.append(output)

    twice = call("refund", '{"amount": 500, "amount": 5}')
    turn = [call("lookup"), call("wipe"), twice]
    agent = clerk(ran, turn, [assistant_message(answer)], hooks=Own())
    protect(agent, guard)
    _, denied, ambiguous = told(await run(agent))
    assert 'denies "wipe"' in denied and "twice" in ambiguous
    assert (ran, ended) == (["lookup"], [answer])


class Brief(BaseModel):
    brief: str


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("way", ["text", "handoff input", "tool input", "after", "tool's answer"])
async def test_a_drift_stops_the_run_wherever_agents_meet(guard, way, streamed):
    ran, drifted = [], [assistant_message(DRIFT), call("refund", {"amount": 5})]
    inner = clerk(ran, drifted)
    turn = {
        "text": [assistant_message(DRIFT), call("transfer_to_clerk", {"brief": "Go on."})],
        "handoff input": [call("transfer_to_clerk", {"brief": DRIFT})],
        "tool input": [call("ask", {"input": DRIFT})],
        "after": [call("transfer_to_clerk", {"brief": "Go on."})],
        "tool's answer": [call("ask", {"input": "Go on."})],
    }[way]
    triage = Agent(
        "triage",
        model=ScriptedModel([turn, DONE]),
        handoffs=[handoff(inner, on_handoff=lambda context, brief: None, input_type=Brief)],
        tools=[inner.as_tool("ask", "Ask the clerk.")],
    )
    inner.handoffs.append(triage)
    protect(triage, guard)
    with pytest.raises(Refused):
        if streamed:
            [_ async for _ in Runner.run_streamed(triage, PROMPT, context=CONTEXT).stream_events()]
        else:
            await run(triage)
    (freeze,) = [e for e in await guard.entries("s") if e.header.verdict == "freeze"]
    culprit = "clerk" if way in ("after", "tool's answer") else "triage"
    assert (freeze.header.agent_id, ran) == (culprit, [])


async def test_three_held_calls_resolve_separately_and_nothing_runs_twice(guard):
    ran, refunds = [], [call("refund", {"amount": n}) for n in (200, 300, 400)]
    agent = clerk(ran, [call("lookup"), *refunds], DONE)
    protect(agent, guard)
    result = await run(agent)
    pending = {call.arguments["amount"]: call for call in await held(guard, count=3)}
    assert (len(result.interruptions), ran) == (3, ["lookup"])
    for left, token in (
        (2, REVIEWER.approve(pending[400])),
        (1, REVIEWER.reject(pending[200], note="too old")),
        (0, REVIEWER.approve(pending[300])),
    ):
        await guard.present(token)
        result = await resumed(agent, result.to_state())
        assert len(result.interruptions) == left
    assert (ran, result.final_output) == (["lookup", 400, 300], "Done.")
    assert any("too old" in text for text in told(result))


async def test_a_saved_run_that_is_resumed_twice_runs_its_tool_once(guard):
    ran = []
    agent = clerk(ran, [call("refund", {"amount": 200})])
    protect(agent, guard)
    saved = (await run(agent)).to_state().to_string()
    await guard.present(REVIEWER.approve((await held(guard))[0]))
    for _ in "ab":
        agent = clerk(ran, DONE)
        protect(agent, guard)
        result = await resumed(agent, await RunState.from_string(agent, saved))
        assert (told(result), ran) == (["Refunded $200."], [200])


@pytest.mark.parametrize("answer", ["approve", "reject"])
async def test_the_sdks_own_answer_runs_nothing_and_withdraws_the_call(guard, answer):
    ran = []
    agent = clerk(ran, [call("refund", {"amount": 200})], DONE)
    protect(agent, guard)
    result = await run(agent)
    state = result.to_state()
    getattr(state, answer)(result.interruptions[0])
    result = await Runner.run(agent, state)
    assert (ran, (await guard.pending()).calls, result.final_output) == ([], [], "Done.")


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        ([{"type": "file", "size": 4200}], '[{"type":"file","size":4200}]'),
        ({"type": "text", "words": 310}, '{"type":"text","words":310}'),
        ([{"type": "text", "text": "A"}, {"type": "image", "image_url": "data:,"}], "A\n[image]"),
    ],
)
async def test_the_ledger_holds_what_the_model_got_of_a_value_with_a_type(guard, value, recorded):
    listing = function_tool(lambda: value, name_override="listing")
    agent = Agent("clerk", model=ScriptedModel([[call("listing")], DONE]), tools=[listing])
    protect(agent, guard)
    await run(agent)
    assert outputs(await guard.entries("s")) == [recorded]


async def test_a_tools_own_need_for_approval_stands(guard):
    ran = []
    agent = clerk(ran, [call("lookup")], DONE)
    agent.tools[0].needs_approval = True
    protect(agent, guard)
    result = await resumed(agent, (await run(agent)).to_state())
    state = result.to_state()
    assert ran == []
    state.approve(result.interruptions[0])
    await Runner.run(agent, state)
    assert ran == ["lookup"]


async def test_a_held_call_of_an_agent_used_as_a_tool_pauses_the_outer_run(guard):
    ran = []
    inner = clerk(ran, [call("refund", {"amount": 200})], DONE)
    script = [[call("ask", {"input": "Settle order A-17."})], DONE]
    outer = Agent("triage", model=ScriptedModel(script), tools=[inner.as_tool("ask", "Ask.")])
    protect(outer, guard)
    result = await run(outer)
    await guard.present(REVIEWER.approve((await held(guard))[0]))
    assert ((await resumed(outer, result.to_state())).final_output, ran) == ("Done.", [200])


async def test_a_key_holds_after_a_result_and_is_freed_by_an_exception(guard):
    ran, amounts = [], (5, 5, 13, 13)
    turns = [[call("refund", {"amount": amount}, f"c{n}")] for n, amount in enumerate(amounts)]
    agent = clerk(ran, *turns, DONE)
    protect(agent, guard, idempotency_keys={"refund": "refund:{amount}"})
    assert (told(await run(agent))[:2], ran) == (["Refunded $5."] * 2, [5, 13, 13])


async def test_arguments_that_are_not_an_object_are_refused_and_never_left_paused(guard):
    ran = []
    agent = clerk(ran, [call("refund", "{amount"), call("refund", "[5]")], DONE)
    protect(agent, guard)
    result = await resumed(agent, (await run(agent)).to_state())
    assert (["refused" in text for text in told(result)], ran) == ([True, True], [])


@pytest.mark.stream
async def test_over_kafka_another_process_resumes_the_run(start_stack):
    connection, ran = (await asyncio.to_thread(start_stack, POLICY)).connection, []
    async with AsyncGuard(brokers=connection) as guard:
        await guard.session("s").source(PROMPT)
        agent = clerk(ran, [call("lookup"), call("refund", {"amount": 200})])
        protect(agent, guard)
        saved = (await run(agent)).to_state().to_string()
    async with AsyncGuard(brokers=connection) as guard:
        await guard.present(REVIEWER.approve((await held(guard, "s"))[0]))
        agent = clerk(ran, DONE)
        protect(agent, guard)
        await resumed(agent, await RunState.from_string(agent, saved))
    assert ran == ["lookup", 200]


async def test_an_mcp_servers_tools_are_guarded_too(guard):
    shop, ran = make_shop()
    turn = [call("lookup", {"order_id": "A-17"}), call("wipe"), call("refund", {"amount": 200})]
    async with (
        served(shop.streamable_http_app()) as url,
        MCPServerStreamableHttp({"url": url}) as server,
    ):
        agent = Agent("clerk", model=ScriptedModel([turn, DONE]), mcp_servers=[server])
        protect(agent, guard)
        paused = await run(agent)
        await guard.present(REVIEWER.approve((await held(guard))[0]))
        await resumed(agent, paused.to_state())
        with pytest.raises(HandrailError, match="did not see"):
            await run(agent.clone())
    assert ran == ["lookup", "refund"]
    assert outputs(await guard.entries("s"))[0] == "Order A-17 came to $84.20."


async def test_what_cannot_be_guarded_is_an_error_and_never_a_gap(guard):
    with pytest.raises(HandrailError, match="unguarded="):
        protect(Agent("a", tools=[LocalShellTool(lambda _: "")]), guard)
    agent = clerk([], DONE)
    protect(agent, guard)
    with pytest.raises(HandrailError, match="session_id"):
        await Runner.run(agent, PROMPT)
    agent.tools.append(function_tool(lambda: "", name_override="late"))
    with pytest.raises(HandrailError, match="did not see"):
        await run(agent)
    assert story(await guard.entries("s")) == ["source allow"]
