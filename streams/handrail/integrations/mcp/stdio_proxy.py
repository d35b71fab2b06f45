"""The proxy as a stdio server itself, between one client and the server that it starts."""

import asyncio
import secrets
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import BinaryIO

from handrail.integrations.mcp import messages
from handrail.integrations.mcp.gate import AdmittedCall, CallGate, OwnResult
from handrail.integrations.mcp.headers import MCP_SESSION
from handrail.integrations.mcp.messages import Message, Rejection
from handrail.integrations.mcp.server_process import ServerProcess
from handrail.integrations.mcp.sessions import CallOrigin, origin_of


class StdioProxy:
    def __init__(self, gate: CallGate, child: ServerProcess) -> None:
        self._gate, self._child = gate, child
        self._headers = {MCP_SESSION: secrets.token_hex(16)}
        """One process is one client, so its calls share a session."""
        self._admitting: dict[object, asyncio.Task[None]] = {}
        self._open: dict[object, AdmittedCall | None] = {}
        """The client's requests that have no response yet, and for a call its state."""

    async def from_client(self) -> None:
        async for line in _lines():
            try:
                self._take(line)
            except Rejection as rejection:
                _write(rejection.reply())

    async def from_server(self) -> None:
        async for message in self._child.messages():
            if running := self._open.pop(messages.answered_id(message), None):
                message = await self._gate.finish(running, message)
            _write(message)

    async def answered(self) -> None:
        while self._open:
            await asyncio.sleep(0.02)

    def close(self) -> None:
        for task in self._admitting.values():
            task.cancel()
        for running in filter(None, self._open.values()):
            self._gate.fail(running, "the server or the client ended first", reached=True)

    def _take(self, line: bytes | None) -> None:
        if line is None:
            raise Rejection(f"a message is over the limit of {messages.REQUEST_BYTES // 2**20} MB")
        message = messages.from_client(line)
        if message.get("method") == messages.CANCELLED:
            self._cancel(messages.id_of(messages.table_in(message, "params"), "requestId"))
        if not messages.is_request(message):
            self._child.send(message)
            return
        try:
            # Otherwise another request's response could be recorded as a call's result.
            if message["id"] in self._open:
                raise Rejection("this ID belongs to a request that is still open")
            if message["method"] == messages.CALL:
                caller = origin_of(self._headers, messages.meta_of(message))
                self._admitting[message["id"]] = asyncio.create_task(self._call(message, caller))
            else:
                self._child.send(message)
            self._open[message["id"]] = None
        except Rejection as rejection:
            rejection.request_id = message["id"]
            raise

    async def _call(self, message: Message, caller: CallOrigin) -> None:
        outcome = await self._gate.admit(message, caller)
        del self._admitting[message["id"]]
        if isinstance(outcome, OwnResult):
            self._open.pop(message["id"], None)
            _write(outcome.response(message))
        else:
            self._open[message["id"]] = outcome
            self._child.send(outcome.request(message))

    def _cancel(self, request_id: object) -> None:
        if task := self._admitting.pop(request_id, None):
            task.cancel()
        if running := self._open.pop(request_id, None):
            self._gate.fail(running, "the client cancelled it", reached=True)


async def serve_stdio(gate: CallGate, command: Sequence[str]) -> int:
    """Until either side ends. Gives the server's exit status if it ended first, or else 0."""
    child = await ServerProcess.start(command)
    pipe = StdioProxy(gate, child)

    async def serve_client() -> None:
        await pipe.from_client()
        with suppress(TimeoutError):  # A script may close its end and still read the answers.
            await asyncio.wait_for(pipe.answered(), 10)

    client, server = asyncio.create_task(serve_client()), asyncio.create_task(pipe.from_server())
    try:
        done, _ = await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
    finally:
        client.cancel()
        server.cancel()
        pipe.close()
        status = await child.stop()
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
