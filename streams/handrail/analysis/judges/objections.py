"""Turns what a judge returned into findings that are safe to store.

An answer that cannot be understood is a failure, never a pass. An objection that misquotes keeps
its force and loses the quotation, so every span in the ledger is true.
"""

from collections.abc import Iterable, Mapping

import msgspec

from handrail.analysis.judges.protocol import JudgeError
from handrail.core.findings import Finding, Severity, Span
from handrail.core.limits import FINDINGS, MESSAGE_CHARACTERS, NAME_CHARACTERS, QUOTE_CHARACTERS
from handrail.core.questions import JudgeRequest
from handrail.core.wording import clipped


class _Quotation(msgspec.Struct):
    quote: str
    event_id: str | None = None
    start: int = 0


class _Objection(msgspec.Struct):
    message: str
    rule: str | None = None
    severity: str | None = None
    claim: _Quotation | str | None = None
    evidence: _Quotation | str | None = None


def read_objections(answer: object, request: JudgeRequest) -> tuple[Finding, ...]:
    """The gravest `FINDINGS` of a judge's objections."""
    if not isinstance(answer, list | tuple):
        raise JudgeError(f"the judge returned {type(answer).__name__}, not a list of findings")
    try:
        objections = msgspec.convert([_plain(item) for item in answer], list[_Objection])
    except msgspec.ValidationError as error:
        raise JudgeError(f"the judge returned a malformed finding: {error}") from None
    gravest_first = list(reversed(Severity))
    objections.sort(key=lambda objection: gravest_first.index(_severity(objection)))
    return tuple(_finding(objection, request) for objection in objections[:FINDINGS])


def one_line(text: str, characters: int = MESSAGE_CHARACTERS) -> str:
    return clipped(" ".join(text.split()), characters)


def _plain(item: object) -> object:
    if isinstance(item, Finding):
        item = msgspec.structs.asdict(item)
    if not isinstance(item, Mapping):
        return item
    return {
        key: msgspec.to_builtins(value) if isinstance(value, Span | Severity) else value
        for key, value in item.items()
    }


def _severity(objection: _Objection) -> Severity:
    if objection.severity is None:
        return Severity.HIGH
    try:
        return Severity(objection.severity.strip().lower())
    except ValueError:
        raise JudgeError(
            f"the judge returned the severity {objection.severity!r}; use low, medium or high"
        ) from None


def _finding(objection: _Objection, request: JudgeRequest) -> Finding:
    behind = ((doc.event_id, doc.text) for doc in (*request.evidence, *request.parents))
    return Finding(
        rule=one_line(objection.rule or "", NAME_CHARACTERS) or "judge_objection",
        severity=_severity(objection),
        message=one_line(objection.message) or "The judge objects to this handoff.",
        claim=_locate(objection.claim, [(request.event_id, request.text)]),
        evidence=_locate(objection.evidence, behind),
    )


def _locate(quotation: _Quotation | str | None, texts: Iterable[tuple[str, str]]) -> Span | None:
    if isinstance(quotation, str):
        quotation = _Quotation(quotation.strip())
    if quotation is None or not quotation.quote:
        return None
    quote = quotation.quote[:QUOTE_CHARACTERS]
    for event_id, text in texts:
        if quotation.event_id in (None, event_id):
            exact = quotation.start >= 0 and text.startswith(quote, quotation.start)
            start = quotation.start if exact else text.find(quote)
            if start != -1:
                return Span(event_id, start, start + len(quote), quote)
    return None
