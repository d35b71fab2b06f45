"""How a reviewer's command reaches a proxy that decides in its own process.

Only the proxy may write its ledger file, so a signed order must be handed to it. It listens on a
Unix socket, which the link `LEDGER.sock` points to. The socket itself is in a private temporary
folder, since its path may have only about 100 bytes. A connection carries one token, on one line,
and gets its decision back as JSON.
"""

import asyncio
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

import msgspec

from handrail.client import AsyncGuard
from handrail.core.decisions import Decision
from handrail.core.limits import TOKEN_CHARACTERS
from handrail.errors import HandrailError

_WAIT_SECONDS = 60


class _OrderReply(msgspec.Struct):
    decision: Decision | None = None
    error: str | None = None


@asynccontextmanager
async def taking_orders(guard: AsyncGuard, ledger: Path) -> AsyncIterator[None]:
    """For a guard that has the ledger open, and so is its only writer."""
    link = _link_beside(ledger)
    with tempfile.TemporaryDirectory(prefix="handrail-") as folder:
        path = Path(folder, "orders")
        try:
            serve = partial(_serve, guard)
            server = await asyncio.start_unix_server(serve, path, limit=2 * TOKEN_CHARACTERS)
            if link.is_symlink():  # Left by a proxy that was killed.
                link.unlink()
            link.symlink_to(path)
        except OSError as error:
            cause = error.strerror or error
            raise HandrailError(f"cannot make {link} for reviewers: {cause}") from None
        try:
            with closing(server):
                yield
        finally:
            link.unlink(missing_ok=True)


def is_taking_orders(ledger: Path) -> bool:
    try:
        _connect(ledger).close()
    except HandrailError:
        return False
    return True


def present(ledger: Path, token: str) -> Decision:
    """Hand a signed order to the proxy that writes this ledger. Raises HandrailError."""
    try:
        with _connect(ledger) as connection, connection.makefile("rb") as replies:
            connection.sendall(token.encode() + b"\n")
            reply = msgspec.json.decode(replies.read(), type=_OrderReply)
    except (OSError, msgspec.DecodeError):
        raise HandrailError("the proxy gave no decision; see `handrail pending`") from None
    if reply.decision is None:
        raise HandrailError(reply.error)
    return reply.decision


def _link_beside(ledger: Path) -> Path:
    return Path(f"{ledger.resolve()}.sock")


def _connect(ledger: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_WAIT_SECONDS)
    try:
        connection.connect(str(_link_beside(ledger).resolve()))
    except OSError as error:
        connection.close()
        if isinstance(error, PermissionError):
            raise HandrailError(f"the proxy that writes {ledger} runs as another user") from None
        raise HandrailError(f"no running proxy takes orders for {ledger}") from None
    return connection


async def _serve(
    guard: AsyncGuard, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(OSError, ValueError):
        line = await asyncio.wait_for(reader.readline(), _WAIT_SECONDS)
        if token := line.decode().strip():
            try:
                reply = _OrderReply(decision=await guard.present(token))
            except HandrailError as error:
                reply = _OrderReply(error=str(error))
            writer.write(msgspec.json.encode(reply))
            await writer.drain()
