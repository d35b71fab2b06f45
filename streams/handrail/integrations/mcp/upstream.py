"""The server behind the proxy, and the way to reach one by its URL."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol
from urllib.parse import urlsplit

import aiohttp
from aiohttp.http import HttpProcessingError
from msgspec import Struct

from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.mcp.headers import RawHeaders
from handrail.integrations.mcp.messages import REPLY_BYTES, Message, UpstreamFailure, encoded
from handrail.integrations.mcp.sse import TOO_LARGE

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

    async def body(self) -> bytes:
        buffer = bytearray()
        async for chunk in self.chunks:
            buffer += chunk
            if len(buffer) > REPLY_BYTES:
                raise UpstreamFailure(TOO_LARGE, reached=True)
        return bytes(buffer)


class Upstream(Protocol):
    def exchange(
        self, method: str, headers: RawHeaders, message: Message | None, *, private: bool = False
    ) -> AbstractAsyncContextManager[Reply]:
        """One HTTP request. Leaving the block closes its stream. Raises UpstreamFailure.

        A `private` request is the proxy's own, so its stream carries nothing meant for the client.
        """

    async def close(self) -> None: ...


class HttpUpstream:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise HandrailError("the upstream must be a URL such as http://HOST:PORT/mcp")
        if "@" in parts.netloc:
            raise HandrailError("the upstream URL holds a password; have clients send it instead")
        self._url, self._address = url, parts.netloc
        # aiohttp, which Faust brings, costs each call about a millisecond less than httpx.
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            # Otherwise one caller's cookies would go out with the next one's requests.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"accept-encoding": "identity"},
        )

    @asynccontextmanager
    async def exchange(
        self, method: str, headers: RawHeaders, message: Message | None, *, private: bool = False
    ) -> AsyncIterator[Reply]:
        try:
            async with self._client.request(
                method,
                self._url,
                headers=[
                    (name.decode(), value.decode(errors="replace")) for name, value in headers
                ],
                data=None if message is None else aiohttp.BytesPayload(encoded(message)),
                allow_redirects=False,
            ) as response:
                if 300 <= response.status < 400:
                    # A client that followed it would talk to the server with no guard between.
                    place = quoted(response.headers.get("location", ""), 200)
                    cause = f"the server redirects to {place}; give that as --upstream"
                    # "See Other" comes after the request has been acted on.
                    raise UpstreamFailure(cause, reached=response.status == 303)
                yield Reply(response.status, [*response.raw_headers], response.content.iter_any())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = f"cannot reach the server at {self._address}: {error.strerror or 'no answer'}"
            raise UpstreamFailure(cause, reached=False) from None
        except (aiohttp.ClientError, HttpProcessingError) as error:
            cause = f"the connection to the server broke ({type(error).__name__})"
            raise UpstreamFailure(cause, reached=True) from None

    async def close(self) -> None:
        await self._client.close()
