"""Langfuse's traces and observations, from its UI's download, its API or a batch export, to spans.

Each observation gets the attributes that Langfuse's own SDK would have sent for it over OTLP.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from msgspec import Meta, Struct

from handrail.core.wording import quoted
from handrail.traces.graph import TraceError
from handrail.traces.pieces import parsed
from handrail.traces.shapes import shaped
from handrail.traces.spans import TraceSpan

_ROOT = "langfuse-trace"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Exports to blob storage spell the API's fields in snake case.
_CAMEL_CASE = {
    "trace_id": "traceId",
    "parent_observation_id": "parentObservationId",
    "start_time": "startTime",
    "end_time": "endTime",
}


class _Observation(Struct, rename="camel"):
    id: Annotated[str, Meta(min_length=1, max_length=100)]
    type: str
    trace_id: str | None = None
    parent_observation_id: str | None = None
    name: str | None = None
    start_time: str | None = None
    end_time: str | None = None
    level: str | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None


class _Summary(Struct):
    """What Langfuse keeps about a trace as a whole."""

    id: str = ""
    name: str | None = None
    input: Any = None
    output: Any = None


def is_langfuse(document: Any) -> bool:
    return _observations_in(document) is not None


def langfuse_spans(documents: Sequence[Any]) -> Iterator[TraceSpan]:
    summaries: dict[str, _Summary] = {}
    spans: defaultdict[str, list[TraceSpan]] = defaultdict(list)
    for number, document in enumerate(documents, 1):
        items = _observations_in(document)
        if items is None:
            raise TraceError(f"item {number} is neither a Langfuse trace nor an observation")
        summary = _Summary()
        if "observations" in document or "trace" in document:
            summary = shaped(document.get("trace") or document, _Summary)
            summaries[summary.id] = summary
        for position, item in enumerate(items, 1):
            try:
                span = _span(item, summary.id)
            except TraceError as error:
                place = number if item is document else position
                raise TraceError(f"observation {place}: {error}") from None
            spans[span.trace_id].append(span)
    for trace_id in sorted(spans.keys() | summaries.keys()):
        yield _root(trace_id, summaries.get(trace_id, _Summary()), spans[trace_id])
        yield from spans[trace_id]


def _observations_in(document: Any) -> list[Any] | None:
    if not isinstance(document, dict):
        return None
    for holder in (document, document.get("trace")):
        if isinstance(holder, dict) and isinstance(found := holder.get("observations"), list):
            return found
    page = document.get("data")
    items = page if isinstance(page, list) and page else [document]
    keys = items[0].keys() if isinstance(items[0], dict) else set()
    fits = {"id", "type", "traceId", "startTime"} <= {_CAMEL_CASE.get(key, key) for key in keys}
    return items if fits else None


def _span(item: Any, trace_id: str) -> TraceSpan:
    if isinstance(item, dict):
        item = {_CAMEL_CASE.get(key, key): value for key, value in item.items()}
    observation = shaped(item, _Observation)
    # What came in over OTLP keeps its first attributes here, such as a tool call's ID.
    metadata = parsed(observation.metadata)
    original = parsed(metadata.get("attributes")) if isinstance(metadata, dict) else None
    return TraceSpan(
        trace_id=observation.trace_id or trace_id,
        id=observation.id,
        parent=observation.parent_observation_id or _ROOT,
        name=observation.name or "",
        start=_nanoseconds(observation.start_time),
        end=_nanoseconds(observation.end_time or observation.start_time),
        failed=observation.level == "ERROR",
        attributes=(original if isinstance(original, dict) else {})
        | _attributes(observation.type, observation.input, observation.output),
    )


def _root(trace_id: str, summary: _Summary, spans: Sequence[TraceSpan]) -> TraceSpan:
    """Observations with no parent still share one run's evidence."""
    # A download may leave out the observations' content, and so what the answer rests on.
    is_whole = not spans or any("langfuse.observation.output" in span.attributes for span in spans)
    return TraceSpan(
        trace_id=trace_id,
        id=_ROOT,
        name=summary.name or "trace",
        start=min((span.start for span in spans), default=0),
        end=max((span.end for span in spans), default=0),
        attributes=_attributes("span", summary.input, summary.output if is_whole else None),
        resource={"langfuse.trace.name": summary.name},
    )


def _attributes(kind: str, input: Any, output: Any) -> dict[str, Any]:
    fields = {"type": kind, "input": input, "output": output}
    return {f"langfuse.observation.{k}": value for k, value in fields.items() if value is not None}


def _nanoseconds(time: str | None) -> int:
    if not time:
        return 0
    try:
        moment = datetime.fromisoformat(time)
    except ValueError:
        raise TraceError(f"{quoted(time, 40)} is not a time in ISO 8601 form") from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return max(since // timedelta(microseconds=1), 0) * 1000
