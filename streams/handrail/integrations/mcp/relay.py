"""Carries an HTTP request to the server and its reply back, showing the interceptor what passes."""

import re
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

from cachetools import TTLCache
from starlette.datastructures import Headers

from handrail.integrations.mcp import sse
from handrail.integrations.mcp.arguments import mirrored_in_headers
from handrail.integrations.mcp.calls import ProposedCall
from handrail.integrations.mcp.expiring_store import ExpiringStore
from handrail.integrations.mcp.headers import MCP_SESSION, header_value, is_stateless, passed_on
from handrail.integrations.mcp.interceptor import WATCHED_REQUESTS, Interceptor
from handrail.integrations.mcp.messages import (
    Message,
    Rejection,
    UpstreamFailure,
    answered_id,
    from_server,
    is_request,
    is_response,
    table_in,
)
from handrail.integrations.mcp.responder import Responder
from handrail.integrations.mcp.results import is_turned_away
from handrail.integrations.mcp.server_link import HttpLink, ServerLink
from handrail.integrations.mcp.sessions import PARENT_HEADER, SESSION_HEADER
from handrail.integrations.mcp.upstream import HttpUpstream, Reply, Upstream

_Handler = Callable[[Message], Awaitable[Message]]

_JSON = {"content-type": "application/json"}
_NO_RESULT = "the stream closed before the result"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RESUMABLE_KEPT, _RESUMABLE_SECONDS = 10_000, 3600


def conversation_of(headers: Headers) -> Hashable:
    """Within what a JSON-RPC ID is unique, as nearly as the proxy can tell."""
    names = (SESSION_HEADER, "authorization")
    return headers.get(MCP_SESSION) or tuple(map(headers.get, names))


class Relay:
    def __init__(self, interceptor: Interceptor, upstream: Upstream) -> None:
        self._interceptor, self._gate, self._upstream = interceptor, interceptor.gate, upstream
        # A client may ask for the rest of a cut stream, and the response then comes on that.
        self._cut_calls: ExpiringStore[ProposedCall] = ExpiringStore(
            partial(self._gate.fail, cause=_NO_RESULT, reached=True)
        )
        self._cut_requests: TTLCache[Hashable, _Handler] = TTLCache(
            _RESUMABLE_KEPT, _RESUMABLE_SECONDS
        )

    def link_for(self, headers: Headers, message: Message | None) -> ServerLink:
        return HttpLink(self._upstream, headers, message or {})

    async def pass_on(
        self, method: str, headers: Headers, message: Message | None, responder: Responder
    ) -> None:
        link, conversation = self.link_for(headers, message), conversation_of(headers)
        handler: _Handler | None = None
        if message and is_request(message) and message["method"] in WATCHED_REQUESTS:
            handler = partial(self._interceptor.response_for_client, message, link=link)
        sent = passed_on(headers.raw, {} if message is None else _JSON)
        async with self._upstream.exchange(method, sent, message) as reply:
            if handler and not reply.is_stream:
                body = await reply.body()
                if response := _response_in(body):
                    await responder.json(await handler(response), reply.status, reply.headers)
                else:
                    await responder.whole(reply.status, reply.headers, body)
                return
            await responder.start(reply.status, reply.headers)
            if not reply.is_stream:
                async for chunk in reply.chunks:
                    await responder.write(chunk)
            elif message and handler:
                key = (conversation, message["id"])
                self._cut_requests[key] = handler
                if await self._stream(reply, responder, link, message["id"], handler):
                    self._cut_requests.pop(key, None)
            else:
                resumed = conversation if "last-event-id" in headers else None
                async for event in sse.events_in(reply.chunks):
                    await responder.write(await self._seen(event, link, resumed))
            await responder.write(b"", last=True)

    async def run(
        self, running: ProposedCall, headers: Headers, message: Message, responder: Responder
    ) -> None:
        links = {SESSION_HEADER: running.session.id, PARENT_HEADER: running.call.id}
        mirrored = _mirrored_arguments(running) if is_stateless(headers) else {}
        sent = passed_on(headers.raw, _JSON | links | mirrored)
        cause, reached, answered, resumable = _NO_RESULT, True, False, False

        async def take(response: Message) -> Message:
            nonlocal answered
            answered = True
            return await self._interceptor.call_answered(running, response)

        try:
            async with self._upstream.exchange("POST", sent, running.forwarded(message)) as reply:
                if reply.is_stream and reply.status < 400:
                    await responder.start(reply.status, reply.headers)
                    # A stdio server has one stream for all calls, so it does not show who asks.
                    asker = running if isinstance(self._upstream, HttpUpstream) else None
                    link, request_id = running.request.link, message["id"]
                    async for event in sse.events_in(reply.chunks):
                        resumable = resumable or sse.has_id(event)
                        handler = None if answered else take
                        event = await self._handled(event, link, request_id, handler, asker)
                        await responder.write(event)
                else:
                    await self._whole(running, reply, responder, take)
                    return
        except Rejection as failure:
            cause, reached = str(failure), isinstance(failure, UpstreamFailure) and failure.reached
            raise
        finally:
            if not answered and resumable and not is_stateless(headers):
                key = (conversation_of(headers), message["id"])
                self._cut_calls.put(key, running, running.seconds_left)
            elif not answered:
                self._gate.fail(running, cause, reached=reached)
        await responder.write(b"", last=True)

    async def close(self) -> None:
        self._cut_calls.clear()
        await self._upstream.close()

    async def _whole(
        self, running: ProposedCall, reply: Reply, responder: Responder, take: _Handler
    ) -> None:
        cause = f"the server answered with HTTP {reply.status}, and no result"
        if reply.status in (401, 403):
            # The client learns of it from its retry, if this reply can no longer have a status.
            self._gate.catalog.forget()
            self._gate.turn_away(running, cause)
        body = await reply.body()
        response = _response_in(body)
        # A tool's own error may come with 400. A gateway's 5xx says nothing of the server behind
        # it, whatever its body looks like.
        if response and reply.status <= 400:
            await responder.json(await take(response), reply.status, reply.headers)
            return
        self._gate.fail(running, cause, reached=not is_turned_away(reply.status))
        if responder.owns_stream:
            raise UpstreamFailure(cause, reached=True)
        await responder.whole(reply.status, reply.headers, body)

    async def _stream(
        self,
        reply: Reply,
        responder: Responder,
        link: ServerLink,
        request_id: object,
        handler: _Handler,
    ) -> bool:
        """Whether the stream held the response."""
        answered = False
        async for event in sse.events_in(reply.chunks):
            handled = await self._handled(event, link, request_id, handler, None)
            answered = answered or handled is not event
            await responder.write(handled)
        return answered

    async def _handled(
        self,
        event: bytes,
        link: ServerLink,
        request_id: object,
        handler: _Handler | None,
        asker: ProposedCall | None,
    ) -> bytes:
        for message in sse.messages_in(event):
            if handler and answered_id(message) == request_id:
                return sse.event_of(await handler(message), event)
            self._interceptor.note(message, link, asker)
        return event

    async def _seen(self, event: bytes, link: ServerLink, resumed: Hashable | None) -> bytes:
        for message in sse.messages_in(event):
            self._interceptor.note(message, link)
            key = (resumed, answered_id(message))
            if running := self._cut_calls.take(key):
                return sse.event_of(await self._interceptor.call_answered(running, message), event)
            if handler := self._cut_requests.pop(key, None):
                return sse.event_of(await handler(message), event)
        return event


def _response_in(body: bytes) -> Message | None:
    return next(filter(is_response, from_server(body)), None)


def _mirrored_arguments(running: ProposedCall) -> dict[str, str]:
    """The client's own such headers know nothing of defaults and conversions."""
    request = running.request
    mirrored = mirrored_in_headers(table_in(request.schemas, "inputSchema"), request.arguments)
    return {
        f"mcp-param-{name.lower()}": header_value(value)
        for name, value in mirrored
        if _HEADER_NAME.fullmatch(name)
    }
