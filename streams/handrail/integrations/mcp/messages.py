"""JSON-RPC messages. The rules that keep a call from passing for something else:

1. A client's message is forwarded as it was understood, never as it was written.
2. What another parser could understand differently is refused.
"""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import msgspec

from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.core.wording import quoted

Message = dict[str, Any]

PREFIX = "dev.handrail/"
"""Of the proxy's own keys in `_meta`."""
CALL = "tools/call"
LIST = "tools/list"
PROGRESS = "notifications/progress"
CANCELLED = "notifications/cancelled"
META_VERSION = "io.modelcontextprotocol/protocolVersion"
STATELESS_REVISION = "2026-07-28"
"""The first revision with no handshake and no MCP sessions."""

REQUEST_BYTES = 16 * 2**20
REPLY_BYTES = 64 * 2**20

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
CONNECTION_CLOSED = -32000
HEADER_MISMATCH = -32020

_LEVELS = 256
_MEMBERS = frozenset({"jsonrpc", "id", "method", "params", "result", "error"})
_SURROGATE = re.compile("[\ud800-\udfff]")
# Whatever a client could read as a result, the proxy must read too, or it would go unrecorded.
_decode_leniently = json.JSONDecoder(
    parse_float=msgspec.Raw,
    parse_int=lambda digits: int(digits) if len(digits) < 100 else msgspec.Raw(digits),
    parse_constant=msgspec.Raw,
    strict=False,
).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Rejection(Exception):
    """A message that gets a JSON-RPC error from the proxy itself."""

    def __init__(self, cause: str, code: int = INVALID_REQUEST, status: int = 400) -> None:
        super().__init__(cause)
        self.code, self.status = code, status
        self.request_id: object = None

    def reply(self) -> Message:
        error = {"code": self.code, "message": f"handrail proxy: {self}"}
        return {"jsonrpc": "2.0", "id": self.request_id, "error": error}


class UpstreamFailure(Rejection):
    def __init__(self, cause: str, *, reached: bool) -> None:
        super().__init__(cause, INTERNAL_ERROR, 502)
        self.reached = reached
        """Whether the server may have got the message."""


class UnreadableResponse(dict[str, Any]):
    """The error that a client gets in place of a response that the proxy could not read."""

    def __init__(self, request_id: object, cause: str) -> None:
        self.cause = f"{cause}, so the outcome is unknown"
        super().__init__(UpstreamFailure(self.cause, reached=True).reply(), id=request_id)


def read_json(data: bytes) -> Any:
    try:
        value = load_exact(data.decode("utf-8-sig"))
        _check_depth(value)
        _encode(value)
    except UnicodeError:
        raise Rejection("the message is not Unicode in UTF-8", PARSE_ERROR) from None
    except (json.JSONDecodeError, AmbiguousJson) as error:
        raise Rejection(f"cannot read the message as JSON: {error}", PARSE_ERROR) from None
    except RecursionError:
        raise Rejection(f"the message is over {_LEVELS} levels deep", PARSE_ERROR) from None
    return value


def from_client(data: bytes) -> Message:
    message = read_json(data)
    if not isinstance(message, dict):
        raise Rejection("send one JSON-RPC message at a time, as an object; batches are refused")
    try:
        _check(message)
    except Rejection as rejection:
        rejection.request_id = id_of(message)
        raise
    return message


def from_server(data: bytes) -> list[Message]:
    """The messages in a reply, with each fraction as it was written. Empty if it is not JSON."""
    try:
        value = _decode_leniently(data.decode("utf-8-sig", errors="replace"))
        _check_depth(value)
    except (ValueError, RecursionError):
        return []
    values = value if isinstance(value, list) else [value]
    return [message for message in values if isinstance(message, dict)]


def encoded(value: object) -> bytes:
    """JSON on one line."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        # JavaScript servers that shorten a string can cut a character in two.
        return _encode(_mended(value))


def id_of(message: Message, member: str = "id") -> str | int | None:
    found = message.get(member)
    return found if type(found) in (str, int) else None


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_response(message: Message) -> bool:
    return "jsonrpc" in message and bool(message.keys() & {"result", "error"})


def error_text(response: Message) -> str:
    return quoted(str(table_in(response, "error").get("message")), 200)


def answered_id(message: Message) -> str | int | None:
    """The ID of the request that this message answers, if it is a response."""
    return None if "method" in message else id_of(message)


def table_in(table: Message, member: str) -> Message:
    found = table.get(member)
    return found if isinstance(found, dict) else {}


def meta_of(message: Message) -> Message:
    return table_in(table_in(message, "params"), "_meta")


def _check_depth(value: object) -> None:
    """What only just parses could still overflow the stack where it is written again."""
    level: list[Any] = [value]
    for _ in range(_LEVELS):
        parts = (p.values() if type(p) is dict else p for p in level if type(p) in (dict, list))
        if not (level := [item for part in parts for item in part]):
            return
    raise RecursionError


def _check(message: Message) -> None:
    if strangers := message.keys() - _MEMBERS:
        raise Rejection(f"a JSON-RPC message has no member {quoted(min(strangers))}")
    if "method" not in message:
        if "params" in message or not message.keys() & {"result", "error"}:
            raise Rejection('the message needs a "method", a "result" or an "error"')
        return
    method = message["method"]
    if not isinstance(method, str):
        raise Rejection('"method" must be a string')
    if ("id" in message or method == CALL) and id_of(message) is None:
        raise Rejection('a request needs an "id" that is a string or an integer')
    if method == CALL:
        _check_call(table_in(message, "params"))
    elif method == "tasks/update":
        _refuse_twins({"taskId", "inputResponses", *table_in(message, "params")})
    elif "toolscall" in "".join(filter(str.isalnum, folded(method))):
        raise Rejection(f'the method {quoted(method)} is refused; a call is spelled "{CALL}"')


def _check_call(params: Message) -> None:
    if not isinstance(params.get("name"), str):
        raise Rejection('a call needs "params" with the "name" of a tool', INVALID_PARAMS)
    for member in ("arguments", "inputResponses", "_meta"):
        if not isinstance(params.get(member), dict | None):
            raise Rejection(f'"{member}" must be an object', INVALID_PARAMS)
    if not isinstance(params.get("requestState"), str | None):
        raise Rejection('"requestState" must be a string', INVALID_PARAMS)
    _refuse_twins({"arguments", "inputResponses", "_meta", *params})
    _refuse_twins(table_in(params, "arguments"))


def _refuse_twins(keys: Iterable[str]) -> None:
    # Go's parser, for one, matches keys in any case: the policy would read one twin and the tool
    # the other.
    seen: dict[str, str] = {}
    for key in keys:
        if (twin := seen.setdefault(folded(key), key)) != key:
            first, second = map(quoted, sorted((twin, key)))
            raise Rejection(f"the keys {first} and {second} differ only in case", INVALID_PARAMS)


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).upper().casefold()


def _mended(value: object) -> object:
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mended, value))
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value
