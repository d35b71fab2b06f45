"""The JSON that Jaeger's UI downloads and its query API returns, to spans."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from handrail.traces.shapes import shaped
from handrail.traces.spans import SpanEvent, TraceSpan, whole_time

_Id = Annotated[str, Meta(pattern="^[0-9a-fA-F]{1,32}$")]


class _Tag(Struct):
    key: str
    value: Any = None


class _JaegerLog(Struct):
    fields: list[_Tag] | None = None


class _Reference(Struct):
    kind: str = field(name="refType")
    trace_id: _Id = field(name="traceID")
    span_id: _Id = field(name="spanID")


class _Process(Struct, rename="camel"):
    service_name: str = ""
    tags: list[_Tag] | None = None


class _JaegerSpan(Struct, rename="camel"):
    trace_id: _Id = field(name="traceID")
    span_id: _Id = field(name="spanID")
    process_id: str = field(name="processID", default="")
    operation_name: str | None = None
    references: list[_Reference] | None = None
    start_time: Decimal | None = None
    duration: Decimal | None = None
    tags: list[_Tag] | None = None
    logs: list[_JaegerLog] | None = None


class _JaegerTrace(Struct):
    spans: list[_JaegerSpan]
    processes: dict[str, _Process] | None = None


class _Download(Struct):
    data: list[_JaegerTrace]


def is_jaeger(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    data = document.get("data")
    first = data[0] if isinstance(data, list) and data else document
    return isinstance(first, dict) and "traceID" in first and "spans" in first


def jaeger_spans(document: Any) -> Iterator[TraceSpan]:
    is_download = isinstance(document, dict) and "data" in document
    traces = shaped(document, _Download).data if is_download else [shaped(document, _JaegerTrace)]
    for trace in traces:
        resources = {
            id: _tags(process.tags) | {"service.name": process.service_name}
            for id, process in (trace.processes or {}).items()
        }
        for span in trace.spans:
            yield _span(span, resources.get(span.process_id, {}))


def _span(span: _JaegerSpan, resource: dict[str, Any]) -> TraceSpan:
    references = [each for each in span.references or () if each.trace_id == span.trace_id]
    parent = next((each for each in references if each.kind == "CHILD_OF"), None)
    start = 1000 * whole_time("startTime", span.start_time)
    tags = _tags(span.tags)
    logs = [_tags(log.fields) for log in span.logs or ()]
    return TraceSpan(
        trace_id=span.trace_id.lower(),
        id=span.span_id.lower(),
        parent=parent.span_id.lower() if parent else None,
        links=tuple(each.span_id.lower() for each in references if each is not parent),
        name=span.operation_name or "",
        start=start,
        end=start + 1000 * whole_time("duration", span.duration),
        failed=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
        library=str(tags.get("otel.scope.name") or tags.get("otel.library.name")),
        attributes=tags,
        # Jaeger stores an event as a log, with the event's name in a field.
        events=tuple(SpanEvent(str(log.get("event")), log) for log in logs),
        resource=resource,
    )


def _tags(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}
