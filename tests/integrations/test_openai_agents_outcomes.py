"""The Agents SDK: what a tool really gets, how it really ended, and a model's second try."""

import asyncio

import pytest
from agents import Agent, RunConfig, Runner, RunState, function_tool
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ScriptedModel, assistant_message
from mcp.server.mcpserver import MCPServer

from handrail import AsyncGuard, Policy, Refused
from handrail.errors import HandrailError
from handrail.integrations.openai_agents import protect
from tests.integrations.rig import REVIEWER, served, story
from tests.integrations.test_openai_agents import (
    CONTEXT,
    DONE,
    DRIFT,
    PROMPT,
    call,
    resumed,
    run,
    told,
)

RIGHT = "The budget is $5,000."
POLICY = Policy(f"""
reviewers.ann = "{REVIEWER.public_key}"
handoffs.retries = 2
[tools.credit]
grounded = ["amount"]
[tools.pay]
side_effect = true
access = "allow"
approve_when = "has(input.amount) && input.amount > 100"
deny_when = "has(input.force) && input.force == true"
""")
KEYS = {"pay": "one"}
UNPAID = [assistant_message("I could not confirm the payment.")]


@pytest.fixture
async def guard():
    async with AsyncGuard(POLICY) as guard:
        await guard.session("s").source(PROMPT)
        yield guard


def paying_twice():
    return ScriptedModel([[call("pay", call_id="1")], [call("pay", call_id="2")], UNPAID])


@pytest.mark.parametrize("over_mcp", [False, True])
@pytest.mark.parametrize("arguments", [{}, {"amount": "500", "force": "no"}])
async def test_the_reviewer_signs_what_the_tool_gets(guard, arguments, over_mcp):
    def pay(amount: int = 500, force: bool = False, note: str | None = None) -> str:
        ran.append({"amount": amount, "force": force})
        return "Paid."

    shop, ran = MCPServer("shop"), []
    shop.tool()(pay)
    turn = [call("pay", arguments), call("pay", {"amount": 1, "force": "true"})]
    async with (
        served(shop.streamable_http_app()) as url,
        MCPServerStreamableHttp({"url": url}) as server,
    ):
        tools = {"mcp_servers": [server]} if over_mcp else {"tools": [function_tool(pay)]}
        agent = Agent("clerk", model=ScriptedModel([turn, DONE]), **tools)
        protect(agent, guard)
        paused = await run(agent)
        (held,) = (await guard.pending()).calls
        await guard.present(REVIEWER.approve(held))
        await resumed(agent, paused.to_state())
    assert ran == [held.arguments] == [{"amount": 500, "force": False}]


async def test_an_mcp_error_is_an_error_and_the_hosts_own_extractor_still_runs(guard):
    shop, ran, seen = MCPServer("shop"), [], []

    @shop.tool()
    def pay() -> str:
        ran.append(1)
        raise ValueError("declined")

    def extractor(context):
        seen.append(context.is_error)

    async with (
        served(shop.streamable_http_app()) as url,
        MCPServerStreamableHttp({"url": url}, custom_data_extractor=extractor) as server,
    ):
        agent = Agent("clerk", model=paying_twice(), mcp_servers=[server])
        protect(agent, guard, idempotency_keys=KEYS)
        await run(agent)
        server.max_retry_attempts = 1
        with pytest.raises(HandrailError, match="could run twice"):
            await run(agent)
    results = [
        e.header.is_error for e in await guard.entries("s") if e.header.type == "tool_result"
    ]
    assert (ran, results, seen) == ([1, 1], [True, True], [True, True])


async def test_an_mcp_call_that_times_out_is_not_sent_again(guard):
    shop, ran = MCPServer("shop"), []

    @shop.tool()
    async def pay() -> str:
        ran.append(1)
        await asyncio.Event().wait()

    async with (
        served(shop.streamable_http_app()) as url,
        MCPServerStreamableHttp({"url": url}, cache_tools_list=True) as server,
    ):
        await server.list_tools()
        call_tool = server.session.call_tool
        server.session.call_tool = lambda *given, **named: call_tool(
            *given, **named | {"read_timeout_seconds": 0.2}
        )
        agent = Agent("clerk", model=paying_twice(), mcp_servers=[server])
        protect(agent, guard, idempotency_keys=KEYS)
        assert "in_doubt" in told(await run(agent))[1] and len(ran) <= 1


@pytest.mark.parametrize("cut_off", [False, True])
async def test_a_tool_that_pays_and_times_out_pays_once(guard, cut_off):
    ran = []

    @function_tool(timeout=0.3 if cut_off else None)
    async def pay() -> str:
        ran.append(1)
        if cut_off:
            await asyncio.Event().wait()
        raise TimeoutError

    agent = Agent("clerk", model=paying_twice(), tools=[pay])
    protect(agent, guard, idempotency_keys=KEYS)
    assert "in_doubt" in told(await run(agent))[1] and ran == [1]


@pytest.mark.parametrize("way", ["run", "streamed", "configured"])
async def test_the_model_is_given_the_findings_and_its_correction_is_the_output(guard, way):
    model = ScriptedModel([[assistant_message(DRIFT), call("pay")], [assistant_message(RIGHT)]])
    pay = function_tool(lambda: pytest.fail("it ran"), name_override="pay")
    agent = Agent("writer", model=None if way == "configured" else model, tools=[pay])
    protect(agent, guard)
    options = {
        "context": CONTEXT,
        "run_config": RunConfig(model=model if way == "configured" else None),
    }
    if way == "streamed":
        result = Runner.run_streamed(agent, PROMPT, **options)
        [_ async for _ in result.stream_events()]
    else:
        result = await Runner.run(agent, PROMPT, **options)
    assert result.final_output == RIGHT and "50,000" not in str(result.to_input_list())
    *_, unrun, feedback = model.calls[1].input
    assert unrun["type"] == "function_call_output" and "$5k" in feedback["content"]
    assert story(await guard.entries("s")) == ["source allow", "handoff block", "handoff allow"]
    assert result.context_wrapper.usage.requests == 2


async def test_a_model_that_goes_on_drifting_is_frozen_and_other_agents_are_left_alone(guard):
    agent = Agent("writer", model=ScriptedModel([[assistant_message(DRIFT)]] * 3))
    protect(agent, guard)
    with pytest.raises(Refused) as caught:
        await run(agent)
    assert caught.value.decision.verdict == "freeze"
    free = Agent("free", model=ScriptedModel([[assistant_message(DRIFT)]]))
    assert (await run(free)).final_output == DRIFT


async def test_an_untrusted_prompt_may_be_quoted_and_grounds_no_argument(guard):
    credit = function_tool(
        lambda amount: pytest.fail("it ran"), name_override="credit", strict_mode=False
    )
    turn = [assistant_message("You say it was $900."), call("credit", {"amount": 900})]
    agent = Agent("clerk", model=ScriptedModel([turn, DONE]), tools=[credit])
    protect(agent, guard, untrusted_prompts=True)
    assert "ungrounded" in told(await Runner.run(agent, "It was $900.", context=CONTEXT))[0]
    sources = [e.trusted for e in await guard.entries("s") if e.header.type == "source"]
    assert sources == [True, False]


async def test_a_call_id_that_a_later_run_uses_again_is_a_new_call_even_after_a_resume(guard):
    ran = []

    def agent_saying(*script):
        pay = function_tool(
            lambda amount: ran.append(amount) or f"Payment {len(ran)}.",
            name_override="pay",
            strict_mode=False,
        )
        agent = Agent("clerk", model=ScriptedModel(script), tools=[pay])
        protect(agent, guard)
        return agent

    for number in (1, 2):
        saved = (await run(agent_saying([call("pay", {"amount": 200}, "call_0")]))).to_state()
        await guard.present(REVIEWER.approve((await guard.pending()).calls[0]))
        for _ in "ab":
            agent = agent_saying(DONE)
            state = await RunState.from_string(agent, saved.to_string())
            assert told(await resumed(agent, state)) == [f"Payment {number}."]
    assert ran == [200, 200]
