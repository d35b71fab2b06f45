"""One HTTP response of the proxy."""

from starlette.types import Send

from handrail.integrations.mcp import sse
from handrail.integrations.mcp.headers import RawHeaders, passed_on
from handrail.integrations.mcp.messages import Message, Rejection, encoded


class Responder:
    def __init__(self, send: Send) -> None:
        self._send = send
        self.headers: dict[str, str] = {}
        self.started = self.ended = False
        self.owns_stream = False
        """Whether the proxy began an event stream itself, before the server had been asked."""

    async def start(self, status: int, headers: RawHeaders, size: int | None = None) -> None:
        if self.owns_stream:
            return
        headers = passed_on(headers, self.headers)
        if size is not None:
            headers.append((b"content-length", b"%d" % size))
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes, *, last: bool = False) -> None:
        self.ended = last
        await self._send({"type": "http.response.body", "body": chunk, "more_body": not last})

    async def notify(self, notification: Message) -> None:
        await self.start(200, sse.HEADERS)
        self.owns_stream = True
        await self.write(sse.event_of(notification))

    async def whole(self, status: int, headers: RawHeaders, body: bytes) -> None:
        await self.start(status, headers, len(body))
        await self.write(body, last=True)

    async def json(
        self, value: Message, status: int = 200, headers: RawHeaders | None = None
    ) -> None:
        if self.owns_stream:
            await self.write(sse.event_of(value), last=True)
        else:
            self.headers["content-type"] = "application/json"
            await self.whole(status, headers or [], encoded(value))

    async def reject(self, rejection: Rejection) -> None:
        if self.ended:
            return
        if self.owns_stream or not self.started:
            await self.json(rejection.reply(), rejection.status)
        else:
            await self.write(b"", last=True)
