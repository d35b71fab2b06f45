"""A file's bytes to a trace, whichever format they are in."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.traces import limits
from handrail.traces.conventions import Attributes
from handrail.traces.graph import Trace, TraceError
from handrail.traces.otlp import is_export, read_spans
from handrail.traces.span_lineage import trace_of
from handrail.traces.trace_json import LISTS, read_trace_json

_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|([\[{])|([\]}])', re.DOTALL)


def load_trace(
    path: str | PathLike[str],
    *,
    trace_id: str | None = None,
    source: str | None = None,
    guardrail: str | None = None,
    attributes: Attributes | None = None,
) -> Trace:
    """`read_trace` on a file."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
        return read_trace(
            data, trace_id=trace_id, source=source, guardrail=guardrail, attributes=attributes
        )
    except OSError as error:
        raise TraceError(f"{path}: {error.strerror or 'cannot be read'}") from None
    except TraceError as error:
        raise TraceError(f"{path}: {error}") from None


def read_trace(
    data: bytes | str,
    *,
    trace_id: str | None = None,
    source: str | None = None,
    guardrail: str | None = None,
    attributes: Attributes | None = None,
) -> Trace:
    """Read trace JSON 1.0 or 1.1, or OTLP/JSON. Raises TraceError.

    `guardrail` replaces the trace's own. The rest are for OTLP: `trace_id` picks one trace of
    several, `source` replaces the outermost spans' input, and `attributes` says where content is.
    """
    documents = _documents(_text(data))
    first = documents[0] if len(documents) == 1 else None
    if isinstance(first, dict) and any(first.get(name) is not None for name in LISTS):
        if (trace_id, source, attributes) != (None, None, None):
            raise TraceError("this is trace JSON; a trace ID, a source and attributes are for OTLP")
        trace = read_trace_json(first)
    elif any(map(is_export, documents)):
        trace = trace_of(read_spans(documents), trace_id, source, attributes or Attributes())
    else:
        raise TraceError(
            'not a trace: expected one object with "stages", "events" or "nodes", '
            'or OTLP exports with "resourceSpans"'
        )
    return trace if guardrail is None else replace(trace, guardrail=guardrail)


def _text(data: bytes | str) -> str:
    if len(data) > limits.FILE_BYTES:
        raise TraceError(f"the trace is over the limit of {limits.FILE_BYTES // 2**20} MB")
    try:
        return data.removeprefix("\ufeff") if isinstance(data, str) else data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TraceError(f"byte {error.start + 1} is not UTF-8; save it as UTF-8 JSON") from None


def _documents(text: str) -> list[Any]:
    if not text.strip():
        raise TraceError("the trace is empty")
    first_line, _, rest = text.lstrip().partition("\n")
    if rest.strip() and first_line.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        lines = enumerate(text.split("\n"), 1)
        values = [_parsed(line, number) for number, line in lines if line.strip()]
    else:
        values = [_parsed(text, 1)]
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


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
