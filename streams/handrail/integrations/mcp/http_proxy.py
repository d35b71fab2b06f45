"""The proxy's HTTP side, as an ASGI application."""

import asyncio
from collections.abc import Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from handrail.client import AsyncCall
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.mcp import headers as rules
from handrail.integrations.mcp import messages
from handrail.integrations.mcp.calls import OwnResult
from handrail.integrations.mcp.interceptor import Interceptor
from handrail.integrations.mcp.messages import Message, Rejection
from handrail.integrations.mcp.relay import Relay, conversation_of
from handrail.integrations.mcp.responder import Responder
from handrail.integrations.mcp.server_link import AccessRefused
from handrail.integrations.mcp.sessions import NODE_HEADER, SESSION_HEADER, origin_of
from handrail.integrations.mcp.upstream import Upstream

_ROUTES = {"/mcp": ("POST", "GET", "DELETE"), "/sources": ("POST",), "/healthz": ("GET",)}


class _SourceBody(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    label: str | None = "Prompt"
    guardrail: str | None = None
    trusted: bool | None = None


class HttpProxy:
    def __init__(
        self, interceptor: Interceptor, upstream: Upstream, key: str | None = None
    ) -> None:
        self._interceptor, self._gate, self._key = interceptor, interceptor.gate, key
        self._relay = Relay(interceptor, upstream)
        self._admitting: dict[Hashable, set[asyncio.Task[Any]]] = {}
        self._passing: set[asyncio.Task[Any]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request, responder, message = Request(scope, receive), Responder(send), None
        try:
            path = self._route(request, responder)
            body = await _body_of(request) if request.method == "POST" else None
            if path == "/healthz":
                await responder.json({"status": "ok"})
            elif path == "/sources":
                await self._record_source(request.headers, body or b"", responder)
            else:
                message = None if body is None else messages.from_client(body)
                await _while_connected(self._serve(request, message, responder), receive, responder)
        except AccessRefused as refused:
            await responder.whole(refused.status, refused.headers, refused.body)
        except Rejection as rejection:
            if message is not None:
                rejection.request_id = messages.id_of(message)
            await responder.reject(rejection)
        except ClientDisconnect:
            pass

    def wind_down(self) -> None:
        """End each request but the running calls, whose results are worth a short wait."""
        for task in self._passing.union(*self._admitting.values()):
            task.cancel()

    async def close(self) -> None:
        await self._relay.close()

    def _route(self, request: Request, responder: Responder) -> str:
        path: str = request.scope["path"].rstrip("/")
        if path != "/healthz":
            rules.check_caller(request.headers, self._key)
            rules.check_values(request.headers)
        if path not in _ROUTES:
            raise Rejection(f"there is no {quoted(path or '/')}; MCP is at /mcp", status=404)
        if request.method not in _ROUTES[path]:
            responder.headers["allow"] = ", ".join(_ROUTES[path])
            raise Rejection(f"{path} takes {responder.headers['allow']}", status=405)
        return path

    async def _serve(self, request: Request, message: Message | None, responder: Responder) -> None:
        if message is not None:
            rules.check_agreement(request.headers, message)
            if message.get("method") == messages.CALL:
                await self._call(request.headers, message, responder)
                return
            if message.get("method") == messages.CANCELLED:
                self._cancel(request.headers, message)
        with _listed_in(self._passing):
            link = self._relay.link_for(request.headers, message)
            if message and messages.is_request(message):
                if response := await self._interceptor.response_in_servers_place(message, link):
                    await responder.json(response)
                    return
            elif message and self._interceptor.is_answer_to_a_tool(message, link):
                message = await self._interceptor.answer_for_server(message, link)
            await self._relay.pass_on(request.method, request.headers, message, responder)

    async def _call(self, headers: Headers, message: Message, responder: Responder) -> None:
        origin = origin_of(headers, messages.meta_of(message))
        link = self._relay.link_for(headers, message)

        def name(call: AsyncCall | None) -> None:
            if call:
                responder.headers |= {SESSION_HEADER: call.session_id, NODE_HEADER: call.id}

        async def notify(notification: Message, call: AsyncCall | None) -> None:
            if "text/event-stream" in headers.get("accept", ""):
                name(call)
                await responder.notify(notification)

        key = (conversation_of(headers), message["id"])
        waiting = self._admitting.setdefault(key, set())
        try:
            with _listed_in(waiting):
                outcome = await self._gate.admit(message, origin, link, notify)
        finally:
            if not waiting:
                del self._admitting[key]
        name(outcome.call)
        if isinstance(outcome, OwnResult):
            await responder.json(self._interceptor.own_response(message, outcome))
        else:
            await self._relay.run(outcome, headers, message, responder)

    def _cancel(self, headers: Headers, message: Message) -> None:
        """The server has not heard of a held call, so its cancellation is the proxy's to obey."""
        request_id = messages.id_of(messages.table_in(message, "params"), "requestId")
        if not rules.is_stateless(headers):
            for task in self._admitting.get((conversation_of(headers), request_id), ()):
                task.cancel()

    async def _record_source(self, headers: Headers, body: bytes, responder: Responder) -> None:
        sessions = self._gate.sessions
        try:
            given = msgspec.convert(messages.read_json(body), _SourceBody)
            session, _ = sessions.of(origin_of(headers, {}))
            decision = await sessions.source(
                session, given.text, given.label, given.guardrail, given.trusted
            )
        except msgspec.ValidationError as error:
            raise Rejection(f"this is not a source: {error}") from None
        except HandrailError as error:
            raise Rejection(str(error), messages.INTERNAL_ERROR, 503) from None
        if not decision.accepted:
            raise Rejection(decision.message, status=422)
        responder.headers |= {SESSION_HEADER: session.id, NODE_HEADER: decision.event_id}
        await responder.json({"session": session.id, "node": decision.event_id})


@contextmanager
def _listed_in(tasks: set[asyncio.Task[Any]]) -> Iterator[None]:
    task = asyncio.current_task()
    assert task is not None
    tasks.add(task)
    try:
        yield
    finally:
        tasks.discard(task)


async def _body_of(request: Request) -> bytes:
    # A web page can send other types without asking first.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise Rejection("send Content-Type: application/json", status=415)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > messages.REQUEST_BYTES:
            limit = messages.REQUEST_BYTES // 2**20
            raise Rejection(f"the message is over the limit of {limit} MB", status=413)
    return bytes(body)


async def _while_connected(
    work: Coroutine[Any, Any, None], receive: Receive, responder: Responder
) -> None:
    """A closed stream cancels its request."""

    async def cancel_on_disconnect() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        # After the response, the work is only handing its connection back.
        if not responder.ended:
            working.cancel()

    working = asyncio.create_task(work)
    watching = asyncio.create_task(cancel_on_disconnect())
    try:
        await asyncio.wait([working])
    finally:
        working.cancel()
        watching.cancel()
    if working.cancelled():
        raise Rejection("the request was cancelled", messages.INTERNAL_ERROR, 200)
    working.result()
