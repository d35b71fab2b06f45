"""What a client answers when a tool asks for more is judged and recorded like an argument."""

import json

import pytest
from starlette.responses import Response

from handrail import AsyncGuard, Policy
from tests.integrations.rig import REVIEWER, held
from tests.integrations.scripted_server import (
    KEYED,
    call,
    reason,
    recorder_behind,
    request,
    result,
)

ASKING = result(resultType="input_required", requestState="t")
LARGE = "has(input.amount) && input.amount > 100"


def guard_with(**rule):
    return AsyncGuard(
        Policy().amended({"reviewers": {"ann": REVIEWER.public_key}, "tools": {"pay": rule}})
    )


def answers(**fields):
    return {"q": {"action": "accept", "content": fields}}


def second_round(arguments=None, **fields):
    given = answers(**fields)
    return call("pay", arguments=arguments or {}, requestState="t", inputResponses=given)


async def approve(guard):
    (pending,) = await held(guard)
    await guard.present(REVIEWER.approve(pending))
    return pending.arguments


@pytest.mark.parametrize("after_a_first_round", [True, False])
@pytest.mark.parametrize(("amount", "arrives"), [(50, True), (5000, False)])
async def test_an_answer_is_judged_and_recorded(after_a_first_round, amount, arrives):
    guard = guard_with(deny_when=LARGE)
    async with recorder_behind(guard, *[ASKING] * after_a_first_round) as (http, got):
        if after_a_first_round:
            await http.post("/mcp", json=call("pay"))
        await http.post("/mcp", json=second_round(amount=amount))
    assert any(b"inputResponses" in body for _, body in got) == arrives
    inputs = [json.loads(entry.input) for entry in await guard.entries("s") if entry.input]
    assert {"amount": amount, "inputResponses": answers(amount=amount)} in inputs


@pytest.mark.parametrize("fields", [{"amount": 5}, {"preview": True}])
async def test_an_answer_that_nobody_asked_for_cannot_excuse_an_argument(fields):
    guard = guard_with(deny_when=f"{LARGE} && !has(input.preview)")
    async with recorder_behind(guard) as (http, got):
        refused = await http.post("/mcp", json=second_round({"amount": 5000}, **fields))
    assert (reason(refused), got) == ("tool_denied", [])


async def test_approved_answers_outlast_an_expired_token():
    guard, expired = guard_with(approve_when=LARGE), Response(status_code=401)
    async with recorder_behind(guard, ASKING, expired, hold_seconds=0) as (http, got):
        await http.post("/mcp", json=call("pay"))
        await http.post("/mcp", json=second_round(amount=500))
        await approve(guard)
        tries = [await http.post("/mcp", json=second_round(amount=500)) for _ in "ab"]
    assert (tries[0].status_code, reason(tries[1]), len(got)) == (401, "accepted", 3)


@pytest.mark.parametrize("more", [{}, {"lock": "till"}, {"max_calls": 1}])
async def test_an_answer_that_needs_approval_waits_for_it_and_runs_once(more):
    guard = guard_with(approve_when=LARGE, **more)
    async with recorder_behind(guard, ASKING, hold_seconds=0) as (http, got):
        await http.post("/mcp", json=call("pay"), headers=KEYED)
        waiting = await http.post("/mcp", json=second_round(amount=500), headers=KEYED)
        assert (reason(waiting), len(got)) == ("awaiting_approval", 1)
        assert (await approve(guard))["amount"] == 500
        await http.post("/mcp", json=second_round(amount=500), headers=KEYED)
        again = await http.post("/mcp", json=second_round(amount=500), headers=KEYED)
    assert (again.json()["result"]["_meta"]["dev.handrail/verdict"] != "allow", len(got)) == (
        True,
        2,
    )


async def test_a_model_that_starts_again_needs_neither_approval_again():
    guard = guard_with(access="approve")
    async with recorder_behind(guard, ASKING, ASKING, hold_seconds=0) as (http, got):
        for message in (call("pay"), second_round(to="bob")):
            await http.post("/mcp", json=message)
            await approve(guard)
            await http.post("/mcp", json=call("pay"))
        done = await http.post("/mcp", json=second_round(to="bob"))
    assert (reason(done), len(got)) == ("approved", 3)


async def test_a_bare_yes_or_no_needs_no_second_approval():
    guard = guard_with(access="approve")
    async with recorder_behind(guard, ASKING, hold_seconds=0) as (http, got):
        await http.post("/mcp", json=call("pay"))
        await approve(guard)
        await http.post("/mcp", json=call("pay"))
        assert (reason(await http.post("/mcp", json=second_round())), len(got)) == ("approved", 2)


async def test_the_rounds_of_one_call_count_once_and_a_raised_amount_counts():
    guard = guard_with(max_calls=2, max_total={"amount": 100})
    async with recorder_behind(guard, ASKING, result(), ASKING) as (http, got):
        await http.post("/mcp", json=call("pay", arguments={"amount": 60}))
        await http.post("/mcp", json=second_round({"amount": 60}, note="x"))
        await http.post("/mcp", json=call("pay", arguments={"amount": 5}))
        over = await http.post("/mcp", json=second_round({"amount": 5}, amount=50))
    assert (reason(over), len(got)) == ("cap_exceeded", 3)


async def test_answers_to_a_task_are_judged():
    handle = result(resultType="task", taskId="t", status="input_required")
    server = {"tasks/get": result(status="input_required")}
    async with recorder_behind(guard_with(deny_when=LARGE), handle, by_method=server) as (
        http,
        got,
    ):
        await http.post("/mcp", json=call("pay"))
        for task, amount, arrived in (("t", 5000, 1), ("unknown", 5, 1), ("t", 5, 2)):
            update = request("tasks/update", taskId=task, inputResponses=answers(amount=amount))
            await http.post("/mcp", json=update)
            assert len(got) == arrived


async def test_an_answer_on_an_older_revision_is_replaced_by_an_error_if_it_is_denied():
    question = '{"jsonrpc":"2.0","id":7,"method":"elicitation/create","params":{}}'
    stream = Response(f"id: 1\ndata: {question}\n\n", media_type="text/event-stream")
    async with recorder_behind(guard_with(deny_when=LARGE), stream) as (http, got):
        await http.post("/mcp", json=call("pay"))
        await http.post(
            "/mcp", json={"jsonrpc": "2.0", "id": 7, "result": answers(amount=500)["q"]}
        )
    assert json.loads(got[1][1]).keys() == {"jsonrpc", "id", "error"}
