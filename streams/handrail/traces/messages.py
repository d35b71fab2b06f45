"""A recorded input or output, cut into pieces that each have one author.

Exporters wrap messages in whatever their framework uses. This keeps the bodies and the roles, and
drops the wrapping, whose token counts and IDs would read as figures that an agent had invented.
"""

import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from handrail.traces.limits import too_deep


class Role(Enum):
    SYSTEM = auto()
    USER = auto()
    MODEL = auto()
    CALL = auto()
    RESULT = auto()


class Piece(Struct, frozen=True):
    role: Role
    text: str
    """For a call, its arguments."""
    call_id: str | None = None
    tool: str | None = None
    is_record: bool = False
    """The short fields of an object, as JSON, in contrast to prose."""


_ROLES = {
    **dict.fromkeys(("system", "developer"), Role.SYSTEM),
    **dict.fromkeys(("user", "human"), Role.USER),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot"), Role.MODEL),
    **dict.fromkeys(("tool", "function"), Role.RESULT),
}
_CALLS = ("tool_call", "tool-call", "function_call", "tool_use", "server_tool_call")
_RESULTS = (
    *("tool_call_response", "tool-result", "function_call_output", "tool_result"),
    "server_tool_call_response",
)
_UNSAID = (
    *("reasoning", "thinking", "redacted_thinking"),
    *("blob", "uri", "file", "image", "image_url", "input_image", "input_audio"),
    *("audio", "video", "reasoning_content"),
)
_TEXTS = ("text", "input_text", "output_text")
_INSTRUCTIONS = ("system", "system_instruction", "instructions")
_BODIES = {
    *("content", "contents", "text", "parts", "message", "messages", "message_content"),
    *("kwargs", "data", "tool_calls", "choices", "generations", "candidates", "page_content"),
    *("input", "output", "prompt", "completion", "query", "question", "answer", "response"),
    *("result", *_INSTRUCTIONS),
}
_ENVELOPES = {"lc", "parts", "choices", "generations", "candidates", "generation_info"}
_METADATA = {
    *("metadata", "usage", "usage_metadata", "response_metadata", "additional_kwargs"),
    *("token_usage", "llm_output", "finish_reason"),
}
_WRAPPING = {
    *("role", "name", "id", "type", "index", "tool_call_id", *_METADATA),
    *("function_call_name", "function_call_arguments_json"),
}
_ELIDED = re.compile(
    r"[\[<(_*]*(?:content[ _])?"
    r"(?:redacted|elided|omitted|masked|hidden|removed|truncated|not[ _](?:recorded|captured))"
    r"[\]>)_*]+"
    r"|REDACTED|\{\}|\[\]|null|\*+|\.\.\.|…",
    re.IGNORECASE,
)
# LangChain's documents and messages, as Python prints them.
_PRINTED = re.compile(
    r"""(?:page_)?content=(['"])(.+?)\1 (?:metadata|additional_kwargs)=\{""", re.DOTALL
)


def pieces_of(value: Any, role: Role) -> list[Piece]:
    """`role` is the author of whatever does not name its own."""
    pieces = list(_walk(parsed(value), role))
    if isinstance(value, str) and pieces and all(piece.is_record for piece in pieces):
        return [Piece(role, text_of(value), is_record=True)]
    return pieces


def parsed(value: Any) -> Any:
    """The object or array that a string holds, or else the value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            inner = json.loads(value)
        except (ValueError, RecursionError):
            return value
        return value if too_deep(inner) else inner
    return value


def text_of(value: Any) -> str:
    """A value as text, or "" if the exporter left its content out."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=float)
    text = text.strip()
    return "" if len(text) < 40 and _ELIDED.fullmatch(text) else text


def result_text(value: Any) -> str:
    """A tool's result, whole: its keys say what its figures are."""
    inner = parsed(value)
    if isinstance(inner, dict) and inner.get("type") == "tool":
        return "\n".join(piece.text for piece in _walk(inner, Role.RESULT))
    if isinstance(inner, list) and inner and all(_kind(part) in _TEXTS for part in inner):
        return "\n".join(piece.text for piece in _walk(inner, Role.USER))
    return text_of(inner if isinstance(value, str) and "\\u" in value else value)


def _kind(value: Any) -> str:
    return str(value.get("type")).lower() if isinstance(value, dict) else ""


def _walk(value: Any, role: Role) -> Iterator[Piece]:
    if isinstance(value, dict):
        yield from _object(value, role)
    elif isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            role, value = _ROLES[value[0]], value[1:]
        for item in value:
            yield from _walk(item, role)
    elif isinstance(value, str) and (printed := _PRINTED.match(value)):
        yield Piece(role, printed[2].replace("\\n", "\n").replace("\\'", "'").strip())
    elif text := text_of(value):
        yield Piece(role, text, is_record=not isinstance(value, str))


def _object(table: dict[str, Any], role: Role) -> Iterator[Piece]:
    kind, author = _kind(table), _author(table)
    if (exchange := _exchange(table, kind, author)) is not None:
        yield from exchange
    elif kind in _UNSAID or table.get("thought") is True or _is_hollow(table):
        return
    elif author or kind in _TEXTS or _is_envelope(table):
        yield from _bodies(table, author or role)
    else:
        record = {}
        for key, value in table.items():
            if key in _METADATA or value is None:
                continue
            if _is_prose(key, value) or isinstance(value, dict | list):
                yield from _walk(value, role)
            else:
                record[key] = value
        if record:
            yield Piece(role, text_of(record), is_record=True)


def _is_prose(key: str, value: Any) -> bool:
    return isinstance(value, str) and (key in _BODIES or value.count(" ") > 1)


def _is_hollow(table: dict[str, Any]) -> bool:
    """With content capture off, exporters still record each message's role."""
    is_message = str(table.get("role")).lower() in _ROLES
    return is_message and all(key in _WRAPPING or value is None for key, value in table.items())


def _author(table: dict[str, Any]) -> Role | None:
    if "lc" in table and isinstance(table.get("id"), list) and table["id"]:
        name = str(table["id"][-1]).removesuffix("Chunk").removesuffix("Message")
    elif table.keys().isdisjoint(_BODIES):
        return None
    else:
        name = str(table.get("role") or table.get("type"))
    return _ROLES.get(name.lower())


def _is_envelope(table: dict[str, Any]) -> bool:
    if table.keys().isdisjoint(_BODIES):
        return False
    wraps = any(isinstance(table.get(key), dict) for key in ("message", "usage", "usage_metadata"))
    requested = "model" in table and ("messages" in table or "contents" in table)
    return wraps or requested or "role" in table or not table.keys().isdisjoint(_ENVELOPES)


def _bodies(table: dict[str, Any], role: Role) -> Iterator[Piece]:
    for key, value in table.items():
        if key in ("config", "kwargs", "data") and isinstance(value, dict):
            yield from _bodies(value, role)
        elif key in _WRAPPING or key in _UNSAID or (key == "text" and "message" in table):
            continue
        elif key == "parts" and isinstance(value, list):
            yield from _walk([_unwrapped(part) for part in value], role)
        elif key in _BODIES or _is_prose(key, value):
            yield from _walk(_unquoted(value), Role.SYSTEM if key in _INSTRUCTIONS else role)


def _unwrapped(part: Any) -> Any:
    """A part of a kind that is not known here, without the short fields that describe it."""
    if _kind(part) in ("", "none", *_TEXTS, *_CALLS, *_RESULTS, *_UNSAID) or "arguments" in part:
        return part
    return {
        key: value
        for key, value in part.items()
        if _is_prose(key, value) or isinstance(value, dict | list)
    }


def _unquoted(body: Any) -> Any:
    """A list of parts is sometimes JSON within JSON. Other JSON is what the author wrote."""
    parts = parsed(body) if isinstance(body, str) and body.startswith("[") else None
    if isinstance(parts, list) and any(_kind(part) in _TEXTS for part in parts):
        return [text_of(part.get("text")) for part in parts if _kind(part) in _TEXTS]
    return body


def _exchange(table: dict[str, Any], kind: str, author: Role | None) -> list[Piece] | None:
    """The tool call or the tool's result that this object is, if it is one."""
    if call := _first(table, "function_call", "functionCall", "tool_call"):
        if isinstance(call, dict) and not table.get("content"):
            return _exchange(call, _CALLS[0], None)
    elif isinstance(answer := _first(table, "function_response", "functionResponse"), dict):
        return _exchange(answer, _RESULTS[0], None)
    if author is Role.RESULT and "parts" not in table:
        inner = _first(table, "kwargs", "data")
        table, kind = inner if isinstance(inner, dict) else table, _RESULTS[0]
    function = table.get("function")
    named = function if isinstance(function, dict) else table
    call_id = _first(table, "tool_call_id", "tool_use_id", "toolCallId", "call_id", "id")
    tool = _first(named, "name", "toolName")
    if kind in _RESULTS:
        body = _first(table, "response", "result", "output", "content", "server_tool_call_response")
        role, text = Role.RESULT, result_text(body)
    elif kind in _CALLS or ("name" in named and "arguments" in named):
        role, text = Role.CALL, text_of(_first(named, "arguments", "args", "input")) or "{}"
    else:
        return None
    return [Piece(role, text, call_id and str(call_id), tool and str(tool))] if text else []


def _first(table: dict[str, Any], *keys: str) -> Any:
    return next((table[key] for key in keys if table.get(key) not in (None, "")), None)
