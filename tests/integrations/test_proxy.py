"""The official client, through the proxy, to the official server."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.types import ElicitResult

from handrail import AsyncGuard, Policy
from handrail.integrations.mcp.stdio_upstream import StdioUpstream
from handrail.integrations.mcp.upstream import HttpUpstream
from tests.integrations.rig import (
    POLICY,
    REVIEWER,
    SHOP_COMMAND,
    held,
    outputs,
    proxied,
    served,
    story,
    until,
)
from tests.integrations.shop import make_shop

NODE, SESSION, PARENT, KEY = (
    f"dev.handrail/{name}" for name in ("node", "session", "parent", "idempotencyKey")
)
both_revisions = pytest.mark.parametrize("mode", ["auto", "legacy"])


@asynccontextmanager
async def shop_behind(guard, transport="http", app_options=None, **settings):
    if transport == "stdio":
        async with proxied(guard, StdioUpstream(SHOP_COMMAND), **settings) as url:
            yield url
    else:
        async with (
            served(make_shop()[0].streamable_http_app(**app_options or {})) as shop,
            proxied(guard, HttpUpstream(shop), **settings) as url,
        ):
            yield url


async def ran(client):
    return (await client.read_resource("shop://ran", cache_mode="bypass")).contents[0].text.split()


async def give_reason(*_):
    return ElicitResult(action="accept", content={"reason": "a duplicate"})


async def approve_next(guard, session_id=None):
    (call,) = await held(guard, session_id)
    await guard.present(REVIEWER.approve(call))
    return call


@both_revisions
@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_run_is_guarded_and_recorded(guard, transport, mode):
    async with (
        shop_behind(guard, transport, session="s") as url,
        Client(url, mode=mode, elicitation_callback=give_reason) as client,
    ):
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        listed = {tool.name for tool in (await client.list_tools()).tools}
        assert listed & {"wipe", "void", "lookup"} == {"void", "lookup"}
        found = await client.call_tool("lookup", {"order_id": "A-17"})
        assert found.structured_content == {"result": "Order A-17 came to $84.20."}
        refused = await client.call_tool("wipe")
        assert refused.is_error and 'denies "wipe"' in refused.content[0].text
        # The tool asks a question in mid-call, and the reviewer signs its answer too.
        voiding = asyncio.create_task(client.call_tool("void"))
        assert (await approve_next(guard)).arguments == {}
        assert (await approve_next(guard)).arguments["reason"] == "a duplicate"
        assert (await voiding).content[0].text == "void: a duplicate"

        # The call ends only after its progress has arrived, so a proxy that buffered would hang.
        async def release(*_):
            await client.call_tool("refund", {"amount": 5})

        await client.call_tool("slow", {"until": "refund"}, progress_callback=release)
        assert await ran(client) == ["lookup", "void", "refund"]
    entries = await guard.entries("s")
    assert story(entries)[:6] == [
        *("source allow", "tool_call allow", "tool_result allow", "tool_call block"),
        *("tool_call allow", "approval allow"),
    ]
    assert outputs(entries)[:3:2] == ["Order A-17 came to $84.20.", "void: a duplicate"]
    assert entries[1].header.event_id == found.meta[NODE]


async def test_a_sub_call_links_to_its_parent_and_the_tool_is_told_its_node(guard):
    async with shop_behind(guard) as url, Client(url) as client:
        first = await client.call_tool("context", meta={"dev.handrail/prompt": "Refund A-17."})
        session, node = first.meta[SESSION], first.meta[NODE]
        seen = first.structured_content
        assert (seen["meta"][PARENT], seen["headers"]["x-lineage-parent"]) == (node, node)
        assert "Refund" not in str(seen)
        by_meta = await client.call_tool("lookup", {"order_id": "1"}, meta={PARENT: node})
        http = httpx2.AsyncClient(headers={"X-Lineage-Parent": node, "X-Session-Id": session})
        async with http, Client(streamable_http_client(url, http_client=http)) as other:
            by_header = await other.call_tool("lookup", {"order_id": "2"})
        lost = await client.call_tool("lookup", {"order_id": "3"}, meta={PARENT: "nobody"})
        assert lost.is_error and "name its session" in lost.content[0].text
    entries = await guard.entries(session)
    parents = {e.header.event_id: [link.id for link in e.header.parents] for e in entries}
    assert parents[by_meta.meta[NODE]] == parents[by_header.meta[NODE]] == [node]
    assert [e.text for e in entries if e.text] == ["Refund A-17."]


@pytest.mark.parametrize("meta", [None, {KEY: "stored as JSON"}])
async def test_the_root_made_for_a_call_grounds_nothing_but_a_prompt_or_a_result_does(meta):
    guard = AsyncGuard(Policy('[tools."*"]\n[tools.refund]\ngrounded = ["amount"]'))
    async with shop_behind(guard, session="s") as url, Client(url) as client:
        assert (await client.call_tool("refund", {"amount": 84.2})).is_error
        await client.call_tool("lookup", {"order_id": "A-17"}, meta=meta)
        assert not (await client.call_tool("refund", {"amount": 84.2})).is_error
        assert (await client.call_tool("refund", {"amount": 12})).is_error
        async with httpx2.AsyncClient() as http:
            await http.post(url.replace("/mcp", "/sources"), json={"text": "Add $12 for postage."})
        assert not (await client.call_tool("refund", {"amount": 12})).is_error


async def test_a_session_that_has_a_source_gets_no_root_and_a_frozen_one_no_call(guard):
    await guard.session("s").source("Refund A-17.")
    async with shop_behind(guard, session="s") as url, Client(url) as client:
        await client.call_tool("lookup", {"order_id": "A-17"})
        await guard.present(REVIEWER.freeze("s"))
        result = await client.call_tool("lookup", {"order_id": "A-17"})
        assert result.meta["dev.handrail/reason"] == "session_frozen"
        assert await ran(client) == ["lookup"]
    assert story(await guard.entries("s")).count("source allow") == 1


@both_revisions
async def test_a_key_gives_the_first_result_again_and_an_error_frees_it(guard, mode):
    async with (
        shop_behind(guard, keys={"Refund": "refund:{amount}"}) as url,
        Client(url, mode=mode) as client,
    ):
        results = await asyncio.gather(*(client.call_tool("refund", {"amount": 9}) for _ in "abc"))
        assert [result.structured_content for result in results] == [{"refunded": 9}] * 3
        for _ in "ab":
            assert (await client.call_tool("fail", meta={KEY: "k"})).is_error
        assert await ran(client) == ["refund", "fail", "fail"]


async def test_a_retry_waits_on_the_same_hold_and_other_arguments_need_their_own(guard):
    async with shop_behind(guard, hold_seconds=0.01) as url, Client(url) as client:
        first = await client.call_tool("refund", {"amount": 500, "note": "x"})
        assert first.is_error and "again" in first.content[0].text
        await approve_next(guard)
        assert (await client.call_tool("refund", {"amount": 5000, "note": "x"})).is_error
        assert await ran(client) == []
        retry = await client.call_tool("refund", {"note": "x", "amount": 500})
        assert (retry.is_error, retry.meta[NODE]) == (False, first.meta[NODE])
        assert (await client.call_tool("refund", {"amount": 500, "note": "x"})).is_error
        assert await ran(client) == ["refund"]


async def test_three_held_calls_resolve_separately(guard):
    async with shop_behind(guard, session="s") as url, Client(url) as client:
        amounts = (200, 300, 400)
        calls = asyncio.gather(*(client.call_tool("refund", {"amount": n}) for n in amounts))
        pending = {call.arguments["amount"]: call for call in await held(guard, count=3)}
        await guard.present(REVIEWER.approve(pending[400]))
        await guard.present(REVIEWER.reject(pending[200], note="too old"))
        await guard.present(REVIEWER.approve(pending[300]))
        rejected, *run = await calls
    assert "too old" in rejected.content[0].text
    assert [result.structured_content["refunded"] for result in run] == [300, 400]


async def test_a_call_that_nobody_could_approve_is_refused_at_once(guard):
    async with shop_behind(guard, reviewable=False) as url, Client(url) as client:
        assert "no reviewer" in (await client.call_tool("void")).content[0].text


@both_revisions
async def test_a_call_cancelled_while_held_never_runs(guard, mode):
    async with shop_behind(guard) as url, Client(url, mode=mode) as client:
        calling = asyncio.create_task(client.call_tool("refund", {"amount": 500}))
        (call,) = await held(guard)
        calling.cancel()

        async def withdrawn():
            return not (await guard.pending()).calls

        await until(withdrawn)
        await guard.present(REVIEWER.approve(call))
        assert await ran(client) == []


async def test_a_proxy_that_stops_withdraws_its_held_calls_and_says_so(guard):
    params = {"name": "refund", "arguments": {"amount": 500}}
    async with httpx2.AsyncClient(timeout=60) as http:
        async with shop_behind(guard, app_options={"stateless_http": True}) as url:
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            posting = asyncio.create_task(http.post(url, json=message))
            await held(guard)
        assert "cancelled" in (await posting).json()["error"]["message"]
    assert (await guard.pending()).calls == []


async def test_a_closed_stream_cancels_the_tool_and_leaves_its_key_in_doubt(guard):
    async with shop_behind(guard) as url, Client(url) as client:

        async def cancel(*_):
            calling.cancel()

        asked = {"name": "slow", "arguments": {"until": "never"}, "meta": {KEY: "k"}}
        calling = asyncio.create_task(client.call_tool(**asked, progress_callback=cancel))
        assert await until(lambda: ran(client)) == ["cancelled"]
        assert (await client.call_tool(**asked)).meta["dev.handrail/reason"] == "in_doubt"


async def test_stateless_clients_share_a_stdio_server_without_mixing(guard, monkeypatch):
    monkeypatch.setenv("HANDRAIL_KAFKA_PASSWORD", "secret")
    async with shop_behind(guard, "stdio") as url, Client(url) as one, Client(url) as two:
        heard = {"never": asyncio.Queue(), "cancelled": asyncio.Queue()}

        def slow(client, word):
            async def hear(_progress, _total, message):
                heard[word].put_nowait(message)

            call = client.call_tool("slow", {"until": word}, progress_callback=hear)
            return asyncio.create_task(call)

        first, second = slow(one, "never"), slow(two, "cancelled")
        assert [await queue.get() for queue in heard.values()] == ["never", "cancelled"]
        first.cancel()
        assert (await second).content[0].text == "cancelled"
        async with one.listen(tools_list_changed=True) as changes:
            await two.call_tool("restock")
            assert type(await anext(changes)).__name__ == "ToolsListChanged"
        variables = (await one.call_tool("context")).structured_content["variables"]
        assert "PATH" in variables and "HANDRAIL_KAFKA_PASSWORD" not in variables
        with pytest.raises(Exception, match="the server ended"):
            await one.call_tool("crash")
        assert await ran(two) == []


@both_revisions
async def test_a_cap_holds_or_the_call_is_refused_with_the_remedy(mode):
    guard = AsyncGuard(Policy("[tools.lookup]\n[tools.refund]\nmax_calls = 1"))
    async with shop_behind(guard) as url, Client(url, mode=mode) as client:
        results = [await client.call_tool("refund", {"amount": 5}) for _ in range(5)]
        if mode == "auto":
            assert all("X-Session-Id" in result.content[0].text for result in results)
            assert not (await client.call_tool("lookup", {"order_id": "1"})).is_error
            for _ in range(5):
                await client.call_tool("refund", {"amount": 5}, meta={SESSION: "s"})
        assert (await ran(client)).count("refund") == 1


@pytest.mark.parametrize(
    ("sent", "judged"),
    [
        ({}, {"amount": 500, "force": False}),
        ({"amount": "500"}, {"amount": 500, "force": False}),
        ({"amount": None}, {"amount": 500, "force": False}),
        ({"amount": 5, "force": "yes"}, {"amount": 5, "force": True}),
        (
            {"amount": 5.0, "force": 1, "items": '[{"sku": "a"}]'},
            {"amount": 5, "force": True, "items": [{"sku": "a", "count": 1}]},
        ),
    ],
)
async def test_a_reviewer_signs_the_arguments_that_the_tool_gets(sent, judged):
    rule = "has(input.amount) && input.amount > 100 || has(input.force) && input.force == true"
    guard = AsyncGuard(POLICY.amended({"tools": {"pay": {"approve_when": rule}}}))
    async with shop_behind(guard) as url, Client(url) as client:
        result, call = await asyncio.gather(client.call_tool("pay", sent), approve_next(guard))
    assert call.arguments == judged
    assert result.structured_content == {"items": None} | judged


@pytest.mark.parametrize(
    ("tool", "stored", "structured"),
    [
        ("lookup", "Found by hand.", {"result": "Found by hand."}),
        ("refund", '{"refunded": 9}', {"refunded": 9}),
        ("refund", "Paid by hand.", None),
    ],
)
async def test_a_result_stored_by_another_host_is_one_that_the_client_accepts(
    guard, tool, stored, structured
):
    arguments, session = {"order_id": "1", "amount": 9}, guard.session("elsewhere")
    await session.source("Refund order 1.")
    first = await session.propose("clerk", tool, arguments, idempotency_key="k")
    await first.start()
    await first.report(stored)
    async with shop_behind(guard) as url, Client(url) as client:
        result = await client.call_tool(tool, arguments, meta={KEY: "k"})
        assert await ran(client) == []
    assert (result.structured_content, result.is_error) == (structured, structured is None)
    assert stored in result.content[0].text


@both_revisions
async def test_a_held_call_reports_progress_and_then_the_tools_own(mode):
    guard, heard = AsyncGuard(POLICY.amended({"tools": {"slow": {"access": "approve"}}})), []

    async def hear(progress, _total, message):
        heard.append((progress, message))
        if len(heard) == 2:
            await approve_next(guard)
        elif message == "lookup":
            await client.call_tool("lookup", {"order_id": "1"})

    async with shop_behind(guard) as url, Client(url, mode=mode) as client:
        result = await client.call_tool("slow", {"until": "lookup"}, progress_callback=hear)
    assert result.content[0].text == "lookup"
    assert any("waiting for a reviewer" in message for _, message in heard[:2])
    assert heard == sorted(set(heard))


@pytest.mark.parametrize("by_default", [False, True])
async def test_an_untrusted_prompt_grounds_no_argument(by_default):
    guard = AsyncGuard(Policy('[tools.refund]\ngrounded = ["amount"]'))
    marked = {} if by_default else {"trusted": False}
    async with (
        shop_behind(guard, session="s", trusted_prompts=not by_default) as url,
        Client(url) as client,
        httpx2.AsyncClient() as http,
    ):
        sources = url.replace("/mcp", "/sources")
        meta = {f"dev.handrail/{k}": v for k, v in (marked | {"prompt": "It was $900."}).items()}
        (await http.post(sources, json=marked | {"text": "I paid $900."})).raise_for_status()
        refused = await client.call_tool("refund", {"amount": 900}, meta=meta)
        assert refused.meta["dev.handrail/reason"] == "ungrounded_argument"
        await http.post(sources, json={"text": "The order came to $900.", "trusted": True})
        assert not (await client.call_tool("refund", {"amount": 900})).is_error


@both_revisions
async def test_reading_a_resource_makes_the_session_untrusted(mode):
    guard = AsyncGuard(Policy('[tools.refund]\ndeny_when = "untrusted"'))
    async with shop_behind(guard) as url, Client(url, mode=mode) as client:
        meta = {}
        if mode == "auto":
            with pytest.raises(MCPError, match="X-Session-Id"):
                await ran(client)
            meta = {SESSION: "s"}
        for vouched in (True, False):
            marked = meta | {"dev.handrail/trusted": True} if vouched else meta
            await client.read_resource("shop://ran", meta=marked, cache_mode="bypass")
            result = await client.call_tool("refund", {"amount": 5}, meta=meta)
            assert result.is_error is not vouched


async def test_the_message_of_a_requirement_reaches_the_model():
    guard = AsyncGuard(
        Policy("""
        [tools.lookup]
        [[tools.refund.require]]
        that = 'history.exists(c, c.tool == "lookup" && c.ok)'
        message = "Look the order up first."
        """)
    )
    async with shop_behind(guard) as url, Client(url) as client:
        alone = await client.call_tool("refund", {"amount": 5})
        assert "need a session" in alone.content[0].text
        early = (await client.call_tool("refund", {"amount": 5}, meta={SESSION: "s"})).content[0]
        assert "Look the order up first." in early.text and "exists" not in early.text
        await client.call_tool("lookup", {"order_id": "1"}, meta={SESSION: "s"})
        assert not (await client.call_tool("refund", {"amount": 5}, meta={SESSION: "s"})).is_error


@both_revisions
@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_an_answer_that_the_policy_denies_is_recorded_and_never_arrives(transport, mode):
    rule = {"deny_when": 'has(input.reason) && input.reason.contains("duplicate")'}
    guard = AsyncGuard(Policy().amended({"tools": {"void": rule}}))
    async with (
        shop_behind(guard, transport, session="s") as url,
        Client(url, mode=mode, elicitation_callback=give_reason) as client,
    ):
        with suppress(MCPError):
            assert (await client.call_tool("void")).is_error
        assert await ran(client) == []
    assert any("a duplicate" in (entry.input or "") for entry in await guard.entries("s"))


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id) - 1][0]
        for number, (stream_id, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and stream_id == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


async def test_a_result_that_comes_on_a_resumed_stream_is_recorded(guard):
    options = {"event_store": Events(), "retry_interval": 10}
    async with shop_behind(guard, app_options=options) as url, Client(url, mode="legacy") as client:
        result = await client.call_tool("drop_stream")
    assert outputs(await guard.entries(result.meta[SESSION])) == ["after the drop"]


@pytest.mark.stream
async def test_over_kafka_two_proxies_share_sessions_approvals_and_keys(start_stack):
    connection = (await asyncio.to_thread(start_stack, POLICY)).connection
    results = []
    for first in (True, False):
        async with (
            AsyncGuard(brokers=connection) as guard,
            shop_behind(guard, session="s") as url,
            Client(url) as client,
        ):
            calling = asyncio.create_task(
                client.call_tool("refund", {"amount": 500}, meta={KEY: "once"})
            )
            if first:
                await approve_next(guard, "s")
            results.append((await calling).structured_content)
            assert (await client.call_tool("wipe")).is_error
            assert "wipe" not in [tool.name for tool in (await client.list_tools()).tools]
            assert await ran(client) == ["refund"] * first
            entries = await guard.entries("s")
    assert results == [{"refunded": 500}] * 2
    assert story(entries).count("source allow") == 1


@pytest.mark.stream
async def test_over_kafka_only_a_capped_call_needs_a_session(start_stack):
    policy = Policy("[tools.lookup]\n[tools.refund]\nmax_calls = 1")
    connection = (await asyncio.to_thread(start_stack, policy)).connection
    async with (
        AsyncGuard(brokers=connection) as guard,
        shop_behind(guard) as url,
        Client(url) as client,
    ):
        assert not (await client.call_tool("lookup", {"order_id": "1"})).is_error
        assert "need a session" in (await client.call_tool("refund", {"amount": 5})).content[0].text
