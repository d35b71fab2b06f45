"""Tool calls and their results, as each model API and framework writes them in its messages."""

import re
from typing import Any

from handrail.traces.pieces import (
    TEXT_TYPES,
    Piece,
    PieceRole,
    first_of,
    is_media,
    parsed,
    text_of,
    type_of,
)

_CALL_ENDINGS = ("_call", "-call", "tool_use")
_RESULT_ENDINGS = ("_call_output", "_call_response", "tool_result", "tool-result", "tool-error")
_CALL_WRAPPERS = ("function_call", "functionCall", "tool_call", "toolUse")
_RESULT_WRAPPERS = ("function_response", "functionResponse", "toolResult")
_CALL_IDS = ("tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id", "id")
_ARGUMENTS = ("arguments", "args", "input", "action", "actions", "operation", "queries", "code")
_RESULTS = (
    *("error", "response", "result", "results", "output", "outputs", "content"),
    "server_tool_call_response",
)
_ATTACHMENT_KEYS = ("source", "data", "image_url", "file_id", "file_data", "file_url")
# OpenAI runs these tools itself, and one item holds both the call and its result.
_HOSTED = ("mcp_call", "file_search_call", "web_search_call", "code_interpreter_call")
# The Vercel AI SDK wraps a result as {"type": ..., "value": ...}.
_WRAPPED_RESULTS = ("text", "json", "content", "error-text", "error-json")
# Chat Completions has no flag for an error, so frameworks say so in the result's first words.
_OPENS_WITH_ERROR = re.compile(
    r"error(?:\s*:|$| (?:executing|calling|invoking|running|while)\b)", re.IGNORECASE
)


def is_exchange_type(kind: str) -> bool:
    return kind.endswith((*_CALL_ENDINGS, *_RESULT_ENDINGS))


def exchange_in(table: dict[str, Any], *, from_tool: bool) -> list[Piece] | None:
    """The call or the result that this object is, if it is one. `from_tool` is its role's word."""
    kind = type_of(table)
    if isinstance(call := first_of(table, *_CALL_WRAPPERS), dict) and not table.get("content"):
        return [_call(call)]
    if isinstance(result := first_of(table, *_RESULT_WRAPPERS), dict):
        return [_result(result)]
    if from_tool:
        inner = first_of(table, "kwargs", "data")
        message = inner if isinstance(inner, dict) else table
        # Langfuse's LangChain handler lists the tools' definitions as messages from a tool.
        return [] if type_of(message.get("content")) == "function" else [_result(message)]
    if kind.endswith(_RESULT_ENDINGS):
        return [_result(table)]
    if kind in _HOSTED:
        return [_call(table), _result(table)]
    named = _named(table)
    is_untyped_call = ("name" in named and "arguments" in named) or "toolName" in table
    if kind.endswith(_CALL_ENDINGS) or named is not table or (is_untyped_call and not kind):
        return [_call(table)]
    return [_call(table)] if is_untyped_call and kind == "function" else None


def result_text(value: Any) -> str:
    """A tool's result, whole, since its keys say what its figures are, but without its wrapping."""
    inner = parsed(value)
    if type_of(inner) == "tool":
        inner = inner["data"] if isinstance(inner.get("data"), dict) else inner
        return result_text(inner.get("content"))
    if type_of(inner) in _WRAPPED_RESULTS and inner.keys() == {"type", "value"}:
        return result_text(inner["value"])
    if isinstance(inner, list) and all(map(_is_part, inner)):
        texts = (_part_text(part) for part in inner if not is_media(part))
        # An empty list is a real answer: nothing was found.
        return "\n".join(filter(None, texts)) if inner else "[]"
    return text_of(inner if isinstance(value, str) and "\\u" in value else value)


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    if type_of(part) in TEXT_TYPES:
        return "text" in part or "content" in part
    # A tool's own records may have a "type" of "file" or "image" too.
    is_attachment = is_media(part) and not part.keys().isdisjoint(_ATTACHMENT_KEYS)
    return is_attachment or "encrypted_content" in part or part.keys() in ({"text"}, {"json"})


def _part_text(part: dict[str, Any]) -> str:
    if "encrypted_content" in part:
        return text_of({key: part.get(key) for key in ("title", "url", "page_age")})
    return text_of(first_of(part, "text", "content", "json"))


def _named(table: dict[str, Any]) -> dict[str, Any]:
    """Chat Completions puts a call's name and arguments one level down."""
    inner = first_of(table, "function", "custom")
    if not isinstance(inner, dict) or "name" not in inner:
        return table
    return inner if "id" in table or not inner.keys().isdisjoint(_ARGUMENTS) else table


def _call(table: dict[str, Any]) -> Piece:
    named = _named(table)
    tool = first_of(named, "name", "toolName") or type_of(table).removesuffix("_call")
    arguments = text_of(first_of(named, *_ARGUMENTS)) or "{}"
    return Piece(PieceRole.CALL, arguments, _call_id(table), str(tool or "tool"))


def _result(table: dict[str, Any]) -> Piece:
    kind = type_of(table)
    # Some logs have `"error": false` on every result.
    body = first_of({k: v for k, v in table.items() if not isinstance(v, bool)}, *_RESULTS)
    text = result_text(body)
    failed = (
        any(table.get(flag) for flag in ("is_error", "isError", "error"))
        or table.get("status") in ("error", "failed")
        or (kind in _HOSTED and table.get("status") not in (None, "completed"))
        or type_of(body).startswith(("error-", "execution-denied"))
        or type_of(body).endswith("_error")
        or _OPENS_WITH_ERROR.match(text) is not None
    )
    parts = body if isinstance(body, list) else [body]
    hidden = any(
        _is_part(part) and (is_media(part) or "encrypted_content" in part) for part in parts
    )
    tool = first_of(table, "name", "toolName")
    return Piece(
        PieceRole.RESULT,
        "" if is_media(body) and hidden else text,
        _call_id(table),
        tool and str(tool),
        is_error=failed,
        incomplete=hidden or (kind in _HOSTED and body is None and not failed),
    )


def _call_id(table: dict[str, Any]) -> str | None:
    found = first_of(table, *_CALL_IDS)
    return None if found is None else str(found)
