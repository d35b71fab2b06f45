"""A session's documents, and the checks of a handoff against them."""

import re
from decimal import Decimal

from handrail.detect.documents import Context, Document, Kind
from handrail.detect.findings import Finding, Severity, Span
from handrail.detect.rules import RULES

_FIGURE = re.compile(
    r"(?<![\w.-])(-?)([$€£¥]?)(\d[\d,]{0,30}(?:\.\d{1,30})?)"
    r"(?:(k|m|bn| thousand| million| billion)\b)?(%?)"
)
_POWERS = {None: 0, "k": 3, " thousand": 3, "m": 6, " million": 6, "bn": 9, " billion": 9}


def _figures(text: str) -> dict[tuple[Decimal, str], tuple[int, int]]:
    return {
        (Decimal(f"{m[1]}{m[3].replace(',', '')}e{_POWERS[m[4]]}"), m[5]): m.span()
        for m in _FIGURE.finditer(text)
    }


class Corpus:
    def __init__(self) -> None:
        self._documents: list[Document] = []
        self._indexed = 0
        self._holders: dict[tuple[Decimal, str], int] = {}

    def add(self, document: Document) -> int:
        self._documents.append(document)
        return len(self._documents) - 1

    def check(self, handoff: Document, context: Context) -> list[Finding]:
        self._index()
        severity = context.severities.get("figure_changed", RULES["figure_changed"])
        if severity == "off":
            return []
        return [
            self._finding(handoff, context, Severity(severity), key[1], start, end)
            for key, (start, end) in list(_figures(handoff.text).items())[:200]
            if not self._holders.get(key, 0) & context.evidence
        ][:20]

    def _finding(
        self, handoff: Document, context: Context, level: Severity, unit: str, start: int, end: int
    ) -> Finding:
        claim = Span(handoff.event_id, start, end, handoff.text[start:end])
        says = f'{handoff.label} says "{claim.quote}"'
        source = self._documents[context.evidence.bit_length() - 1]
        for (_, other), (first, last) in _figures(source.text).items():
            if other == unit:
                rival = Span(source.event_id, first, last, source.text[first:last])
                if noun := re.search(r"(\w+) (?:is|was) $", handoff.text[:start][-40:]):
                    says += f" for the {noun[1]}"
                message = f'{says}; the {source.kind} "{source.label}" says "{rival.quote}"'
                return Finding("figure_changed", level, message, claim, rival)
        return Finding("figure_changed", level, f"{says}; the evidence does not", claim)

    def grounds(self, value: str | int | Decimal | bool | None, evidence: int) -> bool:
        self._index()
        if value is None or isinstance(value, bool):
            return False
        if not isinstance(value, str) or re.fullmatch(r"-?\d+(\.\d+)?", value):
            return bool(self._holders.get((Decimal(value), ""), 0) & evidence)
        whole = re.compile(rf"(?<![\w-]){re.escape(value)}(?![\w-])")
        return any(
            evidence >> number & 1 and document.kind != Kind.HANDOFF and whole.search(document.text)
            for number, document in enumerate(self._documents)
        )

    def _index(self) -> None:
        for number in range(self._indexed, len(self._documents)):
            document = self._documents[number]
            if document.kind != Kind.HANDOFF:
                echoed = _figures(document.asked or "")
                for key in _figures(document.text):
                    if key not in echoed:
                        self._holders[key] = self._holders.get(key, 0) | 1 << number
        self._indexed = len(self._documents)
