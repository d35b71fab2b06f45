"""Runs the application on a socket that is bound first, so that a mistake is reported at once."""

import asyncio
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handrail.errors import HandrailError
from handrail.web.gate import is_loopback
from handrail.web.problems import Refused

_DRAIN_SECONDS = 3


def listen(host: str, port: int, *, has_keys: bool) -> socket.socket:
    if not has_keys and not is_loopback(host):
        raise HandrailError(f"other machines could reach {host or 'this'}, so it needs --keys")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise HandrailError(f"cannot listen on {host} port {port}: {cause}") from None
    # asyncio sets this only on sockets of its own making. Without it, an answer can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM, which is raised again once open requests have had a moment."""
    await _server_for(app).serve([listener])


@contextmanager
def in_background(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    server = _server_for(app)
    thread = threading.Thread(target=server.run, args=[[listener]], name="handrail-web")
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _server_for(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        _answering_at_exit(app),
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


def _answering_at_exit(app: ASGIApp) -> ASGIApp:
    """Uvicorn cancels requests that still wait when it stops, and would answer them with 500."""

    async def answering(scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def noting(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await app(scope, receive, noting)
        except asyncio.CancelledError:
            if started or scope["type"] != "http":
                raise
            refusal = Refused(503, "unavailable", "the server is stopping; send the request again")
            await refusal.response()(scope, receive, send)

    return answering
