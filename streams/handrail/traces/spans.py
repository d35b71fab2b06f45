"""A span, as every exporter's reader gives it."""

from decimal import Decimal
from typing import Any

from msgspec import Struct

from handrail.traces.graph import TraceError


class SpanEvent(Struct, frozen=True):
    name: str
    attributes: dict[str, Any]


class TraceSpan(Struct, frozen=True, kw_only=True):
    trace_id: str
    id: str
    parent: str | None = None
    links: tuple[str, ...] = ()
    name: str = ""
    start: int = 0
    end: int = 0
    """Nanoseconds, or 0 if not recorded."""
    failed: bool = False
    library: str = ""
    attributes: dict[str, Any] = {}
    events: tuple[SpanEvent, ...] = ()
    resource: dict[str, Any] = {}


Traces = dict[str, dict[str, TraceSpan]]
"""Each trace's spans, by their IDs."""


def whole_time(name: str, time: Decimal | None) -> int:
    if time is not None and not (time.is_finite() and 0 <= time < 2**64):
        raise TraceError(f"{name} is not a time")
    return int(time or 0)


def keep(traces: Traces, span: TraceSpan) -> None:
    # An exporter that retries sends the very same span again.
    if traces.setdefault(span.trace_id, {}).setdefault(span.id, span) != span:
        raise TraceError(f"span {span.id}: a duplicate ID, with other content")
