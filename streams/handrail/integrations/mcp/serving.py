"""Runs ASGI applications on sockets that are bound first, so that a mistake shows at once."""

import asyncio
import logging
import os
import socket
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from handrail.errors import HandrailError
from handrail.integrations.mcp.app import Proxy

_DRAIN_SECONDS = 5
# Longer than clients keep an idle connection, so that the proxy never hangs up on a new call.
_IDLE_SECONDS = 120


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()


def bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (
            "no such host" if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise HandrailError(f"cannot listen on {host} port {port}: {cause}") from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def serve_http(apps: Mapping[socket.socket, ASGIApp]) -> None:
    """Until it is cancelled. Open requests then have a few seconds to end."""
    servers = {
        listener: _Server(
            uvicorn.Config(
                app,
                interface="asgi3",
                lifespan="auto",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=_IDLE_SECONDS,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        for listener, app in apps.items()
    }
    serving = asyncio.gather(*(server.serve([each]) for each, server in servers.items()))
    try:
        await asyncio.shield(serving)
    finally:
        logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
        for server in servers.values():
            server.should_exit = True
        for app in apps.values():
            if isinstance(app, Proxy):
                app.wind_down()
        await serving


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
