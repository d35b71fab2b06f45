"""A stdio server's process: one message a line, each way."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from handrail.integrations.mcp.messages import (
    REPLY_BYTES,
    Message,
    UpstreamFailure,
    encoded,
    from_server,
)
from handrail.printable import printable

_GRACE_SECONDS = 2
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

    def send(self, message: Message) -> None:
        if not self._input.is_closing():
            self._input.write(encoded(message) + b"\n")

    async def messages(self) -> AsyncIterator[Message]:
        """Until the server ends, or writes a line that is over the limit."""
        try:
            while line := await self._output.readline():
                messages = from_server(line)
                if not messages and line.strip():
                    shown = printable(line[:200].decode(errors="replace").rstrip())
                    _log.warning("The server wrote a line that is not a message: %s", shown)
                for message in messages:
                    yield message
        except ValueError:
            _log.error("The server wrote a line of over %d MB.", REPLY_BYTES // 2**20)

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
