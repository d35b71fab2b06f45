"""How a call ends decides what becomes of its key: tasks, time-outs and new credentials."""

import base64
import json

import pytest
from starlette.responses import JSONResponse, Response

from handrail import AsyncGuard
from tests.integrations.rig import POLICY, REVIEWER, held, outputs, until
from tests.integrations.scripted_server import (
    KEYED,
    call,
    error,
    reason,
    recorder_behind,
    request,
    result,
    text,
)


async def hang_up(_scope, _receive, send):
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"9")]}
    )


ENDINGS = {
    "refused": (Response(status_code=401), "accepted"),
    "throttled": (Response(status_code=429), "accepted"),
    "error": (error(-32602), "accepted"),
    "server's own error": (error(-32000, "Out of stock"), "accepted"),
    "session not found": (error(-32001, "Session not found", 404), "accepted"),
    "tool error": (result(isError=True, content=text("Out of stock")), "accepted"),
    "408": (Response(status_code=408), "in_doubt"),
    "408 with an error": (error(-32603, status=408), "in_doubt"),
    "time-out": (error(-32001, "Request timed out"), "in_doubt"),
    "connection closed": (error(-32000, "Connection closed"), "in_doubt"),
    "wrapped": (result(isError=True, content=text("MCP error -32001: timed out")), "in_doubt"),
    "gateway": (JSONResponse({"error": "the gateway timed out"}, 504), "in_doubt"),
    "see other": (Response(None, 303, {"location": "/done"}), "in_doubt"),
    "garbled": (Response("<html>", 200), "in_doubt"),
    "cut stream": (Response(": ping\n\n", media_type="text/event-stream"), "in_doubt"),
    "cut body": (hang_up, "in_doubt"),
    "just over the limit": (result(content=text("x" * 500_001)), "key_completed"),
}


@pytest.mark.parametrize("ending", ENDINGS)
async def test_a_key_is_freed_only_when_the_call_is_known_to_have_failed(guard, ending):
    reply, retry_gets = ENDINGS[ending]
    async with recorder_behind(guard, reply) as (http, got):
        await http.post("/mcp", json=call(), headers=KEYED)
        assert reason(await http.post("/mcp", json=call(), headers=KEYED)) == retry_gets
    assert len(got) == 1 + (retry_gets == "accepted")


async def test_a_call_that_the_server_turned_away_does_not_count_against_a_cap():
    guard = AsyncGuard(POLICY.amended({"tools": {"lookup": {"max_calls": 1}}}))
    async with recorder_behind(guard, Response(status_code=429)) as (http, _):
        await http.post("/mcp", json=call())
        await until(lambda: recorded(guard))
        reasons = [reason(await http.post("/mcp", json=call())) for _ in "ab"]
    assert reasons == ["accepted", "cap_exceeded"]


async def recorded(guard):
    return outputs(await guard.entries("s"))


PAID = {"content": text("Paid.")}
DECLINED = {"content": text("Declined."), "isError": True}
EXTENSION = result(resultType="task", taskId="t", status="working", pollIntervalMs=1)
CORE = result(task={"taskId": "t", "status": "working", "pollInterval": 1})
TASK_ENDINGS = {
    "completed": (EXTENSION, result(status="completed", result=PAID), None, "key_completed"),
    "tool error": (EXTENSION, result(status="completed", result=DECLINED), None, "accepted"),
    "failed": (EXTENSION, result(status="failed", error={"code": -32603}), None, "accepted"),
    "timed out": (EXTENSION, result(status="failed", error={"code": -32001}), None, "in_doubt"),
    "cancelled": (EXTENSION, result(status="cancelled"), None, "in_doubt"),
    "lost": (EXTENSION, error(-32602, "Task not found"), None, "in_doubt"),
    "core completed": (CORE, result(status="completed"), result(**PAID), "key_completed"),
    "core failed": (CORE, result(status="failed"), result(**DECLINED), "accepted"),
    "core result gone": (CORE, result(status="completed"), error(-32603), "key_completed"),
}


@pytest.mark.parametrize("ending", TASK_ENDINGS)
async def test_a_task_is_followed_to_its_end_though_its_client_never_asks(guard, ending):
    handle, state, payload, retry_gets = TASK_ENDINGS[ending]
    server = {"tasks/get": result(status="working"), "tasks/result": payload}
    async with recorder_behind(guard, handle, by_method=server) as (http, _):
        await http.post("/mcp", json=call(), headers=KEYED)
        await http.post("/mcp", json=request("tasks/get", taskId="t"))
        assert await recorded(guard) == []
        server["tasks/get"] = state
        retry = await http.post("/mcp", json=call(), headers=KEYED)
    assert reason(retry) == retry_gets
    assert ("Paid." in retry.text) == ending.endswith("completed")


@pytest.mark.parametrize(("handle", "method"), [(EXTENSION, "tasks/get"), (CORE, "tasks/result")])
async def test_a_tasks_result_is_recorded_before_the_client_has_it(guard, handle, method):
    server = {"tasks/get": result(status="completed", result=PAID), "tasks/result": result(**PAID)}
    async with recorder_behind(guard, handle, by_method=server) as (http, _):
        await http.post("/mcp", json=call())
        assert "Paid." in (await http.post("/mcp", json=request(method, taskId="t"))).text
        assert await recorded(guard) == ["Paid."]


async def test_a_task_that_outlasts_its_lease_still_completes_its_key():
    guard = AsyncGuard(POLICY.amended({"tools": {"lookup": {"lease_seconds": 3}}}))
    server = {"tasks/get": result(status="working")}
    async with recorder_behind(guard, EXTENSION, by_method=server) as (http, _):
        await http.post("/mcp", json=call(), headers=KEYED)

        async def in_doubt():
            return (await guard.pending()).in_doubt

        await until(in_doubt)
        server["tasks/get"] = result(status="completed", result=PAID)
        await until(lambda: recorded(guard))
        assert reason(await http.post("/mcp", json=call(), headers=KEYED)) == "key_completed"


def bearer(user, issued):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": user, "iat": issued}).encode())
    return {"authorization": f"Bearer e30.{claims.decode().rstrip('=')}.c2ln"}


@pytest.mark.parametrize("session", ["s", None])
@pytest.mark.parametrize(
    "tokens",
    [[{"authorization": f"Bearer {n}"} for n in "abc"], [bearer("ann", n) for n in range(3)]],
    ids=["opaque", "jwt"],
)
async def test_a_refreshed_token_waits_on_the_same_hold_and_spends_one_approval(
    guard, tokens, session
):
    expired = Response(status_code=401, headers={"www-authenticate": "Bearer"})
    async with recorder_behind(guard, expired, hold_seconds=0, session=session) as (http, got):
        for token in tokens[:2]:
            await http.post("/mcp", json=call("void"), headers=token)
        (only,) = (await guard.pending()).calls
        await guard.present(REVIEWER.approve(only))
        turned_away = await http.post("/mcp", json=call("void"), headers=tokens[1])
        assert turned_away.headers["www-authenticate"] == "Bearer"
        assert reason(await http.post("/mcp", json=call("void"), headers=tokens[2])) == "approved"
    assert got[-1][0].headers["authorization"] == tokens[2]["authorization"]


async def test_another_user_gets_neither_an_approval_nor_a_stored_result(guard):
    ann, bob = bearer("ann", 1), bearer("bob", 1)
    async with recorder_behind(guard, result(**PAID), hold_seconds=0) as (http, got):
        await http.post("/mcp", json=call("void"), headers=ann)
        await guard.present(REVIEWER.approve((await held(guard))[0]))
        assert (
            reason(await http.post("/mcp", json=call("void"), headers=bob)) == "awaiting_approval"
        )
        assert got == []
        tries = [await http.post("/mcp", json=call(), headers=KEYED | u) for u in (ann, bob, ann)]
    assert (["Paid." in each.text for each in tries], len(got)) == ([True, False, True], 1)


async def test_a_caller_that_the_server_refuses_gets_no_stored_result(guard):
    server = {}
    async with recorder_behind(guard, result(**PAID), by_method=server) as (http, _):
        await http.post("/mcp", json=call(), headers=KEYED | {"authorization": "Bearer good"})
        server["tools/list"] = Response(status_code=401, headers={"www-authenticate": "Bearer"})
        refused = await http.post("/mcp", json=call(), headers=KEYED)
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
