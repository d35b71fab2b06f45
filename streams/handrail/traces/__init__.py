"""Judges a finished run from a chat transcript, exported spans, or a graph of its own."""

from handrail.traces.builder import TraceBuilder
from handrail.traces.checking import check
from handrail.traces.conventions import Attributes
from handrail.traces.graph import SeveralTraces, Trace, TraceError
from handrail.traces.reading import load_trace, read_trace
from handrail.traces.report import Report

__all__ = [
    "Attributes",
    "Report",
    "SeveralTraces",
    "Trace",
    "TraceBuilder",
    "TraceError",
    "check",
    "load_trace",
    "read_trace",
]
