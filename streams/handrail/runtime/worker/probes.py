"""Liveness, readiness and metrics over HTTP, from a thread, so that a stuck worker can say so."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from handrail.errors import HandrailError
from handrail.runtime.worker import metrics


def serve(host: str, port: int, *, live: Callable[[], bool], ready: Callable[[], bool]) -> None:
    probes = {"/livez": live, "/readyz": ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, kind, body = HTTPStatus.OK, "text/plain", None
            if path == "/metrics":
                kind, body = CONTENT_TYPE_LATEST, generate_latest(metrics.REGISTRY)
            elif path not in probes:
                status = HTTPStatus.NOT_FOUND
            elif not probes[path]():
                status = HTTPStatus.SERVICE_UNAVAILABLE
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body or f"{status.phrase}\n".encode())

        def log_message(self, format: str, *arguments: object) -> None:
            """Probes come every few seconds, and would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """A caller that hangs up is not the worker's fault."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise HandrailError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
