"""OTLP/JSON exports to spans, as the specification has them and as real exporters write them."""

import re
from base64 import b64decode
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from msgspec import Struct

from handrail.core.wording import quoted
from handrail.traces.graph import TraceError
from handrail.traces.shapes import shaped
from handrail.traces.spans import SpanEvent, TraceSpan, whole_time

TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_INTEGER = re.compile(r"-?[0-9]{1,20}")


class _Pair(Struct):
    key: str
    value: dict[str, Any] | None = None


class _Attributed(Struct):
    attributes: list[_Pair] | None = None


class _SpanEvent(_Attributed):
    name: str = ""


class _Link(Struct, rename="camel"):
    trace_id: str = ""
    span_id: str = ""


class _Span(Struct, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str | None = None
    start_time_unix_nano: Decimal | None = None
    end_time_unix_nano: Decimal | None = None
    attributes: list[_Pair] | None = None
    events: list[_SpanEvent] | None = None
    links: list[_Link] | None = None
    status: dict[str, Any] | None = None


class _ScopeSpans(Struct, rename="camel"):
    spans: list[_Span] | None = None
    scope: dict[str, Any] | None = None
    instrumentation_library: dict[str, Any] | None = None


class _Resource(Struct, rename="camel"):
    resource: _Attributed | None = None
    scope_spans: list[_ScopeSpans] | None = None
    instrumentation_library_spans: list[_ScopeSpans] | None = None


class _Export(Struct, rename="camel"):
    resource_spans: list[_Resource] | None = None
    batches: list[_Resource] | None = None
    trace: "_Export | None" = None
    result: "_Export | None" = None
    """Tempo's API wraps an export as `trace`, and Jaeger's as `result`."""


def is_otlp(document: object) -> bool:
    if not isinstance(document, dict):
        return False
    inner = document.get("trace") or document.get("result")
    return "resourceSpans" in document or "batches" in document or is_otlp(inner)


def otlp_spans(document: Any) -> Iterator[TraceSpan]:
    return _spans(shaped(document, _Export))


def hex_id(text: str, size_bytes: int) -> str | None:
    """An ID in hex or base64, told apart by length; None if it is malformed or all zeros."""
    try:
        if len(text) == 2 * size_bytes:
            raw = bytes.fromhex(text)
        else:
            raw = b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return None
    return raw.hex() if len(raw) == size_bytes and any(raw) else None


def _spans(export: _Export) -> Iterator[TraceSpan]:
    if inner := export.trace or export.result:
        yield from _spans(inner)
    for batch in export.resource_spans or export.batches or ():
        resource = _table(batch.resource.attributes) if batch.resource else {}
        for scope in batch.scope_spans or batch.instrumentation_library_spans or ():
            library = str((scope.scope or scope.instrumentation_library or {}).get("name"))
            for span in scope.spans or ():
                try:
                    yield _span(span, library, resource)
                except TraceError as error:
                    raise TraceError(f"span {quoted(span.span_id, 40)}: {error}") from None


def _span(span: _Span, library: str, resource: dict[str, Any]) -> TraceSpan:
    trace_id = _required_id("traceId", span.trace_id, TRACE_ID_BYTES)
    parent = span.parent_span_id or ""
    rootless = parent in ("", "0" * 16, "AAAAAAAAAAA=")
    links = (
        hex_id(link.span_id, _SPAN_ID_BYTES)
        for link in span.links or ()
        if hex_id(link.trace_id, TRACE_ID_BYTES) == trace_id
    )
    return TraceSpan(
        trace_id=trace_id,
        id=_required_id("spanId", span.span_id, _SPAN_ID_BYTES),
        parent=None if rootless else _required_id("parentSpanId", parent, _SPAN_ID_BYTES),
        links=tuple(filter(None, links)),
        name=span.name or "",
        start=whole_time("startTimeUnixNano", span.start_time_unix_nano),
        end=whole_time("endTimeUnixNano", span.end_time_unix_nano),
        failed=(span.status or {}).get("code") in _ERROR_CODES,
        library=library,
        attributes=_table(span.attributes),
        events=tuple(SpanEvent(each.name, _table(each.attributes)) for each in span.events or ()),
        resource=resource,
    )


def _required_id(name: str, text: str, size_bytes: int) -> str:
    if found := hex_id(text, size_bytes):
        return found
    raise TraceError(
        f"{name} must be {2 * size_bytes} hex digits or their base64, and not all zeros "
        f"(found {quoted(text, 40)})"
    )


def _table(pairs: list[_Pair] | None) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for pair in pairs or ():
        value = _value(pair.value)
        if table.setdefault(pair.key, value) != value:
            raise TraceError(f"the attribute {quoted(pair.key)} has two values")
    return table


def _value(boxed: dict[str, Any] | None) -> Any:
    for kind, value in (boxed or {}).items():
        if value is None:
            continue
        if kind == "arrayValue":
            items = shaped(value, dict[str, list[dict[str, Any] | None] | None]).get("values")
            return [_value(item) for item in items or ()]
        if kind == "kvlistValue":
            return _table(shaped(value, dict[str, list[_Pair] | None]).get("values"))
        if kind == "intValue" and isinstance(value, str) and _INTEGER.fullmatch(value):
            return int(value)
        if kind in ("stringValue", "intValue", "doubleValue", "boolValue"):
            return value
    return None
