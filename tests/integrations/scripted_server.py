"""An HTTP server that gives the replies that a test has written, with the proxy in front."""

import json
from contextlib import asynccontextmanager

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse

from handrail.integrations.mcp.upstream import HttpUpstream
from tests.integrations.rig import proxied, served

KEYED = {"idempotency-key": "k"}


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def call(name="lookup", **params):
    return request("tools/call", name=name, **params)


def result(**fields):
    return JSONResponse({"jsonrpc": "2.0", "id": 1, "result": {"content": []} | fields})


def error(code, message="", status=200):
    body = {"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}}
    return JSONResponse(body, status)


def text(words):
    return [{"type": "text", "text": words}]


def reason(response):
    return response.json()["result"]["_meta"]["dev.handrail/reason"]


@asynccontextmanager
async def recorder_behind(guard, *replies, by_method=None, **settings):
    """A client of the proxy, and the requests that get through it.

    A method in `by_method` gets that reply every time, and is not listed.
    """
    got, replies, by_method = [], list(replies), {} if by_method is None else by_method
    by_method.setdefault("tools/list", result(tools=[]))

    async def app(scope, receive, send):
        if scope["type"] == "http":
            asked = Request(scope, receive)
            body = await asked.body()
            if (reply := by_method.get(json.loads(body or "{}").get("method"))) is None:
                got.append((asked, body))
                reply = replies.pop(0) if replies else result()
            await reply(scope, receive, send)

    async with (
        served(app) as upstream,
        proxied(guard, HttpUpstream(upstream), **{"session": "s"} | settings) as url,
        httpx.AsyncClient(base_url=url.removesuffix("/mcp"), timeout=60, trust_env=False) as http,
    ):
        yield http, got
