"""The server behind the proxy, and the way to reach one by its URL."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

import httpx
from msgspec import Struct

from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.mcp.headers import RawHeaders
from handrail.integrations.mcp.messages import Message, UpstreamFailure, encoded

_CONNECT_SECONDS = 10
# Below the 5 s after which common servers hang up. A call that crossed with that would be in doubt.
_IDLE_SECONDS = 2


class Reply(Struct, frozen=True):
    status: int
    headers: RawHeaders
    chunks: AsyncIterator[bytes]

    @property
    def is_stream(self) -> bool:
        types = (value for name, value in self.headers if name.lower() == b"content-type")
        return next(types, b"").lower().startswith(b"text/event-stream")


class Upstream(Protocol):
    def exchange(
        self, method: str, headers: RawHeaders, message: Message | None
    ) -> AbstractAsyncContextManager[Reply]:
        """One HTTP request. Leaving the block closes its stream. Raises UpstreamFailure."""

    async def close(self) -> None: ...


class HttpUpstream:
    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise HandrailError(f"the upstream is not a URL: {error}") from None
        if self._url.userinfo:
            raise HandrailError("the upstream URL holds a password; have clients send it instead")
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise HandrailError(
                f"the upstream must be like http://HOST:PORT/mcp, not {quoted(url)}"
            )
        # A bare transport: a client would keep one caller's cookies for the next.
        self._transport = httpx.AsyncHTTPTransport(
            limits=httpx.Limits(max_keepalive_connections=20, keepalive_expiry=_IDLE_SECONDS)
        )

    @asynccontextmanager
    async def exchange(
        self, method: str, headers: RawHeaders, message: Message | None
    ) -> AsyncIterator[Reply]:
        request = httpx.Request(
            method,
            self._url,
            headers=[*headers, (b"accept-encoding", b"identity")],
            content=None if message is None else encoded(message),
            extensions={"timeout": {"connect": _CONNECT_SECONDS}},
        )
        try:
            response = await self._transport.handle_async_request(request)
            try:
                if 300 <= response.status_code < 400:
                    # A client that followed it would talk to the server with no guard between.
                    place = quoted(response.headers.get("location", ""), 200)
                    cause = f"the server redirects to {place}; give that as --upstream"
                    raise UpstreamFailure(cause, reached=False)
                yield Reply(response.status_code, response.headers.raw, response.aiter_bytes())
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = f"cannot reach the server at {self._url.netloc.decode()}: {_described(error)}"
            raise UpstreamFailure(cause, reached=False) from None
        except httpx.HTTPError as error:
            cause = f"the connection to the server broke: {_described(error)}"
            raise UpstreamFailure(cause, reached=True) from None

    async def close(self) -> None:
        await self._transport.aclose()


def _described(error: Exception) -> str:
    return str(error) or type(error).__name__
