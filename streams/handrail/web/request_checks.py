"""What every request passes first, and the headers that every response carries."""

import asyncio
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handrail.http_server import is_loopback
from handrail.web.problems import ApiError

_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_STOPPING = ApiError(503, "unavailable", "the server is stopping; send the request again")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")


class RequestChecks:
    def __init__(self, app: ASGIApp, *, local_only: bool) -> None:
        self._app, self._local_only = app, local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        added = scope.setdefault("state", {})["response_headers"] = dict(_RESPONSE_HEADERS)

        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(added)
            await send(message)

        refusal = self._refusal(scope)
        try:
            await (refusal.response() if refusal else self._app)(scope, receive, send_with_headers)
        except asyncio.CancelledError:
            # Uvicorn cancels requests that still wait when it stops, and would answer with 500.
            if not started:
                await _STOPPING.response()(scope, receive, send_with_headers)
            raise

    def _refusal(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        if self._local_only and not _is_local(headers):
            message = "without API keys this server answers only direct requests to localhost"
            return ApiError(403, "not_local", message)
        # A link in a chat message may open the console. Nothing else may come from another site.
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        opens_a_page = scope["method"] == "GET" and path in ("/", "/docs")
        if not opens_a_page and _is_cross_site(headers):
            return ApiError(403, "cross_site", "requests from other sites' pages are refused")
        return None


def _is_local(headers: Headers) -> bool:
    # A page whose name has been pointed at 127.0.0.1 still sends that name. A reverse proxy may
    # rewrite the name, but says whom it speaks for.
    host = _HOST.fullmatch(headers.get("host", ""))
    proxied = any(name in headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))
    return host is not None and is_loopback(host[1] or host[2]) and not proxied


def _is_cross_site(headers: Headers) -> bool:
    # Sec-Fetch-Site goes first, because it stays true behind a proxy that rewrites Host.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
