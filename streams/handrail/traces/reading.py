"""A file's bytes to a trace, whichever format they are in."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from handrail.core.wording import quoted
from handrail.traces import limits
from handrail.traces.conventions import Attributes, has_output
from handrail.traces.graph import SeveralTraces, Trace, TraceError, listed
from handrail.traces.jaeger import is_jaeger, jaeger_spans
from handrail.traces.json_file import documents_in
from handrail.traces.langfuse import is_langfuse, langfuse_spans
from handrail.traces.otlp import TRACE_ID_BYTES, hex_id, is_otlp, otlp_spans
from handrail.traces.span_lineage import trace_of
from handrail.traces.spans import Traces, keep
from handrail.traces.trace_json import LISTS, read_trace_json
from handrail.traces.transcripts import is_message, is_transcript, read_transcript

_T = TypeVar("_T")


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
    except SeveralTraces:
        raise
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
    """Read a chat transcript, OTLP/JSON, Jaeger's or Langfuse's export, or trace JSON.

    `trace_id` picks one trace of several, and `guardrail` replaces the trace's own. `source` goes
    before a transcript's first message, or replaces the outermost spans' input. `attributes` says
    where spans hold their content. Raises TraceError.
    """
    documents = documents_in(data)
    only = documents[0] if len(documents) == 1 else None
    if isinstance(only, dict) and any(only.get(name) is not None for name in LISTS):
        if (trace_id, source, attributes) != (None, None, None):
            raise TraceError("this is trace JSON, which takes no trace ID, source or attributes")
        trace = read_trace_json(only)
    elif (traces := _spans(documents)) is not None:
        keys = attributes or Attributes()
        worded = [id for id in traces if len(traces) == 1 or has_output(traces[id], keys)]
        trace = trace_of(_chosen(traces, trace_id, worded) or {}, source, keys)
    elif transcripts := _transcripts(documents):
        trace = read_transcript(_chosen(transcripts, trace_id, list(transcripts)) or {}, source)
    else:
        raise TraceError(
            'not a trace: expected an array of chat messages, an object with "messages", an '
            'export of OpenTelemetry, Jaeger or Langfuse, or an object with "stages", "events" or '
            '"nodes"'
        )
    return trace if guardrail is None else replace(trace, guardrail=guardrail)


def _spans(documents: list[Any]) -> Traces | None:
    traces: Traces = {}
    for recognises, read in ((is_otlp, otlp_spans), (is_jaeger, jaeger_spans)):
        if any(map(recognises, documents)):
            for number, document in enumerate(documents, 1):
                try:
                    for span in read(document):
                        keep(traces, span)
                except TraceError as error:
                    place = f"export {number}: " if len(documents) > 1 else ""
                    raise TraceError(f"{place}{error}") from None
            return dict(sorted(traces.items()))
    if not any(map(is_langfuse, documents)):
        return None
    for span in langfuse_spans(documents):
        keep(traces, span)
    return traces


def _transcripts(documents: list[Any]) -> dict[str, dict[str, Any]]:
    """Each transcript under its `id`, or under its number in the file unless all have their own."""
    if not any(map(is_transcript, documents)):
        return {"1": {"messages": documents}} if any(map(is_message, documents)) else {}
    for number, document in enumerate(documents, 1):
        if not is_transcript(document):
            raise TraceError(f'transcript {number}: expected an object with "messages"')
    named = {str(each["id"]): each for each in documents if each.get("id") is not None}
    if len(named) == len(documents):
        return named
    return {str(number): document for number, document in enumerate(documents, 1)}


def _chosen(traces: Mapping[str, _T], wanted: str | None, candidates: Sequence[str]) -> _T | None:
    if wanted is None:
        if len(candidates) > 1:
            raise SeveralTraces(candidates)
        return traces[candidates[0]] if candidates else None
    for id in (wanted.strip(), hex_id(wanted.strip(), TRACE_ID_BYTES) or wanted):
        if id in traces:
            return traces[id]
    raise TraceError(f"there is no trace {quoted(wanted, 40)}; the file has {listed([*traces])}")
