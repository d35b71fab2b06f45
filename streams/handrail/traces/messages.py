"""A recorded input or output, cut into pieces that each have one author.

Exporters wrap messages in whatever their framework uses. This keeps the bodies and the roles, and
drops the wrapping, whose token counts and IDs would read as figures that an agent had invented.
"""

import re
from collections.abc import Iterator
from typing import Any

from handrail.traces.pieces import (
    MEDIA_TYPES,
    TEXT_TYPES,
    Piece,
    PieceRole,
    is_media,
    parsed,
    text_of,
    type_of,
)
from handrail.traces.tool_messages import exchange_in, is_exchange_type

ROLES = {
    **dict.fromkeys(("system", "developer"), PieceRole.SYSTEM),
    **dict.fromkeys(("user", "human"), PieceRole.USER),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot"), PieceRole.MODEL),
    **dict.fromkeys(("tool", "function"), PieceRole.RESULT),
}
_ATTACHMENT = "(An image or a file, which is not read.)"
_UNSAID = (
    *("reasoning", "thinking", "redacted_thinking", "reasoning_content", "reasoningcontent"),
    *("mcp_approval_request", "mcp_list_tools", *MEDIA_TYPES),
)
_SAID = ("content", "parts", "refusal", "tool_calls", "function_call")
"""All that is read of a message with a role and content. Logs add keys of their own."""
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
# LangChain's documents and messages, as Python prints them.
_PRINTED = re.compile(
    r"""(?:page_)?content=(['"])(.+?)\1 (?:metadata|additional_kwargs)=\{""", re.DOTALL
)


def pieces_of(value: Any, role: PieceRole) -> list[Piece]:
    """`role` is the author of whatever does not name its own."""
    pieces = list(_walk(parsed(value), role))
    if isinstance(value, str) and pieces and all(piece.is_record for piece in pieces):
        return [Piece(role, text_of(value), is_record=True)]
    return pieces


def _walk(value: Any, role: PieceRole) -> Iterator[Piece]:
    if isinstance(value, dict):
        yield from _object(value, role)
    elif isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:
            role, value = ROLES[value[0]], value[1:]
        for item in value:
            yield from _walk(_embedded(item), role)
    elif isinstance(value, str) and (printed := _PRINTED.match(value)):
        yield Piece(role, printed[2].replace("\\n", "\n").replace("\\'", "'").strip())
    elif text := text_of(value):
        yield Piece(role, text, is_record=not isinstance(value, str))


def _embedded(item: Any) -> Any:
    """An attribute cannot be an array of objects, so exporters write each message as JSON."""
    inner = parsed(item)
    is_message = isinstance(inner, dict) and (
        _author(inner) or type_of(inner) in TEXT_TYPES or is_exchange_type(type_of(inner))
    )
    return inner if is_message else item


def _object(table: dict[str, Any], role: PieceRole) -> Iterator[Piece]:
    kind, author = type_of(table), _author(table)
    from_tool = author is PieceRole.RESULT and "parts" not in table and not _holds_results(table)
    if is_media(table):
        if role in (PieceRole.SYSTEM, PieceRole.USER):
            yield Piece(role, _ATTACHMENT, incomplete=True)
    elif kind in _UNSAID or table.get("thought") is True or "reasoningContent" in table:
        return
    elif (exchange := exchange_in(table, from_tool=from_tool)) is not None:
        yield from exchange
    elif _is_hollow(table):
        return
    elif author and "content" in table:
        yield from _bodies({key: table.get(key) for key in _SAID}, author)
    elif author or kind in TEXT_TYPES or _is_envelope(table):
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


def _holds_results(message: dict[str, Any]) -> bool:
    """Whether a tool's message is a list of results, each with its own call's ID."""
    parts = message.get("content")
    return isinstance(parts, list) and any(
        is_exchange_type(type_of(part)) or (isinstance(part, dict) and "toolResult" in part)
        for part in parts
    )


def _is_prose(key: str, value: Any) -> bool:
    return isinstance(value, str) and (key in _BODIES or value.count(" ") > 1)


def _is_hollow(table: dict[str, Any]) -> bool:
    """With content capture off, exporters still record each message's role."""
    is_message = str(table.get("role")).lower() in ROLES
    return is_message and all(key in _WRAPPING or value is None for key, value in table.items())


def _author(table: dict[str, Any]) -> PieceRole | None:
    if "lc" in table and isinstance(table.get("id"), list) and table["id"]:
        name = str(table["id"][-1]).removesuffix("Chunk").removesuffix("Message")
    elif table.keys().isdisjoint(_BODIES):
        return None
    else:
        name = str(table.get("role") or table.get("type"))
    return ROLES.get(name.lower())


def _is_envelope(table: dict[str, Any]) -> bool:
    if table.keys().isdisjoint(_BODIES):
        return False
    wraps = any(isinstance(table.get(key), dict) for key in ("message", "usage", "usage_metadata"))
    requested = "model" in table and ("messages" in table or "contents" in table)
    return wraps or requested or "role" in table or not table.keys().isdisjoint(_ENVELOPES)


def _bodies(table: dict[str, Any], role: PieceRole) -> Iterator[Piece]:
    for key, value in table.items():
        if key in ("config", "kwargs", "data") and isinstance(value, dict):
            yield from _bodies(value, role)
        elif key == "function_call" and isinstance(value, dict):
            yield from _walk({key: value}, role)
        elif key in _WRAPPING or key in _UNSAID or (key == "text" and "message" in table):
            continue
        elif isinstance(value, list) and (
            key == "parts" or (key, role) == ("content", PieceRole.MODEL)
        ):
            yield from _walk([_unwrapped(part) for part in value], role)
        elif key in _BODIES or _is_prose(key, value):
            yield from _walk(_unquoted(value), PieceRole.SYSTEM if key in _INSTRUCTIONS else role)


def _unwrapped(part: Any) -> Any:
    """A part of a kind that is not known here, without the short fields that describe it."""
    kind = type_of(part)
    if kind in ("", *TEXT_TYPES, *_UNSAID) or is_exchange_type(kind) or "arguments" in part:
        return part
    return {
        key: value
        for key, value in part.items()
        if _is_prose(key, value) or isinstance(value, dict | list)
    }


def _unquoted(body: Any) -> Any:
    """A list of parts is sometimes JSON within JSON. Other JSON is what the author wrote."""
    parts = parsed(body) if isinstance(body, str) and body.startswith("[") else None
    if isinstance(parts, list) and any(type_of(part) in TEXT_TYPES for part in parts):
        return [text_of(part.get("text")) for part in parts if type_of(part) in TEXT_TYPES]
    return body
