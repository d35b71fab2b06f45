"""HTTP headers: who may come in, which must agree with the body, and which are passed on."""

import base64
import hmac
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from handrail.http_server import is_loopback
from handrail.integrations.mcp.messages import (
    HEADER_MISMATCH,
    META_VERSION,
    STATELESS_REVISION,
    Message,
    Rejection,
    is_request,
    meta_of,
    table_in,
)

RawHeaders = list[tuple[bytes, bytes]]

KEY = "x-handrail-key"
MCP_SESSION = "mcp-session-id"
VERSION = "mcp-protocol-version"

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NOT_PASSED_ON = frozenset(
    f"""connection keep-alive te trailer transfer-encoding upgrade expect proxy-authenticate
    proxy-authorization host origin content-length content-encoding accept-encoding date server
    alt-svc {KEY}""".encode().split()
)


def check_caller(headers: Headers, key: str | None) -> None:
    if key is not None:
        if not hmac.compare_digest(headers.get(KEY, "").encode("latin-1"), key.encode()):
            raise Rejection("send the proxy's key in the header X-Handrail-Key", status=403)
    elif not is_loopback(_host_in(f"//{headers.get('host', '')}")):
        # A web page can point its own name at 127.0.0.1.
        raise Rejection("without a key, the proxy answers only at a loopback address", status=403)
    if not all(is_loopback(_host_in(origin)) for origin in headers.getlist("origin")):
        raise Rejection("requests from web pages are refused", status=403)


def check_values(headers: Headers) -> None:
    for name, value in headers.items():
        if _CONTROL.search(value):
            raise Rejection(f"the header {name.title()} holds a control character")


def is_stateless(headers: Headers) -> bool:
    """Whether the request is of a revision that has no handshake and no MCP sessions."""
    return headers.get(VERSION, "") >= STATELESS_REVISION


def check_agreement(headers: Headers, message: Message) -> None:
    """A server may route by these headers, while the guard has read the body."""
    method = message.get("method")
    expected = {"mcp-method": method}
    if method in _NAMED_BY:
        expected["mcp-name"] = table_in(message, "params").get(_NAMED_BY[method])
    if version := meta_of(message).get(META_VERSION):
        expected[VERSION] = version
    required = is_request(message) and (is_stateless(headers) or bool(version))
    for name, value in expected.items():
        given = [_decoded(each) if name == "mcp-name" else each for each in headers.getlist(name)]
        if given != [value] and (given or (required and value is not None)):
            cause = f"the header {name.title()} must be given once, and agree with the body"
            raise Rejection(cause, HEADER_MISMATCH)


def passed_on(headers: Iterable[tuple[bytes, bytes]], own: dict[str, str]) -> RawHeaders:
    """The end-to-end headers, with the proxy's `own` in place of any of the same name."""
    given = [(name.lower(), value) for name, value in headers]
    named = b",".join(value for name, value in given if name == b"connection").lower()
    added = [(name.encode(), value.encode()) for name, value in own.items()]
    dropped = _NOT_PASSED_ON.union(map(bytes.strip, named.split(b",")), dict(added))
    return [(name, value) for name, value in given if name not in dropped] + added


def for_own_request(client: Headers, request: Message) -> RawHeaders:
    """A client's headers, less those that describe its own request."""
    own = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    if is_stateless(client):
        own["mcp-method"] = request["method"]
        if task_id := table_in(request, "params").get("taskId"):
            own["mcp-name"] = header_value(task_id)
    particular = (b"mcp-method", b"mcp-name", b"mcp-param-", b"idempotency-key", b"last-event-id")
    return passed_on([pair for pair in client.raw if not pair[0].startswith(particular)], own)


def header_value(text: str) -> str:
    """As MCP writes a value that a header cannot carry as it is."""
    if text.isascii() and text.isprintable() and text == text.strip() and text[:2] != "=?":
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _decoded(value: str) -> str | bytes:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return b"equal to no name"


def _host_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
