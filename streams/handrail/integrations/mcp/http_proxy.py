"""The proxy's HTTP side, as an ASGI application."""

import asyncio
from collections.abc import Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.mcp import headers as rules
from handrail.integrations.mcp import messages
from handrail.integrations.mcp.gate import CallGate, OwnResult
from handrail.integrations.mcp.messages import Message, Rejection
from handrail.integrations.mcp.relay import Relay, Responder, conversation_of
from handrail.integrations.mcp.sessions import NODE_HEADER, SESSION_HEADER, origin_of
from handrail.integrations.mcp.upstream import Upstream

_ROUTES = {"/mcp": ("POST", "GET", "DELETE"), "/sources": ("POST",), "/healthz": ("GET",)}


class _Source(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    label: str | None = "Prompt"
    guardrail: str | None = None


class HttpProxy:
    def __init__(self, gate: CallGate, upstream: Upstream, key: str | None = None) -> None:
        self._gate, self._key = gate, key
        self._relay = Relay(gate, upstream)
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
            await self._relay.pass_on(request.method, request.headers, message, responder)

    async def _call(self, headers: Headers, message: Message, responder: Responder) -> None:
        caller = origin_of(headers, messages.meta_of(message))
        key = (conversation_of(headers), message["id"])
        waiting = self._admitting.setdefault(key, set())
        try:
            with _listed_in(waiting):
                outcome = await self._gate.admit(message, caller)
        finally:
            if not waiting:
                del self._admitting[key]
        if call := outcome.call:
            responder.headers |= {SESSION_HEADER: call.session_id, NODE_HEADER: call.id}
        if isinstance(outcome, OwnResult):
            await responder.json(outcome.response(message))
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
            given = msgspec.convert(messages.read_json(body), _Source)
            session, _ = sessions.of(origin_of(headers, {}))
            decision = await sessions.source(session, given.text, given.label, given.guardrail)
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
