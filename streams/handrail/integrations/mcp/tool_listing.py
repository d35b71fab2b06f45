"""Asks an MCP server for its tools."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from starlette.datastructures import Headers

from handrail.errors import HandrailError
from handrail.integrations.mcp.headers import MCP_SESSION, VERSION, for_own_request
from handrail.integrations.mcp.messages import (
    LIST,
    META_VERSION,
    METHOD_NOT_FOUND,
    REPLY_BYTES,
    STATELESS_REVISION,
    Message,
    Rejection,
    UpstreamFailure,
    encoded,
    error_text,
    table_in,
)
from handrail.integrations.mcp.server_link import ANSWER_SECONDS, HttpLink, ServerLink
from handrail.integrations.mcp.stdio_upstream import StdioUpstream
from handrail.integrations.mcp.upstream import HttpUpstream, Upstream

_PAGES = 1_000
_HANDSHAKE_REVISION = "2025-11-25"


def list_tools(
    server: str | Sequence[str], headers: Mapping[str, str] | None = None
) -> list[Message]:
    """The tools of the server at a URL, or of the stdio server that a command starts.

    Each is as `tools/list` gives it. No tool is called. Raises HandrailError.
    """
    try:
        tools = asyncio.run(_connect_and_list(server, dict(headers or {})))
    except Rejection as failure:
        raise HandrailError(f"cannot list the server's tools: {failure}") from None
    return list(json.loads(encoded(tools)))


async def all_tools(link: ServerLink) -> list[Message]:
    """Every page of the list. Raises UpstreamFailure."""
    tools: list[Message] = []
    params: Message = {}
    size_bytes = 0
    for _ in range(_PAGES):
        response = await link.ask(LIST, params)
        if table_in(response, "error").get("code") == METHOD_NOT_FOUND:
            return tools
        if not isinstance(result := response.get("result"), dict):
            cause = f"the server refused {LIST}: {error_text(response)}"
            raise UpstreamFailure(cause, reached=False)
        tools += tools_in(result)
        if not result.get("nextCursor"):
            return tools
        params = {"cursor": result["nextCursor"]}
        if (size_bytes := size_bytes + len(encoded(result))) > REPLY_BYTES:
            break
    limits = f"{_PAGES:,} pages or {REPLY_BYTES // 2**20} MB"
    raise UpstreamFailure(f"the server's list of tools is over {limits}", reached=False)


def tools_in(result: Message) -> list[Message]:
    listed = result.get("tools")
    tools = listed if isinstance(listed, list) else []
    return [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]


async def _connect_and_list(server: str | Sequence[str], headers: dict[str, str]) -> list[Message]:
    upstream = HttpUpstream(server) if isinstance(server, str) else StdioUpstream(server)
    client = {"name": "handrail", "version": version("handrail")}
    try:
        link = HttpLink(upstream, Headers(headers), {})
        hello = {"protocolVersion": _HANDSHAKE_REVISION, "capabilities": {}, "clientInfo": client}
        revision = table_in(await link.ask("initialize", hello), "result").get("protocolVersion")
        if not isinstance(revision, str):
            # A server that knows only the revisions without a handshake.
            facts = {
                META_VERSION: STATELESS_REVISION,
                "io.modelcontextprotocol/clientInfo": client,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
            stateless = Headers(headers | {VERSION: STATELESS_REVISION})
            return await all_tools(HttpLink(upstream, stateless, {"params": {"_meta": facts}}))
        headers[VERSION] = revision
        for name, value in link.reply_headers:
            if name.lower() == MCP_SESSION.encode():
                headers[MCP_SESSION] = value.decode("latin-1")
        await _tell(upstream, headers, {"jsonrpc": "2.0", "method": "notifications/initialized"})
        tools = await all_tools(HttpLink(upstream, Headers(headers), {}))
        if MCP_SESSION in headers:
            await _tell(upstream, headers, None)
        return tools
    finally:
        await upstream.close()


async def _tell(upstream: Upstream, headers: dict[str, str], notice: Message | None) -> None:
    """Send a notification or, with none, end the MCP session."""
    method, sent = "POST" if notice else "DELETE", for_own_request(Headers(headers), notice or {})
    try:
        async with asyncio.timeout(ANSWER_SECONDS), upstream.exchange(method, sent, notice):
            pass
    except TimeoutError:
        raise UpstreamFailure("the server stopped answering", reached=False) from None
