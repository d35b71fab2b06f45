"""Runs an ASGI application under uvicorn, for the HTTP API, the console and the MCP proxy.

The socket is bound first, by `listen`, so that a port in use is reported before anything starts.
"""

import asyncio
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import uvicorn

from handrail.errors import HandrailError

AsgiApp = Callable[..., Any]

_DRAIN_SECONDS = 3
# Longer than clients keep an idle connection, so that the server never hangs up on a new request.
_IDLE_SECONDS = 120


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return (host or "").lower() == "localhost"


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise HandrailError(f"cannot listen on {host} port {port}: {cause}") from None
    # asyncio sets this only on sockets of its own making. Without it, an answer can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def serve(
    app: AsgiApp,
    listener: socket.socket,
    *,
    until_signal: bool = False,
    on_cancel: Callable[[], object] | None = None,
) -> None:
    """Serve until cancelled. Open requests then have a few seconds to end, after `on_cancel`.

    With `until_signal`, SIGINT and SIGTERM stop it in the same way, and are then raised again.
    """
    server = (uvicorn.Server if until_signal else _ServerWithoutSignals)(_config_for(app))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    except asyncio.CancelledError:
        server.should_exit = True
        if on_cancel is not None:
            on_cancel()
        await serving
        raise


@contextmanager
def in_background(app: AsgiApp, listener: socket.socket) -> Iterator[None]:
    """Serve on a thread of its own, for the length of the block."""
    server = _ServerWithoutSignals(_config_for(app))
    thread = threading.Thread(target=server.run, args=[[listener]], name="handrail-http")
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


class _ServerWithoutSignals(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()


def _config_for(app: AsgiApp) -> uvicorn.Config:
    logging.getLogger("uvicorn.error").addFilter(_is_not_a_cancellation)
    return uvicorn.Config(
        app,
        interface="asgi3",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )


def _is_not_a_cancellation(record: logging.LogRecord) -> bool:
    """Uvicorn cancels the requests that outlast its stop, and logs each with a traceback."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
