"""Asking a server for its tools, as `handrail policy init` does."""

import asyncio
import sys

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from handrail.errors import HandrailError
from handrail.integrations.mcp.tool_listing import list_tools
from tests.integrations.rig import SHOP_COMMAND, served
from tests.integrations.shop import make_shop


async def test_a_command_and_a_url_give_the_same_tools_and_none_is_called():
    shop, ran = make_shop()
    async with served(shop.streamable_http_app()) as url:
        by_url = await asyncio.to_thread(list_tools, url)
    assert by_url == await asyncio.to_thread(list_tools, SHOP_COMMAND)
    assert (by_url[0]["name"], by_url[0]["inputSchema"]["required"]) == ("lookup", ["order_id"])
    assert ran == []


async def test_every_page_is_read_from_a_server_that_has_no_handshake():
    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        message = await request.json()
        if request.headers.get("authorization") != "Bearer t":
            await JSONResponse({}, 401)(scope, receive, send)
            return
        if request.headers.get("mcp-method") != "tools/list":
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        elif "cursor" in message["params"]:
            answer = {"result": {"tools": [{"name": "second"}]}}
        else:
            answer = {"result": {"tools": [{"name": "first"}], "nextCursor": "2"}}
        await JSONResponse({"jsonrpc": "2.0", "id": message["id"]} | answer)(scope, receive, send)

    async with served(app) as url:
        tools = await asyncio.to_thread(list_tools, url, {"Authorization": "Bearer t"})
        with pytest.raises(HandrailError, match="HTTP 401"):
            await asyncio.to_thread(list_tools, url)
    assert tools == [{"name": "first"}, {"name": "second"}]


def test_a_command_that_is_no_server_is_named():
    with pytest.raises(HandrailError, match="the server ended"):
        list_tools([sys.executable, "-c", "print('hello')"])
