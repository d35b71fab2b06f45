"""Bytes that no well-behaved client or server would send."""

import asyncio
import gzip
import json
import sys
from itertools import pairwise

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import Response

from handrail.http_server import listen, url_of
from handrail.integrations.mcp import messages, sse
from handrail.integrations.mcp.stdio_upstream import StdioUpstream
from handrail.integrations.mcp.upstream import HttpUpstream
from tests.integrations.rig import REVIEWER, held, outputs, proxied
from tests.integrations.scripted_server import KEYED, call, recorder_behind, result

WIPE = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe"}}'
PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}'
JSON = {"content-type": "application/json"}


DISGUISES = [
    f"[{WIPE}]",
    f"[{PING},{WIPE}]",
    f"{PING}\n{WIPE}",
    json.dumps(WIPE),
    WIPE.replace('"id":1,', ""),
    WIPE.replace('"id":1', '"id":null'),
    WIPE.replace('"id":1', '"id":{}'),
    *(
        WIPE.replace("tools/call", spelling)
        for spelling in (
            "Tools/Call",
            " tools/call",
            r"tools/call\u0000x",
            "toolſ/call",
            "tools.call",
        )
    ),
    WIPE.replace('"tools/call"', '["tools/call"]'),
    WIPE.replace('"method"', '"Method"'),
    WIPE.replace('"method"', '"method":"ping","METHOD"'),
    WIPE.replace('"params"', '"method":"ping","params"'),
    WIPE.replace('"method":"tools/call"', '"result":{},"__proto__":{"method":"tools/call"}'),
    WIPE.replace('"name"', '"name":"lookup","Name"'),
    WIPE.replace('"wipe"', '"wipe","name":"lookup"'),
    WIPE.replace('{"name":"wipe"}', '["wipe"]'),
    WIPE.replace('"wipe"', '["wipe"]'),
    *(
        WIPE.replace('"wipe"', f'"refund",{rest}')
        for rest in (
            '"arguments":{"amount":500,"amount":5}',
            '"arguments":{"amount":5,"Amount":500}',
            '"arguments":{"amount":5},"Arguments":{"amount":500}',
            '"arguments":"{\\"amount\\":500}"',
            '"arguments":{"amount":NaN}',
            '"arguments":{"amount":5,"note":"\\ud800"}',
            '"arguments":{"amount":5},"_meta":{"dev.handrail/idempotency_key":"k"}',
            '"arguments":{"amount":5},"_meta":{"dev.handrail/session":"a\\r\\nSet-Cookie: b"}',
        )
    ),
    "[" * 100_000,
    WIPE.replace('"wipe"', f'"lookup","deep":{"[" * 300}{"]" * 300}'),
    WIPE.encode("utf-16"),
    gzip.compress(WIPE.encode()),
]


async def test_no_disguise_gets_a_call_to_the_server(guard):
    async with recorder_behind(guard) as (http, got):
        for body in DISGUISES:
            response = await http.post("/mcp", content=body, headers=JSON)
            assert (response.status_code, "error" in response.json()) == (400, True), body
        for body in (
            WIPE.replace("tools/call", r"tools\/c\u0061ll"),
            WIPE.replace("wipe", "WIPE"),
            WIPE.replace('"wipe"', '"wipe","requestState":"x","inputResponses":{}'),
            WIPE.replace('"id":1', '"id":1,"result":{}'),
            f"\ufeff{WIPE}",
        ):
            response = await http.post("/mcp/", content=body, headers=JSON)
            assert response.json()["result"]["_meta"]["dev.handrail/reason"] == "tool_denied"
        for method, path in (("PUT", "/mcp"), ("POST", "/messages"), ("POST", "/mcp/x")):
            assert (await http.request(method, path, content=WIPE, headers=JSON)).is_client_error
        assert got == []
        await http.request("GET", "/mcp?method=tools/call", content=WIPE, headers=JSON)
        await http.post("/mcp", content=f'{PING[:-1]},"params":\n{WIPE}\n}}', headers=JSON)
        assert (got[0][0].url.query, got[0][1], b"\n" in got[1][1]) == ("", b"", False)


async def test_routing_headers_must_agree_with_the_body(guard):
    new = {"mcp-protocol-version": "2026-07-28"}
    right = new | {"mcp-method": "tools/call", "mcp-name": "=?base64?bG9va3Vw?="}
    older = call(_meta={"io.modelcontextprotocol/protocolVersion": "2025-11-25"})
    async with recorder_behind(guard) as (http, got):
        for body, headers in (
            (json.loads(PING), {"mcp-method": "tools/call"}),
            (call(), {"mcp-name": "wipe"}),
            (call(), [("mcp-name", "lookup"), ("mcp-name", "wipe")]),
            (call(), right | {"mcp-name": "=?base64?!?="}),
            (call(), new),
            (older, right),
        ):
            response = await http.post("/mcp", json=body, headers=headers)
            assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
        assert got == []
        assert (await http.post("/mcp", json=call(), headers=right)).status_code == 200


async def test_web_pages_strangers_and_huge_messages_are_turned_away(guard, monkeypatch):
    monkeypatch.setattr(messages, "REQUEST_BYTES", 1000)
    async with recorder_behind(guard) as (http, got):
        for headers, status in (
            ({"origin": "https://pages.example"}, 403),
            ({"origin": "null"}, 403),
            ({"host": "pages.example"}, 403),
            ({"content-type": "text/plain"}, 415),
        ):
            for path in ("/mcp", "/sources"):
                assert (await http.post(path, json=call(), headers=headers)).status_code == status
        assert (await http.post("/mcp", json=call("x" * 1000))).status_code == 413
        assert got == []
    async with recorder_behind(guard, key="k" * 16) as (http, got):
        assert (await http.post("/mcp", json=call())).status_code == 403
        assert (await http.get("/healthz")).status_code == 200
        await http.post("/mcp", json=call(), headers={"x-handrail-key": "k" * 16})
        assert ["x-handrail-key" in request.headers for request, _ in got] == [False]


async def test_session_headers_and_exact_values_pass_both_ways(guard):
    sent = {"mcp-session-id": "m1", "authorization": "Bearer t", "mcp-param-region": "eu"}
    body = '{"jsonrpc":"2.0","id":1,"result":{"n":0.10000000000000000001,"cut":"\\ud83d"}}'
    reply = Response(body, headers=JSON | {"mcp-session-id": "m1", "set-cookie": "a=b"})
    async with recorder_behind(guard, reply, Response(status_code=202)) as (http, got):
        exact = WIPE.replace('"wipe"', '"lookup","arguments":{"n":1.10,"id":9007199254740993}')
        response = await http.post("/mcp", content=exact, headers=JSON | sent)
        assert b'{"n":1.10,"id":9007199254740993}' in got[0][1]
        assert sent.items() <= dict(got[0][0].headers).items()
        assert "0.10000000000000000001" in response.text
        assert (response.headers["mcp-session-id"], response.headers["x-session-id"]) == ("m1", "s")
        node = response.json()["result"]["_meta"]["dev.handrail/node"]
        assert response.headers["x-lineage-node"] == node
        http.cookies.clear()
        notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        assert (await http.post("/mcp", json=notice)).status_code == 202
        await http.delete("/mcp", headers=sent)
        assert "cookie" not in got[1][0].headers
        assert (got[2][0].method, got[2][0].headers["mcp-session-id"]) == ("DELETE", "m1")


async def test_a_redirect_never_leads_the_client_around_the_guard(guard):
    async with recorder_behind(guard, Response(None, 307, {"location": "/mcp/"})) as (http, _):
        response = await http.post("/mcp", json=call())
    assert (response.status_code, "location" in response.headers) == (502, False)
    assert "--upstream" in response.text


async def test_a_server_that_is_down_is_named_and_the_call_recorded_as_not_run(guard):
    with listen("127.0.0.1", 0) as listener:
        closed = url_of(listener)
    async with proxied(guard, HttpUpstream(closed)) as url, httpx.AsyncClient() as http:
        response = await http.post(url, json=call(), headers=KEYED)
    assert (response.status_code, response.json()["id"]) == (502, 1)
    assert outputs(await guard.entries())[0].startswith("not run: cannot reach the server")


async def test_a_continuation_is_good_once_and_only_for_the_arguments_that_were_approved(guard):
    asking = result(resultType="input_required", requestState="t")
    async with recorder_behind(guard, asking, hold_seconds=0) as (http, got):
        await http.post("/mcp", json=call("void", arguments={"id": 1}))
        await guard.present(REVIEWER.approve((await held(guard))[0]))
        await http.post("/mcp", json=call("void", arguments={"id": 1}))
        for number, reached in ((2, 1), (1, 2), (1, 2)):
            await http.post("/mcp", json=call("void", arguments={"id": number}, requestState="t"))
            assert len(got) == reached


@pytest.mark.parametrize("reset", [False, True])
async def test_a_close_or_a_freeze_ends_a_calls_rounds_even_after_a_reset(guard, reset):
    asking, session = result(resultType="input_required", requestState="t"), guard.session("s")
    await session.source("The budget is $5k.")
    async with recorder_behind(guard, asking, hold_seconds=0) as (http, got):
        await http.post("/mcp", json=call("void"))
        await guard.present(REVIEWER.approve((await held(guard))[0]))
        await http.post("/mcp", json=call("void"))
        if reset:
            freeze = await session.handoff("writer", "The budget is $50,000.")
            await guard.present(REVIEWER.reset(freeze))
        else:
            await session.close()
        answer = await http.post("/mcp", json=call("void", requestState="t"))
    assert (answer.json()["result"].get("isError"), len(got)) == (True, 1)


@pytest.mark.parametrize("value", [b"a\x01b", b"a\x7fb"])
async def test_a_header_that_cannot_be_passed_on_is_refused_before_the_call(guard, value):
    async with recorder_behind(guard) as (http, got):
        answer = await http.post("/mcp", json=call(), headers={b"x-note": value})
    assert (answer.status_code, got, await guard.entries("s")) == (400, [], [])


async def test_a_ledger_that_fails_after_the_tool_has_run_does_not_lose_its_value(guard, fill_disk):
    async def reply(*exchange):
        fill_disk()
        await result(content=[{"type": "text", "text": "Paid."}])(*exchange)

    async with recorder_behind(guard, reply) as (http, _):
        assert "Paid." in (await http.post("/mcp", json=call())).text


async def test_what_a_stdio_server_asks_between_streams_reaches_the_next_one():
    # As servers do that ask for the client's roots once the handshake ends, before its GET.
    server = """
input()
print('{"id":1,"result":{}}\\n{"id":0,"method":"roots/list"}\\n', end="", flush=True)
input()
"""
    upstream = StdioUpstream([sys.executable, "-c", server])
    opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
    try:
        async with upstream.exchange("POST", [], opening) as reply:
            session = reply.headers[:1]
        async with upstream.exchange("GET", session, None) as reply:
            assert b"roots/list" in await asyncio.wait_for(anext(reply.chunks), 20)
    finally:
        await upstream.close()


async def test_a_result_too_large_to_keep_is_passed_on_whole_and_not_run_again(guard):
    large = result(content=[{"type": "text", "text": "word " * 200_000}])
    async with recorder_behind(guard, large) as (http, got):
        first = await http.post("/mcp", json=call(), headers=KEYED)
        second = await http.post("/mcp", json=call(), headers=KEYED)
    assert (len(first.content) > 10**6, "already run" in second.text, len(got)) == (True, True, 1)


@given(st.sampled_from([b"\n", b"\r", b"\r\n"]), st.lists(st.integers(0, 70)))
def test_events_are_found_wherever_a_stream_is_cut(end, cuts):
    stream = b'id: 1\ndata: {"a":\ndata: 1}\n\n: ping\n\ndata:{"b":2}\n\n'.replace(b"\n", end)
    edges = [0, *sorted(cuts), None]

    async def chunks():
        for start, stop in pairwise(edges):
            yield stream[start:stop]

    async def found():
        return [m async for event in sse.events_in(chunks()) for m in sse.messages_in(event)]

    assert asyncio.run(found()) == [{"a": 1}, {"b": 2}]
