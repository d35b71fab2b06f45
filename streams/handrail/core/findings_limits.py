"""Cuts findings down to what an entry may hold."""

from collections.abc import Iterable

from handrail.core.findings import Finding, Severity, Span
from handrail.core.limits import (
    FINDINGS,
    FINDINGS_BYTES,
    ID_CHARACTERS,
    MESSAGE_CHARACTERS,
    NAME_CHARACTERS,
    QUOTE_CHARACTERS,
    first_within,
)
from handrail.core.wording import clipped

_SEVERITIES = list(Severity)


def within_limits(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The most severe first, and as many as fit."""
    ranked = sorted(findings, key=lambda finding: -_SEVERITIES.index(finding.severity))
    return first_within(ranked[:FINDINGS], FINDINGS_BYTES)


def bounded(finding: Finding) -> Finding:
    """A judge's finding, with each of its texts cut to length."""
    return Finding(
        clipped(finding.rule, NAME_CHARACTERS),
        finding.severity,
        clipped(finding.message, MESSAGE_CHARACTERS),
        _bounded_span(finding.claim),
        _bounded_span(finding.evidence),
    )


def _bounded_span(span: Span | None) -> Span | None:
    if span is None or not 0 <= span.start <= span.end < 2**53:
        return None
    quote = clipped(span.quote[:QUOTE_CHARACTERS], QUOTE_CHARACTERS)
    return Span(clipped(span.event_id, ID_CHARACTERS), span.start, span.start + len(quote), quote)
