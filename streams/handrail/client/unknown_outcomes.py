"""Which exceptions leave it unknown whether a tool acted.

A request that timed out, or whose connection broke after it was sent, may have been carried out.
One that never left (a refused connection, a name that does not resolve) was not. Libraries wrap
one error in another, and tools wrap those in their own, so the whole chain is read.

Classes are matched by package and name, so that no HTTP client has to be imported.
"""

import sys
import traceback
from collections.abc import Iterator

_HTTPX_FAMILY = ("httpx", "httpx2", "httpcore", "httpcore2")


def _in_httpx(*names: str) -> set[str]:
    return {f"{package}.{name}" for package in _HTTPX_FAMILY for name in names}


_NO_REPLY = {
    "builtins.ConnectionError",
    "builtins.TimeoutError",
    "asyncio.IncompleteReadError",
    "http.BadStatusLine",
    "http.IncompleteRead",
    "smtplib.SMTPServerDisconnected",
    "ssl.SSLEOFError",
    "ssl.SSLZeroReturnError",
    "subprocess.TimeoutExpired",
    *_in_httpx("TimeoutException", "NetworkError", "RemoteProtocolError", "DecodingError"),
    "requests.ChunkedEncodingError",
    "requests.ConnectionError",
    "requests.ContentDecodingError",
    "requests.Timeout",
    "urllib3.ProtocolError",
    "urllib3.TimeoutError",
    "aiohttp.ClientConnectionError",
    "aiohttp.ClientPayloadError",
    "agents.MCPToolCancellationError",
    "agents.ToolTimeoutError",
    "anyio.BrokenResourceError",
    "anyio.EndOfStream",
    "openai.APIConnectionError",
    "redis.ConnectionError",
    "redis.TimeoutError",
}
_NEVER_SENT = {
    "builtins.ConnectionRefusedError",
    "socket.gaierror",
    "ssl.SSLCertVerificationError",
    *_in_httpx("ConnectError", "ConnectTimeout", "PoolTimeout"),
    "requests.ConnectTimeout",
    "urllib3.ConnectTimeoutError",
    "aiohttp.ClientConnectorError",
    "aiohttp.ConnectionTimeoutError",
}
_FROM_THE_SOCKET = ("builtins", "socket", "ssl")

UNKNOWN_HTTP_STATUSES = frozenset({408, 502, 504})
"""A time-out, or a gateway that got no usable answer from the server behind it."""
UNKNOWN_MCP_CODES = frozenset({408, -32001})
"""What the MCP SDKs give for a request that timed out."""
_MCP_CONNECTION_CLOSED = -32000


def is_outcome_unknown(error: BaseException) -> bool:
    """Whether a tool that raised this may have acted, so that it must not simply be run again."""
    if not isinstance(error, Exception):
        # Cancelled or interrupted in mid-flight.
        return True
    for attempt in _attempts(error):
        groups = (each for each in attempt if isinstance(each, BaseExceptionGroup))
        if any(is_outcome_unknown(member) for group in groups for member in group.exceptions):
            return True
        names = {name for each in attempt for name in _class_names(each)}
        if names.isdisjoint(_NEVER_SENT) and not names.isdisjoint(_NO_REPLY):
            return True
        if any(map(_is_a_reported_timeout, attempt)):
            return True
    return False


def _attempts(error: BaseException) -> Iterator[list[BaseException]]:
    """The chain, cut after each socket error: what lies behind one is an earlier request."""
    attempt: list[BaseException] = []
    for each in _chain(error):
        attempt.append(each)
        if isinstance(each, OSError) and type(each).__module__ in _FROM_THE_SOCKET:
            yield attempt
            attempt = []
    yield attempt


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The error and those that led to it, short of any that the tool's caller was handling."""
    callers = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    if error.__traceback__ is not None:
        callers.discard(error.__traceback__.tb_frame)
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        context = link.__context__
        if context and context.__traceback__ and context.__traceback__.tb_frame in callers:
            context = None
        link = link.__cause__ or context


def _class_names(error: BaseException) -> Iterator[str]:
    for kind in type(error).__mro__:
        yield f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def _is_a_reported_timeout(error: BaseException) -> bool:
    """Whether it carries an HTTP status or an MCP code that says that no answer came."""
    if not {"mcp.MCPError", "mcp.McpError"}.isdisjoint(_class_names(error)):
        code = getattr(getattr(error, "error", None), "code", None)
        return code in UNKNOWN_MCP_CODES or code == _MCP_CONNECTION_CLOSED
    statuses = (
        getattr(getattr(error, "response", None), "status_code", None),
        getattr(error, "status", None),
    )
    return any(isinstance(status, int) and status in UNKNOWN_HTTP_STATUSES for status in statuses)
