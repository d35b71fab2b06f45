"""Checks a handoff's claims against the evidence behind it.

Pure: no I/O, clock or randomness, so the same documents give the same findings in any process.
"""

from handrail.detect.corpus import Corpus
from handrail.detect.documents import Action, Context, Document, Kind
from handrail.detect.findings import Finding, Severity, Span
from handrail.detect.rules import RULES

__all__ = [
    "RULES",
    "Action",
    "Context",
    "Corpus",
    "Document",
    "Finding",
    "Kind",
    "Severity",
    "Span",
]
