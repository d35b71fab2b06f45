"""A file's bytes to the JSON values in it, within the limits on size and depth."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.traces import limits
from handrail.traces.graph import TraceError

_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|([\[{])|([\]}])', re.DOTALL)
_LINE = re.compile(r"\S[^\n]*")
_SECOND_OBJECT = re.compile(r"\s*+[^\n]*\}[^\S\n]*+\n\s*+\{")


def documents_in(data: bytes | str) -> list[Any]:
    """The one value, the items of the one array, or the values of JSON Lines."""
    text = _text(data)
    if not text or text.isspace():
        raise TraceError("the trace is empty")
    # Counted in strings too, since exporters put JSON there.
    if sum(map(text.count, ",[{")) > limits.JSON_MARKS:
        raise TraceError(
            f"the trace is over the limit of {limits.JSON_MARKS:,} commas and opening brackets"
        )
    if _SECOND_OBJECT.match(text):
        values = [_parsed(line, number) for number, line in islice(_lines(text), limits.ITEMS + 1)]
    else:
        values = [_parsed(text, 1)]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if max(len(values), len(items)) > limits.ITEMS:
        raise TraceError(f"the trace is over the limit of {limits.ITEMS:,} lines or items")
    return items


def _text(data: bytes | str) -> str:
    if len(data) > limits.FILE_BYTES:
        raise TraceError(f"the trace is over the limit of {limits.FILE_BYTES // 2**20} MB")
    try:
        return data.removeprefix("\ufeff") if isinstance(data, str) else data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TraceError(f"byte {error.start + 1} is not UTF-8; save it as UTF-8 JSON") from None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    number, position = 1, 0
    for line in _LINE.finditer(text):
        number += text.count("\n", position, line.start())
        position = line.start()
        yield number, line[0]


def _parsed(text: str, line: int) -> Any:
    try:
        value = load_exact(text)
        if not limits.too_deep(value):
            return value
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise TraceError(f"{_place(text, error.pos, line)}: not JSON: {cause}") from None
    except AmbiguousJson as error:
        raise TraceError(f"in the JSON that starts on line {line}, {error}") from None
    except RecursionError:
        pass
    place = _place(text, _deepest(text), line)
    raise TraceError(f"{place}: the JSON is nested past the limit of {limits.LEVELS} levels")


def _deepest(text: str) -> int:
    depth = 0
    for token in _BRACKET.finditer(text):
        depth += bool(token[1]) - bool(token[2])
        if depth > limits.LEVELS:
            return token.start()
    return 0


def _place(text: str, position: int, first_line: int) -> str:
    line = first_line + text.count("\n", 0, position)
    column = position - text.rfind("\n", 0, position)
    return f"line {line}, column {column}"
