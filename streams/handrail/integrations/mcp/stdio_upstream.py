"""A stdio server, made to answer as a Streamable HTTP one does.

A client that opens with `initialize` gets a process of its own, since the handshake is state.
Stateless clients share one, so requests and their progress are given IDs that cannot collide.
"""

import asyncio
import itertools
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from starlette.datastructures import Headers

from handrail.integrations.mcp import sse
from handrail.integrations.mcp.headers import MCP_SESSION, RawHeaders, is_stateless
from handrail.integrations.mcp.messages import (
    CANCELLED,
    PROGRESS,
    Message,
    Rejection,
    UnreadableResponse,
    UpstreamFailure,
    answered_id,
    encoded,
    id_of,
    is_request,
    meta_of,
    table_in,
)
from handrail.integrations.mcp.server_process import ServerProcess
from handrail.integrations.mcp.upstream import Reply

PROCESSES = 32

_UNHEARD_KEPT = 100
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_STATELESS_STATUS = {-32601: 404, -32020: 400, -32021: 400, -32022: 400}


class _Stream:
    """What the server says about one request or, with none, on the client's GET stream."""

    def __init__(self, request: Message | None, private: bool) -> None:
        self.request, self.private = request, private
        self.queue: asyncio.Queue[Message | None] = asyncio.Queue()


class _Peer:
    def __init__(self, child: ServerProcess, *, shared: bool) -> None:
        self.child, self.shared = child, shared
        self.streams: dict[object, _Stream] = {}
        self._unheard: deque[Message] = deque(maxlen=_UNHEARD_KEPT)
        """What the server said of its own accord while its client had no stream open."""
        self._numbers = itertools.count(1)
        self.reading = asyncio.create_task(self._read())

    @contextmanager
    def stream(self, request: Message | None, private: bool = False) -> Iterator[_Stream]:
        number = next(self._numbers)
        stream = self.streams[number] = _Stream(request, private)
        while self._unheard and not private:
            stream.queue.put_nowait(self._unheard.popleft())
        if request is not None:
            sent = request | {"id": number}
            if "progressToken" in meta_of(request):
                meta = meta_of(request) | {"progressToken": number}
                sent["params"] = request["params"] | {"_meta": meta}
            if not self.child.send(sent):
                del self.streams[number]
                raise UpstreamFailure("the server has ended", reached=False)
        try:
            yield stream
        finally:
            if self.streams.pop(number, None) and request is not None:
                self._send_cancellation(number)

    def tell(self, message: Message) -> None:
        if message.get("method") != CANCELLED:
            self.child.send(message)
        elif not self.shared:  # There, it could name another client's request.
            cancelled = id_of(table_in(message, "params"), "requestId")
            for number, stream in list(self.streams.items()):
                if stream.request and stream.request["id"] == cancelled:
                    self.streams.pop(number).queue.put_nowait(None)
                    self._send_cancellation(number)

    def _send_cancellation(self, number: object) -> None:
        self.child.send({"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": number}})

    def _unanswered(self) -> list[object]:
        return [number for number, stream in self.streams.items() if stream.request]

    async def _read(self) -> None:
        async for message in self.child.messages(self._unanswered):
            if stream := self._addressee(message):
                stream.queue.put_nowait(message)
            elif not self.shared and message.get("method") not in (None, PROGRESS):
                self._unheard.append(message)
        for stream in self.streams.values():
            stream.queue.put_nowait(None)

    def _addressee(self, message: Message) -> _Stream | None:
        """The stream that a message is for, with that client's own IDs put back in it."""
        params = table_in(message, "params")
        meta = meta_of(message) or table_in(table_in(message, "result"), "_meta")
        subscriber = self.streams.get(id_of(meta, _SUBSCRIPTION))
        if subscriber and subscriber.request:
            meta[_SUBSCRIPTION] = subscriber.request["id"]
        if "method" not in message:
            stream = self.streams.pop(answered_id(message), None)
            message["id"] = stream and stream.request and stream.request["id"]
            return stream
        if message["method"] == PROGRESS:
            stream = self.streams.get(id_of(params, "progressToken"))
            if stream and stream.request:
                params["progressToken"] = meta_of(stream.request).get("progressToken")
            return stream
        # Nothing says whose this is, so on a shared process it could reach the wrong client.
        if subscriber or self.shared:
            return subscriber
        return next((each for each in reversed(self.streams.values()) if not each.private), None)


class StdioUpstream:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._peers: dict[str | None, _Peer] = {}
        """By MCP session, the longest unused first. The shared process is under None."""
        self._starting = asyncio.Lock()
        self._stopping: set[asyncio.Task[int]] = set()

    @asynccontextmanager
    async def exchange(
        self, method: str, headers: RawHeaders, message: Message | None, *, private: bool = False
    ) -> AsyncIterator[Reply]:
        session, peer = await self._peer_for(Headers(raw=headers), message)
        own = [(MCP_SESSION.encode(), session.encode())] if session else []
        if method == "DELETE":
            self._retire(session)
            yield Reply(200, [], _chunks())
        elif message is None:
            with peer.stream(None) as stream:
                yield Reply(200, own + sse.HEADERS, _events(stream, None))
        elif not is_request(message):
            peer.tell(message)
            yield Reply(202, own, _chunks())
        else:
            with peer.stream(message, private) as stream:
                first = await stream.queue.get()
                if first is None:
                    cause = "the server ended, or the request was cancelled, before its answer"
                    raise UpstreamFailure(cause, reached=True)
                if isinstance(first, UnreadableResponse):
                    raise _failure_for(first)
                if "method" in first:
                    yield Reply(200, own + sse.HEADERS, _events(stream, first))
                else:
                    code = table_in(first, "error").get("code") if peer.shared else None
                    status = _STATELESS_STATUS.get(code, 200) if isinstance(code, int) else 200
                    own.append((b"content-type", b"application/json"))
                    yield Reply(status, own, _chunks(encoded(first)))

    async def close(self) -> None:
        for session in list(self._peers):
            self._retire(session)
        await asyncio.gather(*self._stopping)

    async def _peer_for(
        self, headers: Headers, message: Message | None
    ) -> tuple[str | None, _Peer]:
        for session in [session for session, peer in self._peers.items() if peer.reading.done()]:
            self._retire(session)
        if is_stateless(headers):
            if message is None:
                raise Rejection("this revision of MCP takes only POST", status=405)
            return None, self._peers.get(None) or await self._start(None)
        if message and message.get("method") == "initialize":
            session = secrets.token_hex(16)
            return session, await self._start(session)
        if (session := headers.get(MCP_SESSION)) is None:
            raise Rejection('send "initialize" first, and then its Mcp-Session-Id')
        if session not in self._peers:
            raise Rejection('this MCP session has ended; send "initialize" again', status=404)
        self._peers[session] = self._peers.pop(session)
        return session, self._peers[session]

    async def _start(self, session: str | None) -> _Peer:
        async with self._starting:
            if session in self._peers:
                return self._peers[session]
            if len(self._peers) >= PROCESSES:
                # Many clients never end their sessions.
                idle = [name for name, peer in self._peers.items() if name and not peer.streams]
                if not idle:
                    raise Rejection(f"all {PROCESSES} server processes are in use", status=503)
                self._retire(idle[0])
            child = await ServerProcess.start(self._command)
            self._peers[session] = _Peer(child, shared=session is None)
            return self._peers[session]

    def _retire(self, session: str | None) -> None:
        stopping = asyncio.create_task(self._peers.pop(session).child.stop())
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopping.discard)


def _failure_for(response: UnreadableResponse) -> UpstreamFailure:
    return UpstreamFailure(response.cause, reached=True)


async def _chunks(*chunks: bytes) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk


async def _events(stream: _Stream, first: Message | None) -> AsyncIterator[bytes]:
    message = first or await stream.queue.get()
    while message is not None:
        if isinstance(message, UnreadableResponse):
            raise _failure_for(message)
        yield sse.event_of(message)
        message = await stream.queue.get() if "method" in message else None
