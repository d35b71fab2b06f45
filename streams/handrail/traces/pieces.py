"""The parts of a recorded conversation, each of which has one author."""

import json
import re
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from handrail.traces.limits import too_deep


class PieceRole(Enum):
    SYSTEM = auto()
    USER = auto()
    MODEL = auto()
    CALL = auto()
    RESULT = auto()


class Piece(Struct, frozen=True):
    role: PieceRole
    text: str
    """For a call, its arguments."""
    call_id: str | None = None
    tool: str | None = None
    is_record: bool = False
    """The short fields of an object, as JSON, in contrast to prose."""
    is_error: bool = False
    incomplete: bool = False
    """The model was shown more than `text` holds: an image, say, or an encrypted page."""


TEXT_TYPES = ("text", "input_text", "output_text")
MEDIA_TYPES = (
    *("image", "image_url", "input_image", "computer_screenshot", "audio", "input_audio", "video"),
    *("file", "input_file", "blob", "uri", "media"),
)

_ELIDED = re.compile(
    r"[\[<(_*]*(?:content[ _])?"
    r"(?:redacted|elided|omitted|masked|hidden|removed|truncated|not[ _](?:recorded|captured))"
    r"[\]>)_*]+"
    r"|REDACTED|\{\}|\[\]|null|\*+|\.\.\.|…",
    re.IGNORECASE,
)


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


def type_of(value: Any) -> str:
    return str(value.get("type") or "").lower() if isinstance(value, dict) else ""


def is_media(part: Any) -> bool:
    if type_of(part) == "document":
        return type_of(part.get("source")) in ("base64", "url", "file")
    return type_of(part) in MEDIA_TYPES


def first_of(table: dict[str, Any], *keys: str) -> Any:
    return next((table[key] for key in keys if table.get(key) not in (None, "")), None)
