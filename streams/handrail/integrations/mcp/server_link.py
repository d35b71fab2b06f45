"""The proxy's own requests to the server: for its tools, and for the state of a task."""

import asyncio
import secrets
from collections.abc import Hashable, Mapping
from typing import Protocol

from starlette.datastructures import Headers

from handrail.integrations.mcp import sse
from handrail.integrations.mcp.headers import MCP_SESSION, RawHeaders, for_own_request
from handrail.integrations.mcp.messages import (
    Message,
    UpstreamFailure,
    answered_id,
    from_server,
    is_response,
    meta_of,
)
from handrail.integrations.mcp.upstream import Reply, Upstream

ANSWER_SECONDS = 30

_CLIENT_FACTS = tuple(
    f"io.modelcontextprotocol/{name}"
    for name in ("protocolVersion", "clientInfo", "clientCapabilities")
)


class ServerLink(Protocol):
    """Asks in one client's name: with its revision, its MCP session and its credentials."""

    @property
    def connection(self) -> str | None:
        """The MCP session, for revisions that have them."""

    @property
    def headers(self) -> Mapping[str, str]:
        """Those of the client's request."""

    @property
    def audience(self) -> Hashable:
        """Equal for two links to which the server must give the same answers."""

    async def ask(self, method: str, params: Message) -> Message:
        """The server's response. Raises UpstreamFailure."""


class AccessRefused(UpstreamFailure):
    """The server wants other credentials, or a new MCP session. Its reply tells the client so."""

    def __init__(self, reply: Reply, body: bytes) -> None:
        super().__init__(f"the server answered with HTTP {reply.status}", reached=False)
        self.status, self.headers, self.body = reply.status, reply.headers, body


class HttpLink:
    def __init__(self, upstream: Upstream, headers: Headers, like: Message) -> None:
        self._upstream, self.headers, self._like = upstream, headers, like
        self.connection = headers.get(MCP_SESSION)
        self.audience = (self.connection, *map(headers.get, ("authorization", "cookie")))
        self.reply_headers: RawHeaders = []

    async def ask(self, method: str, params: Message) -> Message:
        request = own_request(method, params, self._like)
        headers = for_own_request(self.headers, request)
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                self._upstream.exchange("POST", headers, request, private=True) as reply,
            ):
                self.reply_headers = reply.headers
                return await self._response_in(reply, request)
        except TimeoutError:
            raise no_answer(method) from None

    async def _response_in(self, reply: Reply, request: Message) -> Message:
        if reply.status in (401, 403) or (reply.status == 404 and self.connection):
            raise AccessRefused(reply, await reply.body())
        if reply.is_stream:
            async for event in sse.events_in(reply.chunks):
                for message in sse.messages_in(event):
                    if answered_id(message) == request["id"]:
                        return message
        elif reply.status < 500:
            for message in filter(is_response, from_server(await reply.body())):
                return message
        cause = f"the server answered {request['method']} with HTTP {reply.status}, and no result"
        raise UpstreamFailure(cause, reached=False)


def own_request(method: str, params: Message, like: Message) -> Message:
    """A request that says of its sender what the client's request, `like`, does."""
    if facts := {key: value for key, value in meta_of(like).items() if key in _CLIENT_FACTS}:
        params = params | {"_meta": facts}
    request_id = f"handrail-{secrets.token_hex(8)}"
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def no_answer(method: str) -> UpstreamFailure:
    cause = f"the server did not answer {method} within {ANSWER_SECONDS} s"
    return UpstreamFailure(cause, reached=False)
