"""Stage 4: turns objections into findings that quote both sides, bounded in number and size."""

from collections.abc import Callable, Iterable, Mapping

from handrail.analysis.checks.review import Objection, Stretch
from handrail.analysis.facts.blocks import Block
from handrail.core.detector_rules import RULES
from handrail.core.documents import Document, Kind
from handrail.core.findings import Finding, Severity, Span
from handrail.core.limits import FINDINGS, QUOTE_CHARACTERS
from handrail.core.wording import clipped

_SHOWN_CHARACTERS = 120
_NAMED = {Kind.SOURCE: 'the source "{}"', Kind.RESULT: 'the result of "{}"', Kind.HANDOFF: "{}"}


def findings_of(
    objections: Iterable[Objection],
    severities: Mapping[str, str],
    document_of: Callable[[Block], Document],
) -> list[Finding]:
    """The gravest findings, and among equals the first in the text."""
    found: dict[Severity, list[Finding]] = {severity: [] for severity in reversed(Severity)}
    for objection in objections:
        level = severities.get(objection.rule, RULES[objection.rule])
        if level != "off" and len(peers := found[Severity(level)]) < FINDINGS:
            peers.append(_finding(objection, Severity(level), document_of))
            if len(found[Severity.HIGH]) == FINDINGS:
                break
    in_order = (
        sorted(peers, key=lambda f: f.claim.start if f.claim else 0) for peers in found.values()
    )
    return [finding for peers in in_order for finding in peers][:FINDINGS]


def _finding(
    objection: Objection, severity: Severity, document_of: Callable[[Block], Document]
) -> Finding:
    handoff = document_of(objection.claim.passage.block)
    claim, evidence = _span(objection.claim, handoff), None
    parts = {"claim": _shown(claim), "detail": clipped(objection.detail, _SHOWN_CHARACTERS)}
    if objection.given:
        given = document_of(objection.given.passage.block)
        evidence = _span(objection.given, given)
        parts["given"] = _shown(evidence)
        parts["source"] = _NAMED[given.kind].format(clipped(given.label, _SHOWN_CHARACTERS))
    message = f"{clipped(handoff.label, _SHOWN_CHARACTERS)} {objection.wording.format(**parts)}"
    return Finding(objection.rule, severity, message, claim, evidence)


def _span(stretch: Stretch, document: Document) -> Span:
    block = stretch.passage.block
    start, end = block.folded.origin(stretch.start), block.folded.origin(stretch.end)
    written = block.original[start : max(end, start + 1)]
    start += len(written) - len(written.lstrip()) if written.strip() else 0
    quote = (written.strip() or written)[:QUOTE_CHARACTERS]
    start += block.offset
    return Span(document.event_id, start, start + len(quote), quote)


def _shown(span: Span) -> str:
    return f'"{clipped(" ".join(span.quote.split()), _SHOWN_CHARACTERS)}"'
