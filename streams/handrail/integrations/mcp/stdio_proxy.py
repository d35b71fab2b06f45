"""The proxy as a stdio server itself, between one client and the server that it starts."""

import asyncio
import secrets
import sys
import threading
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from cachetools import LRUCache

from handrail.integrations.mcp import messages
from handrail.integrations.mcp.background import BackgroundTasks
from handrail.integrations.mcp.calls import OwnResult, ProposedCall
from handrail.integrations.mcp.headers import MCP_SESSION
from handrail.integrations.mcp.interceptor import WATCHED_REQUESTS, Interceptor
from handrail.integrations.mcp.messages import Message, Rejection, UpstreamFailure
from handrail.integrations.mcp.server_link import ANSWER_SECONDS, no_answer, own_request
from handrail.integrations.mcp.server_process import ServerProcess
from handrail.integrations.mcp.sessions import origin_of
from handrail.integrations.mcp.tasks import UPDATE

_CANCELLED_KEPT = 1_000
_ENDED = "the server has ended"


class _StdioLink:
    def __init__(self, proxy: "StdioProxy", like: Message) -> None:
        self._proxy, self._like = proxy, like
        self.connection = self.audience = proxy.connection
        self.headers = {MCP_SESSION: proxy.connection}

    async def ask(self, method: str, params: Message) -> Message:
        return await self._proxy.ask(own_request(method, params, self._like))


class StdioProxy:
    def __init__(self, interceptor: Interceptor, server: ServerProcess) -> None:
        self.connection = secrets.token_hex(16)
        """One process is one client, so its calls share a session."""
        self._interceptor, self._gate, self._server = interceptor, interceptor.gate, server
        self._link = _StdioLink(self, {})
        self._work = BackgroundTasks()
        # Each by JSON-RPC ID. A client's request is first deciding, and then open.
        self._deciding: dict[object, asyncio.Task[object]] = {}
        self._open: dict[object, ProposedCall | Message] = {}
        self._own: dict[object, asyncio.Future[Message]] = {}
        self._cancelled: LRUCache[object, ProposedCall] = LRUCache(_CANCELLED_KEPT)
        """Calls that the server may answer all the same."""

    async def from_client(self) -> None:
        async for line in _lines():
            try:
                await self._take(line)
            except Rejection as rejection:
                _write(rejection.reply())

    async def from_server(self) -> None:
        async for message in self._server.messages(lambda: [*self._open, *self._own]):
            request_id = messages.answered_id(message)
            if own := self._own.pop(request_id, None):
                if not own.done():
                    own.set_result(message)
            elif isinstance(request := self._open.get(request_id), dict):
                # Handling it may take a request of the proxy's own, whose response this loop reads.
                if request["method"] in WATCHED_REQUESTS:
                    self._work.start(self._pass_back(request, message))
                else:
                    del self._open[request_id]
                    _write(message)
            elif running := request or self._cancelled.pop(request_id, None):
                _write(await self._interceptor.call_answered(running, message))
                self._open.pop(request_id, None)
            else:
                self._interceptor.note(message, self._link)
                _write(message)
        await self._work.wait(1)

    async def ask(self, request: Message) -> Message:
        if not self._server.send(request):
            raise UpstreamFailure(_ENDED, reached=False)
        # If it times out it stays listed, so that a late response does not reach the client.
        answered: asyncio.Future[Message] = asyncio.Future()
        self._own[request["id"]] = answered
        try:
            return await asyncio.wait_for(answered, ANSWER_SECONDS)
        except TimeoutError:
            raise no_answer(request["method"]) from None

    async def answered(self) -> None:
        while self._open or self._deciding:
            await asyncio.sleep(0.02)

    def close(self) -> None:
        self._work.cancel()
        for running in self._open.values():
            if isinstance(running, ProposedCall):
                self._gate.fail(running, "the server or the client ended first", reached=True)

    async def _take(self, line: bytes | None) -> None:
        if line is None:
            raise Rejection(f"a message is over the limit of {messages.REQUEST_BYTES // 2**20} MB")
        message = messages.from_client(line)
        if message.get("method") == messages.CANCELLED:
            self._cancel(messages.id_of(messages.table_in(message, "params"), "requestId"))
        if self._interceptor.is_answer_to_a_tool(message, self._link):
            self._work.start(self._pass_on_answer(message))
        elif not messages.is_request(message):
            self._server.send(message)
        # Otherwise another request's response could be recorded as a call's result.
        elif any(message["id"] in each for each in (self._deciding, self._open, self._cancelled)):
            rejection = Rejection("this ID belongs to a request that is still open")
            rejection.request_id = message["id"]
            raise rejection
        elif message["method"] == messages.CALL:
            self._decide(message, self._call(message))
        elif message["method"] == UPDATE:
            self._decide(message, self._pass_on(message))
        else:
            await self._pass_on(message)

    def _decide(self, request: Message, work: Coroutine[Any, Any, None]) -> None:
        """It may wait for a reviewer, so the client's other messages go on meanwhile."""

        def ended(task: asyncio.Task[object]) -> None:
            del self._deciding[request["id"]]
            if not task.cancelled() and (error := task.exception()):
                failure = Rejection("it could not decide this request", messages.INTERNAL_ERROR)
                rejection = error if isinstance(error, Rejection) else failure
                _write(rejection.reply() | {"id": request["id"]})

        self._deciding[request["id"]] = task = self._work.start(work)
        task.add_done_callback(ended)

    async def _call(self, message: Message) -> None:
        async def notify(notification: Message, _: object) -> None:
            _write(notification)

        link = _StdioLink(self, message)
        origin = origin_of(link.headers, messages.meta_of(message))
        outcome = await self._gate.admit(message, origin, link, notify)
        if isinstance(outcome, OwnResult):
            _write(self._interceptor.own_response(message, outcome))
        elif self._server.send(outcome.forwarded(message)):
            self._open[message["id"]] = outcome
        else:
            self._gate.fail(outcome, _ENDED, reached=False)
            raise UpstreamFailure(_ENDED, reached=False)

    async def _pass_on(self, request: Message) -> None:
        if response := await self._interceptor.response_in_servers_place(request, self._link):
            _write(response)
        else:
            self._open[request["id"]] = request
            self._server.send(request)

    async def _pass_on_answer(self, answer: Message) -> None:
        self._server.send(await self._interceptor.answer_for_server(answer, self._link))

    async def _pass_back(self, request: Message, response: Message) -> None:
        link = _StdioLink(self, request)
        response = await self._interceptor.response_for_client(request, response, link)
        self._open.pop(request["id"], None)
        _write(response)

    def _cancel(self, request_id: object) -> None:
        if task := self._deciding.get(request_id):
            task.cancel()
        if isinstance(running := self._open.pop(request_id, None), ProposedCall):
            self._cancelled[request_id] = running
            self._gate.fail(running, "the client cancelled it", reached=True)


async def serve_stdio(interceptor: Interceptor, command: Sequence[str]) -> int:
    """Until either side ends. Gives the server's exit status if it ended first, or else 0."""
    process = await ServerProcess.start(command)
    proxy = StdioProxy(interceptor, process)

    async def serve_client() -> None:
        await proxy.from_client()
        with suppress(TimeoutError):  # A script may close its end and still read the answers.
            await asyncio.wait_for(proxy.answered(), 10)

    client, server = asyncio.create_task(serve_client()), asyncio.create_task(proxy.from_server())
    try:
        done, _ = await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
    finally:
        client.cancel()
        server.cancel()
        proxy.close()
        status = await process.stop()
    for task in done:
        task.result()
    return 0 if client in done else status


async def _lines() -> AsyncIterator[bytes | None]:
    """Standard input's lines, with None for one that is over the limit."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[bytes | None] = asyncio.Queue(16)

    def read(source: BinaryIO) -> None:
        line: bytes | None = None
        with suppress(Exception):  # The loop has ended.
            while line != b"":
                line = _line(source)
                asyncio.run_coroutine_threadsafe(queue.put(line), loop).result()

    # A thread, since asyncio cannot wait on a file; and its own reader, which exit does not lock.
    source = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    threading.Thread(target=read, args=[source], daemon=True).start()
    while (line := await queue.get()) != b"":
        if line is None or line.strip():
            yield line


def _line(source: BinaryIO) -> bytes | None:
    line = source.readline(messages.REQUEST_BYTES + 1)
    if len(line) <= messages.REQUEST_BYTES:
        return line
    while line and not line.endswith(b"\n"):
        line = source.readline(2**20)
    return None


def _write(message: Message) -> None:
    with suppress(BrokenPipeError):
        sys.stdout.buffer.write(messages.encoded(message) + b"\n")
        sys.stdout.buffer.flush()
