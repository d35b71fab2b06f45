"""A stdio server's process: one message a line, each way."""

import asyncio
import logging
import os
import re
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress

from handrail.integrations.mcp.messages import (
    REPLY_BYTES,
    Message,
    UnreadableResponse,
    UpstreamFailure,
    encoded,
    from_server,
)
from handrail.integrations.mcp.sse import TOO_LARGE
from handrail.printable import printable

_GRACE_SECONDS = 2
_END_BYTES = 1024
# The Python SDK writes a response's ID before its result, and the TypeScript SDK after it.
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*(-?\d{1,20}|"[^"\\]*")'
_RESPONSE = re.compile(rb'\s*\{\s*(?:(?:%b|%b)\s*,\s*)*"(?:result|error)"' % (_VERSION, _ID))
_ID_AT_END = re.compile(rb"%b\s*(?:,\s*%b\s*)?\}\s*\Z" % (_ID, _VERSION))
_log = logging.getLogger("handrail.proxy")


class ServerProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout

    @classmethod
    async def start(cls, command: Sequence[str]) -> "ServerProcess":
        # With the proxy's own credentials, a server could write to the topics.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HANDRAIL_")}
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=environment,
                limit=REPLY_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            cause = f"cannot start {command[0]}: {error.strerror}"
            raise UpstreamFailure(cause, reached=False) from None
        return cls(process)

    def send(self, message: Message) -> bool:
        """False if the server can no longer be written to."""
        if self._input.is_closing() or self._process.returncode is not None:
            return False
        self._input.write(encoded(message) + b"\n")
        return True

    async def messages(self, unanswered: Callable[[], list[object]]) -> AsyncIterator[Message]:
        """Until the server ends. A response that cannot be read becomes an error with its ID."""
        while True:
            line, is_whole = await self._line()
            if not line:
                return
            messages = from_server(line) if is_whole else []
            if not messages and line.strip():
                shown = printable(line[:200].decode(errors="replace").rstrip())
                _log.warning("The server wrote a line that is not a message: %s", shown)
                if (request_id := _id_in_unreadable(line, unanswered())) is not None:
                    cause = "the server's reply cannot be read" if is_whole else TOO_LARGE
                    messages = [UnreadableResponse(request_id, cause)]
            for message in messages:
                yield message

    async def _line(self) -> tuple[bytes, bool]:
        """A line, or only the two ends of one that is over the limit."""
        head = tail = b""
        while True:
            try:
                last = await self._output.readuntil(b"\n")
            except asyncio.IncompleteReadError as ended:
                last = ended.partial
            except asyncio.LimitOverrunError as overrun:
                part = await self._output.readexactly(overrun.consumed)
                head, tail = head or part[:_END_BYTES], (tail + part[-_END_BYTES:])[-_END_BYTES:]
                continue
            return (head + tail + last[-_END_BYTES:], False) if head else (last, True)

    async def stop(self) -> int:
        """End it as MCP says: close its input, then signal. Gives its exit status."""
        self._input.close()
        for order in (signal.SIGTERM, signal.SIGKILL):
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._process.wait(), _GRACE_SECONDS)
            # The whole group, since launchers such as npx leave the server a grandchild.
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, order)
        return -signal.SIGKILL


def _id_in_unreadable(line: bytes, unanswered: list[object]) -> object:
    """The open request that the line was meant to answer, if that can be told."""
    if (start := _RESPONSE.match(line[:_END_BYTES])) is None:
        return None
    end = _ID_AT_END.search(line[-_END_BYTES:])
    if (written := start[1] or (end and end[1])) is None:
        return unanswered[0] if len(unanswered) == 1 else None
    return next((each for each in unanswered if encoded(each) == written), None)
