"""A policy, its reviewer, and servers on loopback ports that last for a block."""

import asyncio
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from handrail import Policy, Reviewer
from handrail.http_server import listen, serve, url_of
from handrail.integrations.mcp.gate import ProxySettings
from handrail.integrations.mcp.http_proxy import HttpProxy
from handrail.integrations.mcp.interceptor import Interceptor

REVIEWER = Reviewer.generate()
POLICY = Policy(f"""
[reviewers]
ann = "{REVIEWER.public_key}"
[tools."*"]
[tools.wipe]
access = "deny"
[tools.void]
side_effect = true
[tools.refund]
side_effect = true
access = "allow"
approve_when = "input.amount > 100"
""")
SHOP_COMMAND = [sys.executable, str(Path(__file__).with_name("shop.py"))]


@asynccontextmanager
async def served(app):
    with listen("127.0.0.1", 0) as listener:
        serving = asyncio.create_task(
            serve(app, listener, on_cancel=getattr(app, "wind_down", None))
        )
        try:
            yield f"{url_of(listener)}/mcp"
        finally:
            serving.cancel()
            await asyncio.wait([serving])


@asynccontextmanager
async def proxied(guard, upstream, key=None, **settings):
    interceptor = Interceptor(guard, ProxySettings(**settings))
    proxy = HttpProxy(interceptor, upstream, key)
    try:
        async with served(proxy) as url:
            yield url
    finally:
        await proxy.close()
        await interceptor.close()


async def until(condition):
    async with asyncio.timeout(60):
        while not (found := await condition()):
            await asyncio.sleep(0.01)
    return found


async def held(guard, session_id=None, count=1):
    async def calls():
        found = (await guard.pending(session_id)).calls
        return len(found) == count and found

    return await until(calls)


def story(entries):
    """Each event's last word, as "type verdict"."""
    last = {e.header.event_id: e.header for e in entries if e.header.type != "tool_start"}
    return [f"{header.type} {header.verdict}" for header in last.values()]


def outputs(entries):
    return [entry.output for entry in entries if entry.output is not None]
