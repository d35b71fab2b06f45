"""A tool's result, between MCP's shape and the ledger's text."""

import json
import re
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from handrail.client.unknown_outcomes import UNKNOWN_MCP_CODES
from handrail.client.values import is_whole
from handrail.integrations.mcp.messages import (
    CONNECTION_CLOSED,
    PREFIX,
    Message,
    UnreadableResponse,
    encoded,
    from_server,
    table_in,
)

_OWNER = f"{PREFIX}owner"
# The TypeScript SDK turns an error that a tool throws into a result with this text, so a gateway's
# time-out keeps its code only there.
_WRAPPED_ERROR = re.compile(r"MCP error (-?\d{1,6}): ")
_TIMEOUT_STATUSES = (408, 499)
_ALREADY_RUN = "This call has already run. Do not repeat it."


class CallOutcome(Enum):
    SUCCEEDED = auto()
    FAILED = auto()
    NOT_RUN = auto()
    UNKNOWN = auto()


def text_result(text: str, *, is_error: bool) -> Message:
    content = [{"type": "text", "text": text}]
    return {"content": content, "isError": is_error, "resultType": "complete"}


def is_turned_away(status: int) -> bool:
    """Whether an HTTP status shows that the request was refused before any tool could run."""
    return 400 <= status < 500 and status not in _TIMEOUT_STATUSES


def outcome_of(response: Message) -> CallOutcome:
    if isinstance(response, UnreadableResponse):
        return CallOutcome.UNKNOWN
    result = response.get("result")
    if not isinstance(result, dict):
        error = table_in(response, "error")
        known = error and not _is_cut_off(error.get("code"), str(error.get("message")))
        return CallOutcome.FAILED if known else CallOutcome.UNKNOWN
    if result.get("isError") is not True:
        return CallOutcome.SUCCEEDED
    text = output_of(response)
    wrapped = _WRAPPED_ERROR.match(text)
    cut_off = wrapped and _is_cut_off(int(wrapped[1]), text)
    return CallOutcome.UNKNOWN if cut_off else CallOutcome.FAILED


def output_of(response: Message) -> str:
    """The text to record."""
    if not isinstance(result := response.get("result"), dict):
        return encoded(response.get("error")).decode()
    if not isinstance(blocks := result.get("content"), list):
        return whole_output_of(result, None)
    texts = [_text_in(block) for block in blocks if isinstance(block, dict)]
    structured = result.get("structuredContent")
    if structured is not None and not any(_says(text, structured) for text in texts):
        texts.append(encoded(structured).decode())
    return "\n".join(texts)


def whole_output_of(result: Message, owner: str | None) -> str:
    """The text to record under a key, from which `reused_result` makes the result again."""
    kept = {key: value for key, value in result.items() if key != "_meta"}
    return encoded(kept | {_OWNER: owner} if owner else kept).decode()


def reused_result(output: str, schema: Message, owner: str | None) -> Message:
    """The result that a `reuse` stands for, in a form that fits the tool's output schema."""
    if not is_whole(output):
        return text_result(f"{_ALREADY_RUN} Its result was too large to keep.", is_error=True)
    stored = next(iter(from_server(output.encode())), {})
    if stored.pop(_OWNER, owner) != owner:
        return text_result(f"{_ALREADY_RUN} Its result belongs to another user.", is_error=True)
    if isinstance(stored.get("content"), list) or stored.get("resultType") == "complete":
        result = {"resultType": "complete", "content": []} | stored
    else:  # A reviewer settled the call, or it was not made through a proxy.
        result = text_result(output, is_error=False)
    if not schema or "structuredContent" in result:
        return result
    text = output_of({"result": result})
    for candidate in _structures_for(text, schema):
        if _conforms(candidate, schema):
            return result | {"structuredContent": candidate}
    # Clients raise on a success that lacks its structure, but show the model an error.
    return text_result(f"{_ALREADY_RUN} Its result was: {text}", is_error=True)


def resource_text(result: Message) -> str:
    parts = result.get("contents")
    listed = parts if isinstance(parts, list) else []
    return "\n".join(_text_in(part) for part in listed if isinstance(part, dict))


def _is_cut_off(code: object, text: str) -> bool:
    # Both official SDKs use this code for a lost connection, and other servers for any error.
    if code == CONNECTION_CLOSED:
        return "connection closed" in text.lower()
    return isinstance(code, int) and code in UNKNOWN_MCP_CODES


def _structures_for(text: str, schema: Message) -> list[Any]:
    values: list[Any] = [text]
    with suppress(ValueError, RecursionError):
        values.insert(0, json.loads(text))
    # Servers wrap a value that is no object: as "result" in Python, as "content" elsewhere.
    names = list(table_in(schema, "properties"))
    return values + [{names[0]: value} for value in values if len(names) == 1]


def _conforms(value: Any, schema: Message) -> bool:
    from jsonschema.validators import validator_for
    from referencing import Registry

    plain = json.loads(encoded(schema))
    try:
        # With an empty registry, no reference is fetched.
        return bool(validator_for(plain)(plain, registry=Registry()).is_valid(value))
    except Exception:  # The schema is the server's, and may be wrong in any way.
        return False


def _text_in(block: Message) -> str:
    text = block.get("text", table_in(block, "resource").get("text"))
    if isinstance(text, str):
        return text
    names = (block.get("type"), block.get("mimeType"), block.get("uri"))
    return f"[{' '.join(name for name in names if isinstance(name, str))}]"


def _says(text: str, structured: object) -> bool:
    """Servers usually give one value twice, as text and as structure."""
    if isinstance(structured, dict) and list(structured.values()) == [text]:
        return True
    return text.startswith("{") and from_server(text.encode(errors="replace")) == [structured]
