"""Carries a request to the server and its reply back, and finds the results of calls in replies."""

from collections.abc import Hashable

from starlette.datastructures import Headers
from starlette.types import Send

from handrail.integrations.mcp import sse
from handrail.integrations.mcp.expiring_store import ExpiringStore
from handrail.integrations.mcp.gate import AdmittedCall, CallGate
from handrail.integrations.mcp.headers import MCP_SESSION, RawHeaders, is_stateless, passed_on
from handrail.integrations.mcp.messages import (
    REPLY_BYTES,
    Message,
    Rejection,
    UpstreamFailure,
    answered_id,
    encoded,
    from_server,
)
from handrail.integrations.mcp.sessions import PARENT_HEADER, SESSION_HEADER
from handrail.integrations.mcp.upstream import Reply, Upstream

_JSON = {"content-type": "application/json"}
_NO_RESULT = "the stream closed before the result"


class Responder:
    """One HTTP response."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.headers: dict[str, str] = {}
        self.started = self.ended = False

    async def start(self, status: int, headers: RawHeaders, size: int | None = None) -> None:
        headers = passed_on(headers, self.headers)
        if size is not None:
            headers.append((b"content-length", b"%d" % size))
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes, *, last: bool = False) -> None:
        self.ended = last
        await self._send({"type": "http.response.body", "body": chunk, "more_body": not last})

    async def whole(self, status: int, headers: RawHeaders, body: bytes) -> None:
        await self.start(status, headers, len(body))
        await self.write(body, last=True)

    async def json(self, value: object, status: int = 200) -> None:
        self.headers |= _JSON
        await self.whole(status, [], encoded(value))

    async def reject(self, rejection: Rejection) -> None:
        if not self.started:
            await self.json(rejection.reply(), rejection.status)
        elif not self.ended:
            await self.write(b"", last=True)


def conversation_of(headers: Headers) -> Hashable:
    """Within what a JSON-RPC ID is unique, as nearly as the proxy can tell."""
    names = (SESSION_HEADER, "authorization")
    return headers.get(MCP_SESSION) or tuple(map(headers.get, names))


class Relay:
    def __init__(self, gate: CallGate, upstream: Upstream) -> None:
        self._gate, self._upstream = gate, upstream
        self._resumable: ExpiringStore[AdmittedCall] = ExpiringStore(
            lambda running: gate.fail(running, _NO_RESULT, reached=True)
        )

    async def pass_on(
        self, method: str, headers: Headers, message: Message | None, responder: Responder
    ) -> None:
        sent = passed_on(headers.raw, {} if message is None else _JSON)
        async with self._upstream.exchange(method, sent, message) as reply:
            await responder.start(reply.status, reply.headers)
            if reply.is_stream and "last-event-id" in headers:
                async for event in sse.events_in(reply.chunks):
                    await responder.write(await self._resumed(conversation_of(headers), event))
            else:
                async for chunk in reply.chunks:
                    await responder.write(chunk)
            await responder.write(b"", last=True)

    async def run(
        self, running: AdmittedCall, headers: Headers, message: Message, responder: Responder
    ) -> None:
        links = {SESSION_HEADER: running.session.id, PARENT_HEADER: running.call.id}
        sent = passed_on(headers.raw, _JSON | links)
        cause, reached, resumable = _NO_RESULT, True, False
        try:
            async with self._upstream.exchange("POST", sent, running.request(message)) as reply:
                if not reply.is_stream:
                    await self._whole(running, reply, responder)
                    return
                await responder.start(reply.status, reply.headers)
                async for event in sse.events_in(reply.chunks):
                    resumable = resumable or sse.has_id(event)
                    await responder.write(await self._seen(running, message["id"], event))
        except Rejection as failure:
            cause, reached = str(failure), isinstance(failure, UpstreamFailure) and failure.reached
            raise
        finally:
            if resumable and not (running.ended or is_stateless(headers)):
                key = (conversation_of(headers), message["id"])
                self._resumable.put(key, running, running.seconds_left)
            else:
                self._gate.fail(running, cause, reached=reached)
        await responder.write(b"", last=True)

    async def close(self) -> None:
        self._resumable.clear()
        await self._upstream.close()

    async def _whole(self, running: AdmittedCall, reply: Reply, responder: Responder) -> None:
        buffer = bytearray()
        async for chunk in reply.chunks:
            buffer += chunk
            if len(buffer) > REPLY_BYTES:
                raise UpstreamFailure(sse.TOO_LARGE, reached=True)
        body = bytes(buffer)
        response = next(iter(from_server(body)), {})
        # A gateway's 5xx says nothing of the server behind it, whatever its body looks like.
        if reply.status < 500 and "jsonrpc" in response and response.keys() & {"result", "error"}:
            body = encoded(await self._gate.finish(running, response))
        else:
            cause = f"the server answered with HTTP {reply.status}, and no result"
            self._gate.fail(running, cause, reached=not 400 <= reply.status < 500)
        await responder.whole(reply.status, reply.headers, body)

    async def _seen(self, running: AdmittedCall, request_id: object, event: bytes) -> bytes:
        for message in sse.messages_in(event):
            if answered_id(message) == request_id and not running.ended:
                return sse.event_of(await self._gate.finish(running, message), event)
        return event

    async def _resumed(self, conversation: Hashable, event: bytes) -> bytes:
        for message in sse.messages_in(event):
            if running := self._resumable.take((conversation, answered_id(message))):
                return await self._seen(running, message["id"], event)
        return event
