"""Judges a finished run from its trace: trace JSON, OTLP/JSON, or a graph built in Python."""

from handrail.traces.builder import TraceBuilder
from handrail.traces.checking import check
from handrail.traces.conventions import Attributes
from handrail.traces.graph import Trace, TraceError
from handrail.traces.reading import load_trace, read_trace
from handrail.traces.report import Report

__all__ = [
    "Attributes",
    "Report",
    "Trace",
    "TraceBuilder",
    "TraceError",
    "check",
    "load_trace",
    "read_trace",
]
